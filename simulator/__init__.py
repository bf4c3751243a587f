"""A model provider on loopback, for tests and benchmarks. No model runs here: every figure is simulated.

It speaks Anthropic Messages, OpenAI Chat and OpenAI Responses to the real SDKs, streamed or not, and keeps a prompt
cache and a bill. It runs in a thread of its own, so it serves sync and async code alike.

    with Simulator() as sim:
        model = sim.model("markers")            # a Pydantic AI model; `CACHES` lists the three behaviours
        ...
        sim.bill.cost, sim.bill.cache_hit_rate  # also requests, and input, cache read, cache write and output tokens
        sim.requests[0].tail                    # also body, status, usage, cost, started and ended
        sim.peak_in_flight
        sim.advance(301)                        # age the cache by so many seconds
        sim.reset()                             # forget the log, the bill and the cache

The cache follows the name of the model, which `sim.model(cache, name=..., api=...)` can change:

    "markers"       claude-sonnet-4-6, Messages   caches only up to a `cache_control` marker
    "automatic"     gpt-4.1, Chat                 caches any repeated prefix, with no write premium
    "breakpoints"   gpt-5.6-sol, Responses        writes at each breakpoint and, unless explicit, at the end

Other clients use `sim.url` (Anthropic) or `sim.url + "/v1"` (OpenAI), with any key. By default a token is four bytes.
An entry becomes readable when its first response begins, so calls miss together only with a `time_scale` above 0.

Each argument of `Simulator` is also an attribute, which may change between calls:

    Simulator(time_scale=0.01, window=8000, max_in_flight=4, strict=True, omit_usage=True)
    Simulator(bytes_per_token=2.5, reasoning_tokens=6000, tokens_per_minute=30_000, cuts_prompt_to=2048, cache_delay=1)
    Simulator(prices=Prices.listed("gpt-4.1"))  # the default, `Prices()`, is the list price of claude-sonnet-4-6
    Simulator(faults=lambda request: Status(429, headers={"retry-after": "1"}) if request.number == 0 else None)
    Simulator(faults=Storm(seed=1, rate=0.2))   # 429, 5xx, `Hang()` and `Drop()`
    Simulator(respond=lambda request: request.reply({**request.answer(), "quote": "invented"}))
    Simulator(respond=lambda request: Reply("Prose, where a tool call was due.", finish="length"))

It also serves Anthropic's Message Batches, OpenAI's files and batches, and OpenAI's flex tier, all at half price. A
request in a batch reads only what an earlier batch wrote: never a live call's entry, nor one of its own batch. Results
are shuffled. In a batch, a `Status` from `faults` is an errored request, and any other fault an expired one.

    sim.batches, sim.files, sim.requests[0].batch
    Simulator(batch_delay=600, batch_hit_rate=0.3, holds_batches=True, batch_queue_tokens=90_000)
    Simulator(create_faults=[Drop(midway=True)])  # the batch is made, and the reply is lost
    Simulator(flex_delay=60, flex_refusals=[429, 503], sells_flex=False)

By default it answers as `forkreduce.testing.KeywordModel` does. Both hooks run in the simulator's thread and may be
async. An exception in a hook is raised again when the `with` block ends.

`python -m simulator` serves from another process and prints its URL; `model_at(url, cache)` gives a model for it.
There, `GET /bill` returns JSON, and `POST /reset` starts afresh.
"""

from .billing import Bill, Prices, Timing, Usage
from .clients import CACHES, model_at
from .exchange import Reply, Request, ToolCall
from .faults import Drop, Hang, Status, Storm
from .log import Record
from .server import Simulator

__all__ = [
    "CACHES",
    "Bill",
    "Drop",
    "Hang",
    "Prices",
    "Record",
    "Reply",
    "Request",
    "Simulator",
    "Status",
    "Storm",
    "Timing",
    "ToolCall",
    "Usage",
    "model_at",
]
