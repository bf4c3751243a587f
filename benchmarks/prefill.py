"""Count the tokens that a real llama.cpp server prefills for eight questions, with and without the advice on slots."""

import argparse

from pydantic import BaseModel, Field

from forkreduce import Policy, Query, build, openai_compatible_model

from . import workload
from .llama import llama_server, prefilled_tokens
from .tables import print_table

SETUPS = {
    "Four slots": (4, {}),
    "Four slots, pinned with `id_slot`": (4, {"extra_body": {"id_slot": 0}}),
    "One slot (`-np 1`)": (1, {}),
}


class Answer(BaseModel):
    text: str = Field(max_length=20)


def measure(program: str, model: str, slots: int, settings: dict) -> list[str]:
    with llama_server(program, model, slots=slots) as url:
        session = build(
            openai_compatible_model("local", base_url=f"{url}/v1", api_key="unused"),
            documents=workload.own_text(3000),
            outputs=[Answer],
            output_mode="native",
            model_settings={"temperature": 0, "max_tokens": 100, **settings},
            policy=Policy(retries=0),
        )
        result = session.map([Query(f"Which lot is in block b{n}?", Answer) for n in range(1, 9)]).run_sync()
        if result.failures:
            raise SystemExit(result.failures[0].message)
        usage = result.usage
        counts = (usage.input_tokens, prefilled_tokens(url), usage.input_tokens - usage.cache_hit_tokens)
        return [f"{count:,}" for count in counts]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.prefill", description=__doc__)
    parser.add_argument("server", help="the llama-server program")
    parser.add_argument("model", help="a GGUF file")
    options = parser.parse_args()
    rows = [[name, *measure(options.server, options.model, *setup)] for name, setup in SETUPS.items()]
    print_table(["Server", "Input tokens", "Prefilled, by the server's metric", "Uncached, by `result.usage`"], rows)


if __name__ == "__main__":
    main()
