"""Streams, progress, and every way for a run to end early."""

import asyncio
import gc
import io
import sys
import warnings
from contextlib import aclosing

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import Budget, ForkReduceError, Policy, Price, RunError
from simulator import Hang, Simulator
from tests.calls.test_faults import session_on
from tests.support import Decide, Rows, Script, questions
from tests.virtual_time import in_virtual_time, now, other_tasks, taking


async def by_number(call):
    """Question n takes n seconds."""
    await asyncio.sleep(int(call.question.split()[-1]) if call.wants == "Answer" else 1)


def refusing_question_2(call):
    if call.question == "question 2":
        raise ModelHTTPError(400, "scripted")
    return by_number(call)


@in_virtual_time
async def test_a_stream_gives_each_answer_as_it_is_ready_and_the_result_last():
    plan = Script(by_number).session(warmup=False).map(questions(3)[::-1]).reduce(output=Rows)
    events = [(now(), event) async for event in plan.stream()]
    answers = [(moment, event.answer.query_id) for moment, event in events if event.kind == "answer_ready"]
    assert answers == [(1, "q1"), (2, "q2"), (3, "q3")]
    kinds = [event.kind for _, event in events]
    assert (kinds[0], kinds.count("call_finished"), kinds[-2:]) == ("round_started", 4, ["merge_ready", "run_finished"])
    assert events[-1][1].result.complete


@in_virtual_time
async def test_stop_ends_a_stream_at_once_with_what_it_has():
    script = Script(by_number)
    stream = script.session(policy=Policy(concurrency=2)).map(questions(9)).reduce(output=Rows).stream()
    async for event in stream:
        if event.kind == "answer_ready" and event.answer.query_id == "q2":
            stream.stop()
    result = event.result
    assert (now(), result.complete, result.merged) == (3, False, None)
    assert [answer.status for answer in result.answers.values()] == ["ok"] * 2 + ["failed"] * 7
    assert {failure.code for failure in result.failures} == {"cancelled"}
    assert result.usage.requests == len(script.calls)


@pytest.mark.parametrize(("gives_up", "end", "kept"), [(False, 4, ["q1", "q2", "q3"]), (True, 3, ["q1", "q2"])])
@in_virtual_time
async def test_stop_can_wait_for_the_calls_in_flight_until_a_plain_stop(gives_up, end, kept):
    script = Script(by_number)
    stream = script.session(policy=Policy(concurrency=2)).map(questions(9)).reduce(output=Rows).stream()
    asyncio.get_running_loop().call_later(2, lambda: stream.stop(wait=True))
    async for event in stream:
        if gives_up and event.kind == "answer_ready" and event.answer.query_id == "q2":
            stream.stop()
    result = event.result
    assert (now(), len(script.calls), result.merged) == (end, 3, None)
    assert [name for name, answer in result.answers.items() if answer.status == "ok"] == kept
    assert {failure.code for failure in result.failures} == {"cancelled"}


@in_virtual_time
async def test_leaving_the_loop_cancels_the_run():
    script = Script(by_number)
    async for event in script.session().map(questions(50)).stream():
        if event.kind == "answer_ready":
            break
    await asyncio.sleep(0.001)
    assert (other_tasks(), script.in_flight) == (set(), 0)
    assert len(script.calls) <= 9


@in_virtual_time
async def test_closing_a_stream_inside_its_loop_ends_the_loop():
    async with aclosing(Script(by_number).session().map(questions(9)).stream()) as stream:
        async for _ in stream:
            await stream.aclose()
    assert now() == 0
    with pytest.raises(RuntimeError, match="read once"):
        await anext(aiter(stream))


@pytest.mark.slow
@pytest.mark.parametrize("pack", [1, 3])
@in_virtual_time
async def test_cancelling_at_any_step_leaves_nothing_behind_and_the_session_usable(pack):
    policy = Policy(concurrency=2, budget=Budget(max_output_tokens=10**6))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for steps in range(70):
            script = Script()
            plan = script.session(policy=policy, pack=pack).map(questions(6)).reduce(output=Rows, max_batch=3)
            running = asyncio.ensure_future(plan.run())
            for _ in range(steps):
                await asyncio.sleep(0)
            was_running = running.cancel()
            await asyncio.wait([running])
            assert (running.cancelled(), other_tasks(), script.in_flight) == (was_running, set(), 0)
            assert (await plan.run()).complete
        gc.collect()
    assert not [warning.message for warning in caught if "never awaited" in str(warning.message)]


