"""Map, check, repair and filter."""

import asyncio

import httpx2
import pytest
from pydantic import BaseModel, field_validator
from pydantic_ai.exceptions import ModelHTTPError, ModelRetry

from forkreduce import (
    CheckFailure,
    CitationCheck,
    CitationRepair,
    ForkReduceError,
    Policy,
    Query,
    RunError,
    UnregisteredOutputError,
    build,
)
from simulator import Simulator, Status
from tests.support import Answer, Claim, Claims, Rows, Script, questions

INVENTED = {"quote": "ten years", "block_id": "term"}
REAL = {"quote": "five years", "block_id": "term"}


def inventing(*numbers):
    """These questions get a quote that is not there, and so does any repair."""
    bad = [f"question {number}" for number in numbers]
    return Script(lambda call: INVENTED if call.wants == "Claim" and (call.continues or call.question in bad) else None)


def forbid(word):
    def check(output, *, documents):
        return [CheckFailure("forbidden", word, "$")] if word in output.text else []

    return check


class Rewrite:
    max_rounds = 1

    def __init__(self, text):
        self.text = text

    def build_query(self, result, failures, *, round_index):
        return Query(self.text, Answer, history=result.messages)

    def apply(self, original, updated, failures):
        return updated


async def test_a_plan_is_lazy_and_each_step_gives_a_new_one():
    script = Script()
    base = script.session().map(questions(2))
    reduced = base.reduce(output=Rows)
    assert script.calls == []
    assert (await base.run()).merged is None
    assert len((await reduced.run()).merged.items) == 2


async def test_failed_queries_are_never_hidden_by_the_merge():
    def respond(call):
        if call.wants == "Answer" and call.question != "question 10":
            raise ModelHTTPError(500, "scripted")

    script = Script(respond)
    result = await script.session().map(questions(10)).reduce(output=Rows).run()
    failed = [f"q{number}" for number in range(1, 10)]
    assert (result.report.covered, result.report.failed) == (["q10"], failed)
    assert [failure.query_id for failure in result.failures] == failed
    assert not result.report.ok and not result.complete
    assert "no answer: 9" in script.asked("Rows")[0].tail
    assert result.usage.requests == len(script.calls) == 29


async def test_an_unverified_answer_is_merged_and_can_be_told_apart():
    script = inventing(2)
    plan = script.session().map(questions(2, Claim)).check(CitationCheck(), repair=CitationRepair(max_rounds=2))
    result = await plan.reduce(output=Rows).run()
    assert [answer.status for answer in result.answers.values()] == ["ok", "needs_review"]
    assert [(r.action, r.repair_rounds) for r in result.rounds[0].check_reports] == [("ok", 0), ("needs_review", 2)]
    assert result.report.unverified == ["q2"]
    assert [result.verified(row) for row in result.merged.items] == [True, False]
    assert not result.complete
    assert (result.answers["q2"].attempts, result.usage.requests, len(result.results)) == (3, 5, 3)
    assert script.asked("Rows")[0].tail.count("Unverified") == 1


async def test_drop_withholds_the_answer_and_keeps_it_on_the_run():
    plan = inventing(1).session(policy=Policy(repair_failure="drop")).map(questions(2, Claim))
    result = await plan.check(CitationCheck()).reduce(output=Rows).run()
    assert (result.report.covered, result.report.dropped) == (["q2"], ["q1"])
    assert result.answers["q1"].output.quote == "ten years"
    assert len(result.rounds[0].outputs) == 1
    assert not result.complete


async def test_fail_skips_the_reduce_and_later_rounds():
    script = inventing(1)
    plan = script.session().map(questions(2, Claim)).check(CitationCheck(), on_failure="fail").reduce(output=Rows)
    result = await plan.followup(lambda state, session: questions(1)).run()
    assert [(failure.code, failure.query_id) for failure in result.failures] == [("check_failed", "q1")]
    assert (result.merged, len(result.rounds), len(script.calls)) == (None, 1, 2)


async def test_with_each_only_the_bad_entry_is_dropped():
    script = Script(lambda call: {"items": [*[REAL] * 4, INVENTED, *[REAL] * 5]} if call.wants == "Claims" else None)
    plan = script.session().map(questions(1, Claims)).check(CitationCheck(), on_failure="drop")
    result = await plan.reduce(output=Rows, each="items").run()
    assert result.report.dropped == ["q1[4]"]
    assert len(result.report.covered) == len(result.rounds[0].outputs[0].items) == 9
    assert "ten years" not in script.asked("Rows")[0].tail


async def test_two_checks_both_run_and_a_later_repair_cannot_undo_an_earlier_check():
    plan = Script().session().map([Query("bad", Answer)])
    result = await plan.check(forbid("worse")).check(forbid("bad"), repair=Rewrite("worse")).run()
    assert [failure.message for failure in result.answers["q1"].check_failures] == ["worse"]


async def test_async_hooks_are_awaited():
    async def check(output, *, documents):
        return forbid("1")(output, documents=documents)

    async def keep(output):
        return "2" not in output.text

    result = await Script().session().map(questions(3)).check(check).filter(keep).reduce(output=Rows).run()
    assert [answer.status for answer in result.answers.values()] == ["needs_review", "filtered", "ok"]
    assert result.report.filtered == ["q2"]


async def test_filters_are_anded_and_leave_a_run_complete():
    plan = Script().session().map(questions(3)).filter(lambda a: "1" not in a.text).filter(lambda a: "2" not in a.text)
    result = await plan.reduce(output=Rows).run()
    assert (result.report.covered, result.report.filtered, result.complete) == (["q3"], ["q1", "q2"], True)


