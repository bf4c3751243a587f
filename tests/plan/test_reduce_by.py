import asyncio

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import Accept, AskAgain, CheckFailure, ForkReduceError, Query, Retry
from tests.support import Answer, Decide, Rows, Script, Summary, faithful
from tests.virtual_time import in_virtual_time, now

QUERIES = [Query(f"question {name}", Answer, name, meta={"key": name[0]}) for name in ("z1", "a1", "z2", "a2", "m1")]


def plan_of(script, output=Rows, **options):
    return (
        script.session(warmup=False).map(QUERIES).reduce(output=output, by=lambda query: query.meta["key"], **options)
    )


def cited(result):
    return [name for row in result.merged.items for name in row.source_ids]


@in_virtual_time
async def test_a_key_is_merged_while_others_are_still_asked_and_rows_keep_the_keys_order():
    merged_at = {}

    async def respond(call):
        if call.wants == "Rows":
            merged_at[tuple(call.ids)] = now()
        await asyncio.sleep(10 if "z2" in call.question else 1)

    result = await plan_of(Script(respond)).run()
    assert merged_at == {("a1", "a2"): 1, ("m1",): 1, ("z1", "z2"): 10}
    assert result.complete and cited(result) == ["z1", "z2", "a1", "a2", "m1"] and result.usage.requests == 8


async def test_a_row_that_a_retry_adds_goes_to_its_own_key():
    script = Script(lambda call: {"items": [{"source_ids": ["z1"]}]} if call.ids == ["z1", "z2"] else None)
    cover = Decide(lambda report: Retry(tuple(report.uncovered), "") if report.uncovered else Accept())
    result = await plan_of(script, coverage=cover).run()
    assert result.complete and cited(result) == ["z1", "z2", "a1", "a2", "m1"]


async def test_a_failed_merge_leaves_only_its_own_key_uncovered():
    def respond(call):
        if call.ids == ["a1", "a2"]:
            raise ModelHTTPError(400, "model", "no")

    result = await plan_of(Script(respond)).run()
    assert cited(result) == ["z1", "z2", "m1"] and result.report.uncovered == ["a1", "a2"] and not result.complete


async def test_an_output_with_one_conclusion_is_merged_once_more():
    script = Script(lambda call: {"source_ids": call.ids, "text": call.ids[0]} if call.ids else None)
    result = await plan_of(script, Summary).run()
    assert result.complete and len(script.asked("Summary")) == 4 and len(result.merged.source_ids) == 5


async def test_a_merge_and_its_repair_can_do_without_the_documents():
    class NoBlank:
        def applies_to(self, output):
            return True

        def __call__(self, output, *, documents):
            assert documents.blocks
            return (
                [CheckFailure("blank", "Say more.", "$")]
                if isinstance(output, Rows) and not output.items[0].text
                else []
            )

    script = Script(
        lambda call: {"items": [{"source_ids": ["m1"], "text": "Said."}]} if call.continues else faithful(call)
    )
    plan = script.session().map(QUERIES[-1:]).check(NoBlank(), repair=AskAgain())
    assert (await plan.reduce(output=Rows, documents=False).run()).complete
    assert ["five years" in str(call.messages) for call in script.calls] == [True, False, False]


async def test_merges_that_were_paid_for_stay_on_a_run_that_ends_early():
    def check(output, *, documents):
        return [CheckFailure("no", "No.", "$")] if output.text == "question z2" else []

    async def respond(call):
        await asyncio.sleep(0.05 if "z2" in call.question else 0)

    script = Script(respond)
    result = await plan_of(script).check(check, on_failure="fail").run()
    assert result.merged is None and result.usage.requests == len(script.calls)


async def test_a_key_that_cannot_be_had_is_refused_before_any_call():
    script = Script()
    with pytest.raises(ForkReduceError, match="key"):
        await script.session().map(QUERIES).reduce(output=Rows, by=lambda query: [query.id]).run()
    assert not script.calls
