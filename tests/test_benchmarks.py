"""The benchmarks run, and judge fairly. Nothing here asserts a time or needs the published package."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import checklist, overhead, programs, review, workload
from benchmarks.script import ANSWER_TOKENS, MERGE_TOKENS, Script
from simulator import CACHES, Bill, Simulator

BLOCKS, QUESTIONS = workload.contract(None, "06"), workload.questions(None)


async def run(contender, cache="markers", blocks=BLOCKS, questions=QUESTIONS):
    with Simulator(respond=Script(blocks, questions)) as sim:
        outcome = await getattr(programs, contender.program)(sim.model(cache), blocks, questions, **contender.options)
    assert outcome["answers"].keys() == set(outcome["merged_ids"]) == questions.keys()
    return sim, sum(not review.is_exact(answer, blocks) for answer in outcome["answers"].values())


@pytest.fixture(autouse=True)
def no_banner(monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("contender", "calls", "wrong"),
    [
        (review.DEFAULTS, 43, 0),
        (review.FAST, 43, 0),
        (review.PACKED, 8, 0),
        (review.WARMED, 42, 8),
        (review.ONE_CALL, 1, 8),
    ],
    ids=str,
)
async def test_every_contender_meets_the_same_faults(contender, calls, wrong):
    sim, inexact = await run(contender)
    assert (sim.bill.requests, inexact) == (calls, wrong)
    assert sim.bill.cost > review.floor(BLOCKS, QUESTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("cache", CACHES)
async def test_the_review_of_a_real_contract_reads_its_input_from_the_cache(shared_data, cache):
    data = shared_data / "cuad"
    sim, inexact = await run(review.DEFAULTS, cache, workload.contract(data, "06"), workload.questions(data))
    assert (sim.bill.requests, inexact) == (43, 0)
    assert sim.bill.cache_hit_rate >= 0.93
    *answers, merge = [record.usage.output_tokens for record in sim.requests]
    assert answers == pytest.approx([ANSWER_TOKENS] * 42, rel=0.05)
    assert merge == pytest.approx(MERGE_TOKENS, rel=0.05)


@pytest.mark.slow
def test_a_contender_runs_in_its_own_process():
    outcome = review.measure(review.AUTOMATIC, review.DEFAULTS, sys.executable, None, scale=0.001)
    assert (outcome.bill.requests, outcome.wrong_quotes) == (43, 0)


@pytest.mark.slow
def test_many_queries_are_answered_and_checked():
    assert overhead.run(sys.executable, "automatic", "many_queries", BLOCKS, QUESTIONS)["complete"]


def test_a_tie_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(review, "measure", lambda *_: review.Outcome(Bill(input_tokens=1, cost=1.0), 10, 1, 0))
    monkeypatch.setattr(overhead, "report", lambda *_: None)
    review.main(["--peer", "unused"])
    printed = capsys.readouterr().out
    assert "| Defaults, Claude-style cache: cheaper | 1.00x |" in printed
    assert "| Wall time with a budget of $10, against none | 1.00x |" in printed


@pytest.mark.slow
def test_the_checklist_benchmark_ends_with_its_ratios(shared_data, tmp_path, capsys):
    for path in [*shared_data.glob("cuad/01-*"), shared_data / "cuad/questions.json"]:
        shutil.copy(path, tmp_path)
    chart = tmp_path / "chart.svg"
    checklist.main(["--data", str(tmp_path), "--scale", "0.01", "--ratios-only", "--json", "--chart", str(chart)])
    ratios = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert {"faster", "faster_than_sections", "cheaper", "packed_cheaper", "batch_cheaper"} <= ratios.keys()
    assert ratios["packed_cheaper"] > ratios["cheaper"]
    assert checklist.ONE_CALL.name in ElementTree.parse(chart).getroot().itertext()