async def test_a_repair_does_not_wait_for_slower_queries():
    repaired = asyncio.Event()

    async def respond(call):
        if call.continues:
            repaired.set()
        if call.question == "slow":
            await repaired.wait()

    plan = Script(respond).session().map([Query("bad", Answer), Query("slow", Answer)])
    result = await asyncio.wait_for(plan.check(forbid("bad"), repair=Rewrite("good")).run(), 30)
    assert [report.action for report in result.reports] == ["repaired", "ok"]


async def test_a_failed_repair_keeps_the_answer_and_is_counted_once():
    def respond(call):
        if call.continues:
            raise ModelHTTPError(400, "scripted")

    result = await Script(respond).session().map([Query("bad", Answer)]).check(forbid("bad"), repair=Rewrite("x")).run()
    assert (result.answers["q1"].status, result.answers["q1"].output.text) == ("needs_review", "bad")
    assert [(failure.code, failure.query_id) for failure in result.failures] == [("http_400", "q1")]
    assert (result.usage.requests, result.usage.input_tokens) == (2, 100)


async def test_an_apply_that_raises_is_a_failure():
    repair = Rewrite("good")
    repair.apply = lambda *arguments: 1 / 0
    result = await Script().session().map([Query("bad", Answer)]).check(forbid("bad"), repair=repair).run()
    assert [failure.code for failure in result.failures] == ["repair_apply"]
    assert result.answers["q1"].status == "needs_review"


async def test_an_answer_whose_check_raised_is_not_called_ok():
    with pytest.raises(RunError) as caught:
        await Script().session().map(questions(1)).check(lambda output, documents: 1 / 0).run()
    assert caught.value.result.answers["q1"].status == "needs_review"
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("finish", "error"),
    [
        (lambda plan: plan.reduce(output=Claims), ForkReduceError),
        (lambda plan: plan.reduce(output=type("Other", (Rows,), {})), UnregisteredOutputError),
        (lambda plan: plan.reduce(output=Rows, max_batch=0), ForkReduceError),
        (lambda plan: plan.reduce(output=Rows, coverage=lambda report: None), ForkReduceError),
        (lambda plan: plan.reduce(output=Rows, check=CitationCheck()), ForkReduceError),
        (lambda plan: plan.reduce(output=Rows, each="rows"), ForkReduceError),
        (lambda plan: plan.reduce(output=Rows).reduce(output=Rows), ForkReduceError),
        (lambda plan: plan.check(CitationCheck()), ForkReduceError),
        (lambda plan: plan.check(forbid("x"), repair=CitationRepair()), ForkReduceError),
        (lambda plan: plan.check(CitationCheck), ForkReduceError),
        (lambda plan: plan.check(forbid("x"), repair=print), ForkReduceError),
        (lambda plan: plan.check(forbid("x"), on_failure="ignore"), ValueError),
        (lambda plan: plan.followup(print, max_rounds=0), ValueError),
    ],
)
async def test_a_bad_plan_is_refused_before_any_call(finish, error):
    script = Script()
    with pytest.raises(error):
        await finish(script.session().map(questions(2))).run()
    assert script.calls == []


async def test_only_a_round_field_that_holds_its_default_is_stamped():
    class Ours(BaseModel):
        round: int = 0

    class Theirs(BaseModel):
        round: int

    class Rounds(BaseModel):
        unset: Ours
        given: Ours
        required: Theirs

    script = Script(lambda call: {"unset": {}, "given": {"round": 7}, "required": {"round": 0}})
    output = (await script.session(outputs=[Rounds]).map([Query("a", Rounds)]).run()).answers["q1"].output
    assert (output.unset.round, output.given.round, output.required.round) == (1, 7, 0)


async def test_a_quote_in_an_untyped_field_is_checked_too():
    class Loose(BaseModel):
        found: dict

    script = Script(lambda call: {"found": INVENTED} if call.wants == "Loose" else None)
    plan = script.session(outputs=[Claim, Loose]).map([Query("a", Claim), Query("b", Loose)])
    assert [a.status for a in (await plan.check(CitationCheck()).run()).answers.values()] == ["ok", "needs_review"]


async def test_a_403_about_one_query_does_not_stop_the_others():
    def respond(call):
        if call.question in ("question 1", "question 4"):
            raise ModelHTTPError(403, "scripted", "flagged by moderation")

    result = await Script(respond).session().map(questions(30)).run()
    assert [failure.query_id for failure in result.failures] == ["q1", "q4"]


async def test_a_403_after_other_answers_is_not_taken_for_a_bad_key():
    with Simulator(faults=lambda request: Status(403) if request.number == 2 else None) as sim:
        result = await build(sim.model("automatic"), documents="A lease.", outputs=[Answer]).map(questions(30)).run()
    assert [failure.code for failure in result.failures] == ["http_403"]


async def test_a_raw_connection_error_and_a_validators_model_retry_are_retried():
    class Polite(BaseModel):
        text: str

        @field_validator("text")
        def _not_an_echo(cls, text):
            if text == "rude":
                raise ModelRetry("Be polite.")
            return text

    def respond(call):
        if len(script.calls) == 1:
            raise httpx2.ConnectError("refused")

    script = Script(respond)
    result = await script.session(outputs=[Polite]).ask(Query("rude", Polite))
    assert (result.output.text, result.attempts) == ("Be polite.", 3)
