"""Waits, rate limits, warm-up and executors, with a scripted model on a virtual clock."""

import asyncio
from itertools import pairwise

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.function import DeltaToolCall

from forkreduce import Budget, LocalExecutor, Policy, Query, RunError
from tests.support import Answer, Rows, Script, questions
from tests.virtual_time import in_virtual_time, now, taking


def http(status, wait=None):
    return ModelHTTPError(status, "scripted", "Not now.", headers={"retry-after": str(wait)} if wait else None)


def failing(error, when=lambda call: True, seconds=1):
    def respond(call):
        if when(call):
            raise error

    return taking(seconds, respond)


async def run(respond, count, warmup=True, **policy):
    return await Script(respond).session(policy=Policy(**policy), warmup=warmup).map(questions(count)).run()


def most_in_a_minute(starts):
    return max(sum(first <= start < first + 59.999 for start in starts) for first in starts)


@pytest.mark.parametrize("budget", [None, Budget(max_output_tokens=10**6)], ids=["concurrent", "serial"])
@in_virtual_time
async def test_a_retry_hint_pauses_every_call(budget):
    respond = failing(http(429, 15), lambda call: call.question == "question 2" and now() < 3)
    result = await run(respond, 30, retries=0, budget=budget)
    assert result.complete
    assert not [start for start in respond.starts if 2 <= start < 17]


@pytest.mark.slow
@pytest.mark.parametrize("hint", [15, 0.01, None])
@pytest.mark.parametrize("throttled_from", [0, 5])
@in_virtual_time
async def test_endless_throttling_ends_the_run_in_bounded_time_and_requests(hint, throttled_from):
    respond = failing(http(429, hint), lambda call: now() >= throttled_from, seconds=0.1)
    result = await run(respond, 2000, max_wait=100)
    assert now() < 300
    assert sum(start >= throttled_from for start in respond.starts) < 150
    assert "so the run stopped" in result.answers["q2000"].failure.message


@in_virtual_time
async def test_waits_add_up_to_max_wait():
    respond = failing(http(429, 15), seconds=0)
    result = await run(respond, 1, max_wait=50)
    assert respond.starts == [0, 15, 30, 45]
    assert result.failures[0].code == "http_429"


@in_virtual_time
async def test_one_query_that_is_always_throttled_fails_alone():
    script = Script(failing(http(429, 15), lambda call: call.question == "question 3"))
    result = await script.session().map(questions(20)).reduce(output=Rows).run()
    assert [failure.query_id for failure in result.failures] == ["q3"]
    assert len(result.merged.items) == 19


@in_virtual_time
async def test_a_long_run_on_a_tight_quota_loses_nothing():
    admitted = []

    def two_a_minute(call):
        if sum(moment > now() - 60 for moment in admitted) >= 2:
            raise http(429, 60)
        admitted.append(now())

    assert (await run(taking(1, two_a_minute), 60)).complete


@in_virtual_time
async def test_backoff_doubles_up_to_its_cap_with_jitter():
    respond = failing(http(500), seconds=0)
    await run(respond, 1, retries=6, retry_backoff=1, max_backoff=8)
    shares = [(b - a) / full for (a, b), full in zip(pairwise(respond.starts), [1, 2, 4, 8, 8, 8], strict=True)]
    assert all(0.75 <= share <= 1 for share in shares)
    assert len({round(share, 6) for share in shares}) > 1


@in_virtual_time
async def test_an_outage_in_the_middle_does_not_try_each_query_in_turn():
    respond = failing(http(503), lambda call: now() > 0.05, seconds=0.01)
    result = await run(respond, 1000)
    assert sum(answer.attempts == 0 for answer in result.answers.values()) > 900


@in_virtual_time
async def test_many_queries_that_fail_beside_others_that_pass_are_no_outage():
    script = Script(failing(http(500), lambda call: call.question[-1] in "2468"))
    result = await script.session(policy=Policy(concurrency=64)).map(questions(51)).reduce(output=Rows).run()
    assert (len(result.failures), len(result.merged.items)) == (20, 31)


@in_virtual_time
async def test_the_window_shrinks_and_regrows():
    async def respond(call):
        if now() < 20 and script.in_flight > 4:
            raise http(429)
        await asyncio.sleep(1)
        busy.append((now(), script.in_flight))

    script, busy = Script(respond), []
    result = await script.session(policy=Policy(concurrency=32)).map(questions(600)).run()
    assert result.complete
    assert result.usage.requests < 660
    assert max(count for moment, count in busy if moment > 20) == 32


@pytest.mark.parametrize("budget", [None, Budget(max_output_tokens=10**6)], ids=["concurrent", "serial"])
@in_virtual_time
async def test_requests_per_minute(budget):
    respond = taking(3)
    assert (await run(respond, 45, requests_per_minute=10, budget=budget)).complete
    assert most_in_a_minute(respond.starts) == 10
    assert now() < 270


