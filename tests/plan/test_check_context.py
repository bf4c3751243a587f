"""A check that declares `context` knows its question, and can ask the model."""

import pytest
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import Budget, CheckFailure, Policy, Query, RunError
from tests.support import Answer, Script, Summary, questions


async def judged(output, *, documents, context):
    verdict = await context.ask(Query(f"judge {context.query.tail}", Answer))
    is_doubted = verdict.output and verdict.output.text.endswith("2")
    return [CheckFailure("doubt", "The judge doubts it.", "$")] if is_doubted else []


async def test_a_check_is_told_its_own_query_only_if_it_asks():
    seen = {}

    def with_context(output, *, documents, context):
        seen[context.query.id] = context.query.tail, context.query.meta, context.query.round

    def without(output, **keywords):
        assert list(keywords) == ["documents"]

    queries = [Query(f"question {n}", Answer, meta={"n": n}) for n in (1, 2)]
    assert (await Script().session().map(queries).check(with_context).check(without).run()).complete
    assert seen == {"q1": ("question 1", {"n": 1}, 1), "q2": ("question 2", {"n": 2}, 1)}


async def test_its_calls_are_in_the_usage_and_the_store(tmp_path):
    script = Script()
    plan = script.session(store=tmp_path / "calls.db", policy=Policy(concurrency=1)).map(questions(3)).check(judged)
    first, second = await plan.run(), await plan.run()
    assert [(issue.code, issue.query_id) for issue in first.issues] == [("doubt", "q2")]
    assert sorted(call.query_id for call in first.results[3:]) == ["q1:check:1", "q2:check:1", "q3:check:1"]
    assert (first.usage.requests, first.usage.input_tokens, len(script.calls)) == (6, 600, 6)
    assert (second.usage.requests, second.usage.replayed, second.issues) == (0, 6, first.issues)


async def test_its_calls_count_against_the_budget():
    script = Script()
    result = await script.session(policy=Policy(budget=Budget(max_requests=4))).map(questions(3)).check(judged).run()
    assert len(script.calls) == result.usage.requests == 4
    assert sum(result.verified(name) for name in result.answers) <= 1


@pytest.mark.parametrize(("on_failure", "status"), [("needs_review", "needs_review"), ("drop", "dropped")])
async def test_an_answer_is_not_verified_by_a_check_whose_call_failed(on_failure, status):
    def respond(call):
        if call.question == "judge question 1":
            raise ModelHTTPError(400, "scripted")

    result = await Script(respond).session().map(questions(1)).check(judged, on_failure=on_failure).run()
    assert (result.answers["q1"].status, result.verified("q1")) == (status, False)
    assert [(issue.code, issue.query_id) for issue in result.issues] == [("http_400", "q1"), ("check_unanswered", "q1")]


async def test_a_check_on_a_merge_gets_a_context_too():
    class OnSummaries:
        def applies_to(self, output):
            return output is Summary

        def __call__(self, output, *, documents, context):
            return [CheckFailure("seen", context.query.id, "$")] if context.query.output is Summary else []

    result = await Script().session().map(questions(2)).check(OnSummaries()).reduce(output=Summary).run()
    assert [(issue.code, issue.message) for issue in result.issues] == [("seen", "reduce-r1")]


async def test_asking_for_an_unregistered_type_loses_no_answer():
    class Other(BaseModel):
        text: str

    async def check(output, *, documents, context):
        await context.ask(Query("Well?", Other))

    with pytest.raises(RunError, match="Add Other") as raised:
        await Script().session().map(questions(1)).check(check).run()
    assert raised.value.result.answers["q1"].output == Answer(text="question 1")
    assert [issue.code for issue in raised.value.result.issues] == ["hook_error", "not_checked"]
