import asyncio
import logging
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai.models.fallback import FallbackModel

from forkreduce import Accept, Budget, Fail, ForkReduceError, Policy, Price, RunError
from simulator import CACHES, Drop, Prices, Reply, Simulator, Status, Storm
from tests.calls.test_faults import BRIEF, LONG_LEASE, every_api, held_until, session_on
from tests.support import Rows, Script, Summary, questions
from tests.virtual_time import in_virtual_time, taking

USED = {
    "max_input_tokens": lambda record: record.usage.input_tokens,
    "max_output_tokens": lambda record: record.usage.output_tokens,
    "max_total_tokens": lambda record: record.usage.input_tokens + record.usage.output_tokens,
    "max_cost": lambda record: record.cost,
    "max_requests": lambda record: 1,
}
A_WHOLE_RUN = Budget(20, 50_000, 4000, 55_000, 0.1)


def listed_model(sim, cache):
    model = sim.model(cache)
    sim.prices = Prices.listed(model.model_name)
    return model


def erratic(seed):
    """Replies of any length and delay, a few of them invalid."""

    async def respond(request):
        dice = random.Random(f"{seed} {request.tail}")
        await asyncio.sleep(dice.random() / 100)
        tokens = dice.choice([5, 50, 500])
        invalid = dice.random() < 0.1
        return (
            Reply("Prose.", output_tokens=tokens) if invalid else request.reply(request.answer(), output_tokens=tokens)
        )

    return respond


@settings(max_examples=40)
@given(
    cache=st.sampled_from(CACHES),
    shares=st.dictionaries(st.sampled_from(list(USED)), st.integers(0, 120), min_size=1, max_size=2),
    options=st.fixed_dictionaries(
        {
            "concurrency": st.sampled_from([16, 3, 1]),
            "warmup": st.sampled_from([False, True, "first_token"]),
            "settings": st.sampled_from([BRIEF, None]),
        }
    ),
    seed=st.integers(0, 1000),
)
@pytest.mark.slow
def test_no_ceiling_is_passed_by_more_than_one_call_and_dollars_match_the_bill(cache, shares, options, seed):
    ceilings = {name: type(most := getattr(A_WHOLE_RUN, name))(most * share / 100) for name, share in shares.items()}
    with Simulator(respond=erratic(seed), faults=Storm(seed, 0.1, [Status(500), Status(429)])) as sim:
        session = session_on(listed_model(sim, cache), documents=LONG_LEASE, budget=Budget(**ceilings), **options)
        result = session.map(questions(16)).reduce(output=Summary).run_sync()
    used = {name: [USED[name](record) for record in sim.requests] for name in ceilings}
    for name, ceiling in ceilings.items():
        one_call = 0 if name == "max_requests" else max(used[name], default=0)
        assert sum(used[name]) <= ceiling + one_call
    if any(failure.code == "budget_exceeded" for failure in result.failures):
        assert any(sum(used[name]) >= ceiling - 1e-9 for name, ceiling in ceilings.items())
    assert result.usage.requests == len(sim.requests)
    assert result.usage.cost == pytest.approx(sim.bill.cost)


@every_api
@pytest.mark.parametrize("cache_setting", [True, "1h"])
async def test_usage_matches_the_bill(sim, cache, cache_setting):
    session = session_on(listed_model(sim, cache), documents=LONG_LEASE, settings={"cache": cache_setting})
    usage, bill = (await session.map(questions(5)).run()).usage, sim.bill
    assert (usage.cache_hit_tokens, usage.cache_write_tokens) == (bill.cache_read_tokens, bill.cache_write_tokens)
    assert (usage.cost, usage.warmup_cost) == pytest.approx((bill.cost, sim.requests[0].cost))


@pytest.mark.parametrize(
    ("cache", "budget", "model_settings"),
    [
        *((cache, Budget(max_cost=1, max_total_tokens=100_000), BRIEF) for cache in CACHES),
        *((cache, Budget(max_input_tokens=100_000), None) for cache in CACHES),
        ("markers", Budget(max_cost=15, max_total_tokens=1_000_000), None),
        ("automatic", Budget(max_cost=100), None),
    ],
)
async def test_a_distant_ceiling_costs_no_concurrency(sim, cache, budget, model_settings):
    sim.respond = held_until(lambda: sim.peak_in_flight == 8)
    session = session_on(sim.model(cache), documents=LONG_LEASE, budget=budget, settings=model_settings)
    assert (await session.map(questions(9)).run()).complete
    assert sim.peak_in_flight == 8


