"""One `Limits` for several sessions, and every budget that `build` is given."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forkreduce import (
    Budget,
    Corpus,
    Document,
    ForkReduceError,
    Limits,
    LocalExecutor,
    Policy,
    Price,
    build,
    map_reduce,
)
from tests.calls.test_faults_timing import Stubborn, failing, http, most_in_a_minute
from tests.support import LEASE, OUTPUTS, Script, questions
from tests.virtual_time import in_virtual_time, now, taking


def capped(requests, **policy):
    return Policy(budget=Budget(max_requests=requests), **policy)


def session_of(script, **options):
    return build(script.model, documents=LEASE, outputs=OUTPUTS, **options)


async def three_sessions(script, count, **options):
    runs = (session_of(script, **options).map(questions(count)).run() for _ in range(3))
    return await asyncio.gather(*runs)


@given(limit=st.integers(0, 20), concurrency=st.integers(1, 9), warmup=st.booleans())
def test_one_budget_and_one_concurrency_hold_for_three_sessions(limit, concurrency, warmup):
    script, limits = Script(), Limits(capped(limit, concurrency=concurrency))
    results = asyncio.run(three_sessions(script, 5, limits=limits, warmup=warmup))
    assert len(script.calls) == sum(result.usage.requests for result in results) == min(limit, 15)
    assert script.peak <= concurrency
    assert {issue.code for result in results for issue in result.issues} == (
        {"budget_exceeded"} if limit < 15 else set()
    )


async def test_a_dollar_limit_holds_for_a_session_a_corpus_and_chunks():
    script, limits = Script(), Limits(Policy(budget=Budget(max_cost=0.00054), price=Price(1, 1)))
    await session_of(script, limits=limits).fork(questions(2))
    corpus = Corpus(script.model, [Document(doc_id="lease", blocks=LEASE)], outputs=OUTPUTS, limits=limits)
    assert (await corpus.run(lambda session: session.map(questions(2)))).complete
    chunks = await map_reduce(script.model, ["a", "b"], task="Read.", limits=limits, strict=False)
    assert (len(script.calls), chunks.complete, limits.budget_left.max_cost) == (5, False, 0)


async def test_a_check_that_asks_a_second_session_spends_the_same_budget():
    script, limits = Script(), Limits(capped(5, concurrency=1))
    judge = session_of(script, limits=limits)

    async def check(output, *, documents):
        await judge.fork(questions(1))

    result = await session_of(script, limits=limits).map(questions(4)).check(check).run()
    assert len(script.calls) == result.usage.requests == 5


@in_virtual_time
async def test_a_rate_limit_and_a_pause_hold_for_all_sessions():
    respond = taking(1)
    await three_sessions(Script(respond), 8, limits=Limits(Policy(requests_per_minute=10)))
    assert most_in_a_minute(respond.starts) == 10

    start = now()
    respond = failing(http(429, 15), lambda call: call.question == "question 1" and now() < start + 2)
    results = await three_sessions(Script(respond), 8, limits=Limits(Policy(concurrency=2)), warmup=False)
    assert all(result.complete for result in results)
    assert not [moment for moment in respond.starts if start + 1 < moment < start + 16]


class Wrapping:
    def __init__(self, policy):
        self.inner = LocalExecutor(policy)

    async def run_query(self, session, query):
        return await self.inner.run_query(session, query)


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"executor": LocalExecutor(capped(3)), "policy": Policy(retries=0)},
        lambda: {"executor": LocalExecutor(capped(3)), "policy": capped(7)},
        lambda: {"executor": LocalExecutor(capped(7)), "policy": capped(3)},
        lambda: {"executor": LocalExecutor(), "policy": capped(3)},
        lambda: {"executor": Wrapping(capped(3)), "policy": Policy()},
        lambda: {"executor": Stubborn(), "limits": Limits(capped(3))},
        lambda: {"limits": Limits(capped(3)), "policy": capped(7)},
        lambda: {"limits": Limits(capped(7)), "policy": capped(3)},
    ],
)
async def test_the_lowest_budget_holds_wherever_it_is_given(options):
    script = Script()
    result = await session_of(script, **options()).map(questions(9)).run()
    assert (len(script.calls), result.usage.requests, len(result.failures)) == (3, 3, 6)


@in_virtual_time
async def test_shared_limits_pace_any_executor_and_a_sessions_own_lower_concurrency_holds_too():
    script = Script(taking(1))
    await three_sessions(script, 9, limits=Limits(Policy(concurrency=3)), executor=Stubborn())
    assert script.peak == 3
    script = Script(taking(1))
    await three_sessions(script, 9, limits=Limits(Policy(concurrency=30)), policy=Policy(concurrency=2))
    assert script.peak == 6


async def test_the_estimate_knows_what_other_sessions_have_spent():
    script, limits = Script(), Limits(capped(5))
    plan = session_of(script, limits=limits).map(questions(3))
    assert plan.estimate().exceeds == []
    await session_of(script, limits=limits).fork(questions(3))
    assert plan.estimate().exceeds == ["max_requests"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": Policy()}, "must be a Limits"),
        ({"limits": Limits(), "executor": LocalExecutor()}, "its own limits"),
        ({"executor": LocalExecutor(Policy(budget=Budget(max_cost=1))), "policy": Policy()}, "needs a price"),
    ],
)
def test_limits_that_could_not_hold_are_refused(options, message):
    with pytest.raises(ForkReduceError, match=message):
        session_of(Script(), **options)


@in_virtual_time
async def test_a_session_that_is_always_busy_starves_no_other():
    script, limits = Script(taking(1)), Limits(Policy(concurrency=2))
    early, late = (session_of(script, limits=limits, warmup=False) for _ in range(2))

    async def keep_busy():
        while now() < 100:
            await early.fork(questions(4))

    busy = asyncio.gather(keep_busy(), keep_busy())
    await asyncio.sleep(5)
    await late.fork(questions(4))
    assert now() < 15
    await busy


@in_virtual_time
async def test_retry_after_is_obeyed_where_the_shared_limits_would_not_wait_so_long():
    respond = failing(http(429, 30), lambda call: now() < 5)
    session = session_of(Script(respond), limits=Limits(Policy(max_wait=10)), policy=Policy(retries=1))
    assert (await session.ask(questions(1)[0])).status == "ok"
    assert respond.starts == [0, 31]