async def test_cancelling_closes_the_requests_in_flight():
    with Simulator(faults=lambda request: Hang()) as sim:
        running = asyncio.ensure_future(session_on(sim.model(), warmup=False).map(questions(20)).run())
        while sim.in_flight < 8:
            await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.wait([running])
        while sim.in_flight:
            await asyncio.sleep(0.01)
        assert (len(sim.requests), other_tasks()) == (8, set())


@in_virtual_time
async def test_strict_raises_at_the_first_failure_and_keeps_what_was_paid_for():
    plan = Script(refusing_question_2).session().map(questions(20)).reduce(output=Rows)
    with pytest.raises(RunError, match="q2 failed") as raised:
        await plan.run(strict=True)
    answers = raised.value.result.answers
    assert (raised.value.code, now(), len(answers)) == ("http_400", 1, 20)
    assert (answers["q1"].status, answers["q20"].failure.code) == ("ok", "cancelled")
    with pytest.raises(RunError):
        _ = [event async for event in plan.stream(strict=True)]


def broken(*args, **kwargs):
    raise ZeroDivisionError("a bug in a hook")


def broken_at_2(output, **kwargs):
    return broken() if output.text == "question 2" else []


HOOKS = {
    "check": lambda plan: plan.check(broken_at_2),
    "filter": lambda plan: plan.filter(broken_at_2),
    "coverage": lambda plan: plan.reduce(output=Rows, coverage=Decide(broken)),
    "follow-up": lambda plan: plan.followup(broken),
}


@pytest.mark.parametrize("hook", HOOKS)
@in_virtual_time
async def test_a_hook_that_raises_lets_calls_in_flight_finish_and_keeps_them(hook):
    script = Script(by_number)
    with pytest.raises(RunError, match="a bug in a hook") as raised:
        await HOOKS[hook](script.session().map(questions(30))).run()
    result = raised.value.result
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert not result.complete
    assert sum(call.output is not None for call in result.results) == len(script.calls) == result.usage.requests
    assert len(script.calls) <= 10 or hook in ("coverage", "follow-up")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def priced_plan(respond, count):
    return Script(respond).session(policy=Policy(price=Price(100, 1000))).map(questions(count))


@in_virtual_time
async def test_progress_redraws_one_line_in_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    await priced_plan(refusing_question_2, 4).run(progress=True)
    shown = sys.stderr.getvalue()
    assert "\r3/4 answers done, 1 failed, 0% cache hits, $0.0400" in shown
    assert shown.endswith("\r4/4 answers done, 1 failed, 0% cache hits, $0.0600\n")
    assert shown.count("\n") == 1


@in_virtual_time
async def test_progress_writes_a_line_every_ten_seconds_to_a_log(capsys):
    await priced_plan(taking(1), 200).run(progress=True)
    out, log = capsys.readouterr()
    assert (out, "\r" in log, len(log.splitlines())) == ("", False, 4)
    assert log.endswith("200/200 answers done, 0 failed, 0% cache hits, $4.00\n")


def test_progress_goes_to_stdout_in_a_notebook(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    Script().session().map(questions(2)).run_sync(progress=True)
    assert capsys.readouterr().out.endswith("\r2/2 answers done, 0 failed, 0% cache hits, cost unknown\n")


def test_a_run_is_silent_by_default_and_survives_a_closed_stream(capsys, monkeypatch):
    plan = Script().session().map(questions(2))
    assert plan.run_sync().complete
    assert tuple(capsys.readouterr()) == ("", "")
    monkeypatch.setattr(sys, "stderr", Terminal())
    sys.stderr.close()
    assert plan.run_sync(progress=True).complete


def test_run_sync_works_twice_over_http():
    with Simulator() as sim:
        plan = session_on(sim.model("automatic"), retries=0).map(questions(3))
        assert [plan.run_sync().complete for _ in range(2)] == [True, True]


async def test_run_sync_in_a_running_loop_says_what_to_do():
    with pytest.raises(ForkReduceError, match="Use `await`"):
        Script().session().map(questions(1)).run_sync()
