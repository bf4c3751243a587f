"""Over random trees, rounds, ids and failures, nothing is lost, invented or counted twice."""

import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import Accept, CheckFailure, Policy, Query, Retry
from tests.support import Answer, Decide, Rows, Script

FATES = ["good", "good", "good", "failed", "faulty", "filtered"]
NAMES = st.one_of(st.none(), st.from_regex(r"(m|mm|q)[0-9]", fullmatch=True))
ROUNDS = st.lists(
    st.lists(st.tuples(NAMES, st.sampled_from(FATES)), min_size=1, max_size=12, unique_by=lambda q: q[0] or object()),
    min_size=1,
    max_size=3,
)


def careless_model(seed):
    """Each row's text lists the questions that really went into it, as a witness that owes nothing to ids."""

    def respond(call):
        chance = random.Random(f"{seed} {call.tail}")
        if call.question.startswith("failed") or (call.ids and chance.random() < 0.08):
            raise ModelHTTPError(400, "scripted")
        if not call.ids:
            return {"text": call.question}
        texts = [json.loads(line)["text"] for line in re.findall(r"^\{.*", call.tail, re.MULTILINE)]
        groups = {}
        for name, text in zip(call.ids, texts, strict=True):
            if chance.random() < 0.9:
                groups.setdefault(chance.randrange(len(texts)), []).append((name, text))
        ghost = ["ghost"] if chance.random() < 0.1 else []
        return {
            "items": [
                {"source_ids": [name for name, _ in group] + ghost, "text": " ".join(text for _, text in group)}
                for group in groups.values()
            ]
        }

    return Script(respond)


def check(output, *, documents):
    return [CheckFailure("faulty", "faulty", "$")] if output.text.startswith("faulty") else []


@pytest.mark.slow
@settings(max_examples=150)
@given(ROUNDS, st.integers(1, 6), st.sampled_from(["drop", "needs_review"]), st.booleans(), st.integers())
def test_every_query_is_accounted_for_exactly_once(rounds, max_batch, on_failure, retries, seed):
    batches = [
        [Query(f"{fate}-{round}-{number}", Answer, name) for number, (name, fate) in enumerate(queries)]
        for round, queries in enumerate(rounds)
    ]
    coverage = Decide(lambda r: Retry(tuple(r.uncovered), "All.") if retries and r.uncovered else Accept())
    script = careless_model(seed)
    result = (
        script.session(policy=Policy(retries=1))
        .map(batches[0])
        .check(check, on_failure=on_failure)
        .filter(lambda output: not output.text.startswith("filtered"))
        .reduce(output=Rows, max_batch=max_batch, coverage=coverage)
        .followup(lambda state, session: batches[state.round], max_rounds=len(batches))
        .run_sync()
    )

    asked = [query.tail for batch in batches[: len(result.rounds)] for query in batch]
    assert [answer.query.tail for answer in result.answers.values()] == asked
    assert result.usage.requests == len(script.calls)
    assert len(result.rounds) == len(batches) or result.failures
    if (report := result.report) is None:
        assert not any(answer.status in ("ok", "needs_review") for answer in result.answers.values())
        return
    listed = [*report.covered, *report.uncovered, *report.failed, *report.dropped, *report.filtered]
    assert sorted(listed) == sorted(result.answers)
    rows = result.merged.items if result.merged else []
    for row in rows:
        assert sorted(result.answers[name].query.tail for name in row.source_ids) == sorted(set(row.text.split()))
    assert {name for row in rows for name in row.source_ids} == set(report.covered)
    if result.complete:
        assert all(name in report.covered or a.status == "filtered" for name, a in result.answers.items())
        assert not any(tail.startswith(("failed", "faulty")) for tail in asked)
