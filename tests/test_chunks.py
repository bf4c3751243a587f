import asyncio
import re

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import ForkReduceError, Policy, RunError, map_reduce
from forkreduce.testing import KeywordModel
from simulator import Simulator
from tests.support import Answer, Rows, Script

TASK = "List the risks."
CHUNKS = [f"<text {n}>" for n in range(12)]


def echo(call):
    return "merged" if call.ids else f"<note {re.search(r'<text (.*)>', call.tail)[1]}>"


async def test_each_chunk_has_one_mapper_that_sees_no_other_and_the_reducer_sees_all():
    script = Script(echo)
    result = await map_reduce(script.model, iter(CHUNKS), task=TASK)
    *mappers, reducer = script.calls
    assert sorted(re.findall(r"<(?:text|note) \d+>", str(call.messages)) for call in mappers) == sorted(
        [chunk] for chunk in CHUNKS
    )
    assert any("chunk 3 of 12" in call.tail and "<text 2>" in call.tail for call in mappers)
    assert all(call.messages[0].instructions == TASK for call in script.calls)
    assert result.mapper_results == re.findall(r"<note \d+>", reducer.tail) == [f"<note {n}>" for n in range(12)]
    assert "<text" not in str(reducer.messages) and "conflict" in reducer.tail and "overlap" in reducer.tail
    assert (result.merged, result.complete) == ("merged", True)
    assert (result.map_calls, result.reduce_calls, result.total_calls) == (12, 1, 13)


@pytest.mark.parametrize(("options", "peak"), [({}, 10), ({"concurrency": 3}, 3), ({"policy": Policy(4)}, 4)])
async def test_mappers_run_together_up_to_the_limit_with_no_warm_up_for_a_short_task(options, peak):
    async def respond(call):
        while len(script.calls) < peak:
            await asyncio.sleep(0)
        await asyncio.sleep(0.01)
        return echo(call)

    script = Script(respond)
    await map_reduce(script.model, CHUNKS, task=TASK, **options)
    assert script.peak == peak


async def test_the_first_failure_cancels_the_rest_and_keeps_what_was_paid_for():
    async def respond(call):
        if "<text 1>" in call.tail:
            while len(script.calls) < 4:  # The fourth starts once the first has been answered.
                await asyncio.sleep(0)
            raise ModelHTTPError(400, "m", "no")
        return echo(call) if "<text 0>" in call.tail else await asyncio.Event().wait()

    script = Script(respond)
    with pytest.raises(RunError, match="chunk2") as raised:
        await map_reduce(script.model, CHUNKS, task=TASK, concurrency=3)
    result = raised.value.result
    assert result.answers["chunk1"].output.text == "<note 0>" and result.merged is None
    assert len(script.calls) < len(CHUNKS) and not any(call.ids for call in script.calls) and not script.in_flight


async def test_without_strict_the_rest_are_merged_and_the_gaps_listed():
    def respond(call):
        if "<text 1>" in call.tail:
            raise ModelHTTPError(400, "m", "no")
        return echo(call)

    script = Script(respond)
    result = await map_reduce(script.model, CHUNKS[:3], task=TASK, strict=False)
    assert (result.merged, result.complete, list(result.failed)) == ("merged", False, [1])
    assert result.mapper_results == ["<note 0>", None, "<note 2>"] and result.run.report.failed == ["chunk2"]
    assert '["chunk2"]' in script.calls[-1].tail


async def test_any_number_of_outputs_that_fit_take_one_reduce_call():
    result = await map_reduce(Script(echo).model, [f"<text {n}>" for n in range(250)], task=TASK)
    assert (result.map_calls, result.reduce_calls) == (250, 1)


async def test_outputs_that_do_not_fit_are_merged_in_a_tree():
    def respond(call):
        return " ".join(re.findall(r"<note \d+>", call.tail)) if call.ids else echo(call) + " word" * 300

    policy = Policy(context_limit=2000, context_reserve=500)
    result = await map_reduce(Script(respond).model, CHUNKS, task=TASK, policy=policy)
    assert result.merged == " ".join(f"<note {n}>" for n in range(12)) and result.complete and result.reduce_calls > 2


async def test_a_reducer_with_source_ids_is_traced_and_another_is_not():
    def forgetful(call):
        return {"items": [{"source_ids": ["chunk1"]}]} if call.wants == "Rows" else None

    traced = await map_reduce(Script(forgetful).model, CHUNKS[:2], task=TASK, mapper=Answer, reducer=Rows)
    assert traced.run.report.uncovered == ["chunk2"] and not traced.complete
    script = Script()
    plain = await map_reduce(script.model, CHUNKS[:2], task=TASK, mapper=Answer, reducer=Answer)
    assert isinstance(plain.merged, Answer) and plain.complete and "source_ids" not in script.calls[-1].tail


async def test_the_caller_words_the_prompts_and_braces_stay_text():
    script = Script(lambda call: "{mapped_outputs}")
    prompts = {"map_prompt": "{index}/{count} as {json}: {item}", "reduce_prompt": "Take {mapped_outputs} and {rhyme}."}
    await map_reduce(script.model, ["{count} {item} {0} \\1 {", {"a": 1}], task=TASK, concurrency=1, **prompts)
    first, second, reducer = (call.tail for call in script.calls)
    assert (first, second) == ("1/2 as {json}: {count} {item} {0} \\1 {", '2/2 as {json}: {"a":1}')
    assert re.search(r"Take\n\nid: chunk1\n.*id: chunk2\n.*\n\nand \{rhyme\}\.$", reducer, re.DOTALL)


@pytest.mark.parametrize(
    "wrong", [{"chunks": "one text"}, {"chunks": []}, {"task": " "}, {"map_prompt": "Sum up {text}"}, {"mapper": int}]
)
async def test_mistakes_are_refused_before_any_call(wrong):
    script = Script()
    with pytest.raises(ForkReduceError):
        await map_reduce(script.model, **{"chunks": CHUNKS, "task": TASK, **wrong})
    assert not script.calls


async def test_chunks_cannot_be_packed_into_one_call():
    with pytest.raises(TypeError, match="pack"):
        await map_reduce(KeywordModel(), CHUNKS, task=TASK, pack=4)


async def test_a_long_task_is_cached_and_a_rerun_is_free(tmp_path):
    with Simulator(time_scale=0.01) as sim:
        options = {"task": "Follow the house rules. " * 600, "store": tmp_path / "calls.db"}
        first = await map_reduce(sim.model(), CHUNKS, **options)
        again = await map_reduce(sim.model(), CHUNKS, **options)
    assert first.cost == pytest.approx(sim.bill.cost) and sim.bill.cache_hit_rate > 0.85
    assert (again.merged, again.total_calls, again.cost) == (first.merged, 0, 0)
