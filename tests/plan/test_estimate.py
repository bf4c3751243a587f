import pytest

from forkreduce import Block, Budget, ForkReduceError, Policy, Price, build
from simulator import CACHES, Prices, Simulator
from tests.support import Answer, Rows, Script, Summary, questions

pytestmark = pytest.mark.filterwarnings("ignore::forkreduce.CacheMissWarning")

CONTRACT = [Block(block_id=f"b{number}", text="The tenant pays the rent on time. " * 30) for number in range(40)]


def session_on(model, **options):
    return build(model, documents=CONTRACT, outputs=[Answer, Rows, Summary], **options)


def answers_of_150_tokens(request):
    value = request.answer()
    text = "word" * 147
    if "answers" in value:
        return request.reply({"answers": [{**entry, "output": {"text": text}} for entry in value["answers"]]})
    return request.reply({**value, "text": text})


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("options", [{}, {"pack": 8}, {"model_settings": {"cache": False}}], ids=str)
async def test_the_estimate_is_within_five_percent_of_the_bill(cache, options):
    with Simulator(respond=answers_of_150_tokens, bytes_per_token=3.4 if cache == "markers" else 4) as sim:
        model = sim.model(cache)
        sim.prices = Prices.listed(model.model_name)
        plan = session_on(model, **options).map(questions(30)).reduce(output=Summary)
        estimate = plan.estimate()
        assert not sim.requests
        assert (await plan.run()).complete
    assert estimate.calls == sim.bill.requests
    assert estimate.input_tokens == pytest.approx(sim.bill.input_tokens, rel=0.05)
    assert estimate.output_tokens == pytest.approx(sim.bill.output_tokens, rel=0.05)
    assert estimate.cache_hit_tokens == pytest.approx(sim.bill.cache_read_tokens, rel=0.05)
    assert estimate.cost == pytest.approx(sim.bill.cost, rel=0.05)


async def test_the_figures_without_caching_with_packing_and_for_a_long_retention_match_their_bills():
    with Simulator(respond=answers_of_150_tokens, bytes_per_token=3.4) as sim:

        async def bill(**options):
            sim.reset()
            await session_on(sim.model(), **options).map(questions(24)).run()
            return pytest.approx(sim.bill.cost, rel=0.05)

        estimate = session_on(sim.model()).map(questions(24)).estimate()
        assert estimate.cost - estimate.packing_saves == await bill(pack=8)
        assert estimate.cost_without_cache == await bill(model_settings={"cache": False})
        for_an_hour = session_on(sim.model(), model_settings={"cache": "1h"}).map(questions(24)).estimate()
        assert for_an_hour.cost == await bill(model_settings={"cache": "1h"})


def test_tokens_are_counted_at_the_ratio_of_the_models_family(sim):
    models = sim.model("automatic"), sim.model("markers", name="claude-sonnet-5-6")
    gpt, claude = (build(model, documents=CONTRACT, outputs=[Answer]).map(questions(3)).estimate() for model in models)
    assert claude.input_tokens == pytest.approx(gpt.input_tokens * 4 / 2.5, rel=0.01)
    assert (gpt.assumptions[0], claude.assumptions[0]) == ("4 bytes a token", "2.5 bytes a token")


def test_a_request_ceiling_that_leaves_no_room_for_the_reduce_shows():
    plan = Script().session(policy=Policy(budget=Budget(max_requests=5))).map(questions(5))
    assert plan.estimate().exceeds == []
    estimate = plan.reduce(output=Rows).estimate()
    assert estimate.exceeds == ["max_requests"]
    assert "Over budget: max_requests leaves 5, and the plan needs 6." in str(estimate)


async def test_what_the_session_has_spent_counts_against_the_ceiling():
    plan = Script().session(policy=Policy(budget=Budget(max_requests=8))).map(questions(5))
    await plan.run()
    assert plan.estimate().exceeds == ["max_requests"]


def test_estimates_add_up_against_one_budget():
    policy = Policy(price=Price(3, 15), budget=Budget(max_cost=0.05, max_output_tokens=10**6))
    one = Script().session(policy=policy).map(questions(10)).estimate()
    total = sum([one] * 3)
    assert (total.calls, total.output_tokens, total.cost) == (30, 4500, pytest.approx(3 * one.cost))
    assert (one.exceeds, total.exceeds) == ([], ["max_cost"])
    assert total.assumptions == one.assumptions


def test_without_a_price_there_are_tokens_and_no_dollars():
    estimate = Script().session().map(questions(4)).estimate(answer_tokens=20)
    assert (estimate.cost, estimate.cost_without_cache, estimate.packing_saves) == (None, None, None)
    assert estimate.output_tokens == 80
    assert all(words in str(estimate) for words in ("No price is known", "20 tokens an answer", "repairs"))


@pytest.mark.parametrize("max_batch", [1, 2, 5, 200])
async def test_the_calls_of_a_tree_are_counted(max_batch):
    plan = Script().session().map(questions(23)).reduce(output=Summary, max_batch=max_batch)
    assert plan.estimate().calls == (await plan.run()).usage.requests


def test_without_warmup_a_whole_window_of_calls_is_cold():
    warmed, cold = (Script().session(documents=CONTRACT, warmup=w).map(questions(9)).estimate() for w in (True, False))
    assert warmed.cache_hit_tokens == 8 * cold.cache_hit_tokens > 0


def test_an_empty_plan_is_free_and_a_bad_length_is_refused():
    plan = Script().session().map([]).reduce(output=Rows)
    assert (plan.estimate().calls, plan.estimate().cost) == (0, 0)
    with pytest.raises(ForkReduceError, match="answer_tokens"):
        plan.estimate(answer_tokens=0)