@in_virtual_time
async def test_tokens_per_minute_counts_what_replies_report():
    respond = taking(1)
    assert (await run(respond, 60, tokens_per_minute=2200)).complete
    assert 12 <= most_in_a_minute(respond.starts) <= 20


@in_virtual_time
async def test_a_call_larger_than_tokens_per_minute_goes_alone():
    respond = taking(1)
    assert (await run(respond, 3, tokens_per_minute=10)).complete
    assert respond.starts == [0, 60, 120]


@in_virtual_time
async def test_a_call_that_hangs_times_out_each_time():
    (failure,) = (await run(taking(10**6), 1, timeout=30, retry_backoff=0)).failures
    assert (failure.kind, failure.code, failure.attempts, now()) == ("transport", "transport", 3, 90)
    assert "no reply within 30 s" in failure.message


@in_virtual_time
async def test_warmup_sends_one_call_first_and_reports_it_apart():
    respond = taking(2)
    result = await run(respond, 5)
    assert respond.starts == [0, 2, 2, 2, 2]
    assert (result.usage.warmup_ms, result.usage.wall_ms) == (2000, 4000)


@in_virtual_time
async def test_a_failed_warmup_hands_over():
    respond = failing(http(400), lambda call: call.question == "question 1")
    await run(respond, 5)
    assert respond.starts == [0, 1, 2, 2, 2]


@in_virtual_time
async def test_a_cancelled_warmup_hands_over_to_another_run():
    respond = taking(2)
    session = Script(respond).session()
    first, second = (asyncio.ensure_future(session.fork(questions(3))) for _ in range(2))
    await asyncio.sleep(1)
    first.cancel()
    assert all(result.output for result in await second)
    assert respond.starts == [0, 1, 3, 3]


@in_virtual_time
async def test_one_gate_serves_all_of_a_session_and_closes_when_the_cache_has_expired():
    respond = taking(1)
    session = Script(respond).session()
    await asyncio.gather(session.fork(questions(2)), session.map(questions(2)).run(), session.ask(questions(1)[0]))
    await session.fork(questions(2))
    await asyncio.sleep(397)
    await session.fork(questions(3))
    assert respond.starts == [0, 1, 1, 1, 1, 2, 2, 400, 401, 401]


@in_virtual_time
async def test_first_token_warmup_waits_for_the_reply_of_a_model_that_cannot_stream():
    respond = taking(1)
    assert (await run(respond, 3, warmup="first_token")).complete
    assert respond.starts == [0, 1, 1]


@in_virtual_time
async def test_first_token_warmup_lets_the_rest_go_while_the_first_reply_is_written():
    async def stream(messages, info):
        await asyncio.sleep(1)
        yield {0: DeltaToolCall("Answer", '{"text": ')}
        await asyncio.sleep(9)
        yield {0: DeltaToolCall(json_args='"a"}')}

    script = Script(respond := taking(1))
    script.model.stream_function = stream
    result = await script.session(warmup="first_token").map(questions(3)).run()
    assert (result.complete, respond.starts, result.usage.warmup_ms) == (True, [1, 1], 1000)


class Stubborn:
    """Tries five times, whatever the failure."""

    async def run_query(self, session, query):
        for _ in range(5):
            result = await session.run_once(query)
            if result.failure is None:
                break
        return result


@in_virtual_time
async def test_a_custom_executor_owns_retries_and_concurrency_and_all_its_attempts_are_counted():
    script = Script(failing(http(400), lambda call: now() < 3.5))
    result = await script.session(executor=Stubborn()).map(questions(21)).run()
    assert result.complete
    assert script.peak == 20
    assert result.usage.requests == len(script.calls) == 24


@in_virtual_time
async def test_a_custom_executor_cannot_pass_the_budget():
    script = Script()
    session = script.session(executor=Stubborn(), policy=Policy(budget=Budget(max_requests=3)))
    result = await session.map(questions(9)).run()
    assert len(script.calls) == 3
    assert [failure.code for failure in result.failures] == ["budget_exceeded"] * 6


@in_virtual_time
async def test_an_executor_that_raises_loses_no_paid_answer():
    class Broken:
        async def run_query(self, session, query):
            result = await session.run_once(query)
            if query.id == "q2":
                raise RuntimeError("broken")
            return result

    script = Script(taking(1))
    with pytest.raises(RunError, match="broken") as raised:
        await script.session(executor=Broken()).map(questions(4)).run()
    assert [answer.status for answer in raised.value.result.answers.values()] == ["ok"] * 4


@in_virtual_time
async def test_sessions_that_share_an_executor_share_its_limit():
    script, executor = Script(taking(1)), LocalExecutor(Policy(concurrency=3))
    await asyncio.gather(*(script.session(executor=executor).fork(questions(9)) for _ in range(2)))
    assert script.peak == 3


@in_virtual_time
async def test_an_unknown_exception_is_a_failure_that_is_not_retried():
    failure = (await Script(failing(KeyError("odd"))).session().ask(Query("Rent?", Answer))).failure
    assert (failure.code, failure.attempts, failure.detail) == ("unexpected", 1, {"exception_type": "KeyError"})