async def test_the_bound_covers_every_model_of_a_fallback(sim):
    first, second = sim.model(), sim.model("automatic", name="unlisted")
    sim.time_scale = 0.05
    session = session_on(FallbackModel(first, second), warmup=False, budget=Budget(max_output_tokens=10**7))
    await session.map(questions(4)).run()
    assert sim.peak_in_flight == 1


@in_virtual_time
async def test_with_no_bound_calls_take_turns_and_the_log_says_once_how_to_lift_that(caplog):
    script, policy = Script(taking(1)), Policy(budget=Budget(max_output_tokens=10**6))
    with caplog.at_level(logging.WARNING, "forkreduce"):
        await script.session(policy=policy).map(questions(9)).run()
        assert script.peak == 1
        await script.session(policy=policy, model_settings=BRIEF).map(questions(9)).run()
        assert script.peak == 8
    assert ["max_tokens" in message for message in caplog.messages] == [True]


@every_api
async def test_missing_usage_is_estimated_and_charged(sim, cache):
    sim.omit_usage = True
    sim.bytes_per_token = 3.4 if cache == "markers" else 4
    session = session_on(sim.model(cache), documents=LONG_LEASE, budget=Budget(max_total_tokens=10_000))
    result = await session.map(questions(20)).run()
    assert result.usage.estimated
    assert result.usage.input_tokens == pytest.approx(sim.bill.input_tokens, rel=0.05)
    assert len(sim.requests) == 4


@every_api
async def test_replies_that_are_billed_and_lost_count_against_a_dollar_cap(sim, cache):
    sim.faults = Storm(seed=1, rate=0.5, faults=[Drop(midway=True)])
    session = session_on(listed_model(sim, cache), documents=LONG_LEASE, budget=Budget(max_cost=0.05), retries=5)
    result = await session.map(questions(200)).run()
    assert sim.bill.cost <= 0.05 + max(record.cost for record in sim.requests)
    assert "replies that were lost" in result.answers["q200"].failure.message


async def test_a_dollar_cap_needs_a_price(sim):
    model = sim.model("automatic", name="unlisted")
    with pytest.raises(ForkReduceError, match=r"Policy\(price=Price"):
        session_on(model, budget=Budget(max_cost=1))
    assert (await session_on(model).map(questions(1)).run()).usage.cost is None
    sim.reset()
    session = session_on(model, documents=LONG_LEASE, budget=Budget(max_cost=1), price=Price(3, 15, cache_read=0.3))
    assert (await session.map(questions(3)).run()).usage.cost == pytest.approx(sim.bill.cost)


async def test_a_ceiling_covers_all_runs_of_a_session():
    script = Script()
    plan = script.session(policy=Policy(budget=Budget(max_requests=5))).map(questions(3)).reduce(output=Rows)
    first, second = await plan.run(), await plan.run()
    assert (first.complete, second.complete, len(script.calls)) == (True, False, 5)
    assert {(f.kind, f.code, f.attempts) for f in second.failures} == {("budget", "budget_exceeded", 0)}


async def test_a_budget_policy_lets_calls_through_or_blocks_them_with_its_reason():
    reports = []

    async def decide(report):
        reports.append((report.requests, report.input_tokens))
        return Accept() if report.requests < 3 else Fail("Ask finance.")

    policy = Policy(concurrency=1, budget=Budget(max_requests=2), budget_policy=decide)
    result = await Script().session(policy=policy).map(questions(5)).run()
    assert reports == [(2, 200), (3, 300), (3, 300)]
    assert [(failure.code, failure.message) for failure in result.failures] == [("budget_exceeded", "Ask finance.")] * 2


@in_virtual_time
async def test_a_slow_budget_policy_is_asked_one_call_at_a_time():
    async def up_to_five(report):
        await asyncio.sleep(1)
        return Accept() if report.requests < 5 else Fail("Enough.")

    script = Script(taking(1))
    await script.session(policy=Policy(budget=Budget(max_requests=2), budget_policy=up_to_five)).fork(questions(20))
    assert len(script.calls) == 5


async def test_a_budget_policy_that_raises_keeps_the_paid_answers():
    policy = Policy(budget=Budget(max_requests=3), budget_policy=lambda report: 1 / 0)
    with pytest.raises(RunError, match="ZeroDivisionError") as raised:
        await Script().session(policy=policy).map(questions(9)).run()
    assert [answer.status for answer in raised.value.result.answers.values()] == ["ok"] * 3 + ["failed"] * 6


@pytest.mark.parametrize("value", [-1, float("nan"), "2.50"])
def test_a_bad_ceiling_is_refused(value):
    with pytest.raises(ValueError, match="max_cost"):
        Budget(max_cost=value)
