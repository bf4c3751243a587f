"""A real engine with a tiny model. Its answers are junk, so only transport, caching and failures are tested."""

import os

import pytest
from pydantic import BaseModel, Field

from benchmarks.llama import llama_server, prefilled_tokens
from forkreduce import CitationCheck, Policy, Query, build, openai_compatible_model
from tests.conftest import missing, program

CLAUSES = [f"Lot {lot} is delivered within {lot * 3} days and costs {lot * 110} euro." for lot in range(1, 17)]


class Quote(BaseModel):
    quote: str = Field(max_length=40)
    block_id: str = Field(max_length=4)


@pytest.fixture(scope="module")
def llama_url():
    model = os.environ.get("FORKREDUCE_GGUF") or missing("a model file in FORKREDUCE_GGUF")
    with llama_server(program("llama-server"), model) as address:
        yield address


def session_on(llama_url, documents):
    return build(
        openai_compatible_model("smollm2", base_url=f"{llama_url}/v1"),
        documents=documents,
        instructions="Quote the document.",
        outputs=[Quote],
        output_mode="native",
        model_settings={"temperature": 0, "max_tokens": 200},
        policy=Policy(retries=0),
    )


async def test_our_cache_figures_match_the_servers_own(llama_url):
    before = prefilled_tokens(llama_url)
    session = session_on(llama_url, CLAUSES)
    queries = [Query(f"What does lot {lot} cost?", Quote) for lot in range(1, 6)]
    result = await session.map(queries).check(CitationCheck()).run()
    assert result.failures == []
    assert result.usage.input_tokens - result.usage.cache_hit_tokens == prefilled_tokens(llama_url) - before
    assert result.cache_hit_rate > 0.6
    for answer in result.answers.values():
        assert (answer.status == "ok") == bool(result.evidence(answer))


async def test_an_overflow_stops_the_run_with_the_servers_figures(llama_url):
    result = await session_on(llama_url, CLAUSES * 12).map([Query(f"Lot {lot}?", Quote) for lot in range(5)]).run()
    assert [(f.code, f.attempts) for f in result.failures] == [("context_overflow", 1), *[("context_overflow", 0)] * 4]
    assert result.failures[0].detail["reported_tokens"] > result.failures[0].detail["limit"] == 2048
