"""`Plan.correct`: another answer than the model's for the steps that follow."""

import pytest

from forkreduce import RunError, RunResult
from tests.support import OUTPUTS, Answer, Rows, Script, questions


async def test_conditions_filters_and_the_merge_see_the_correction():
    script = Script()
    plan = script.session().map(questions(3)).only_if("q2", after="q1", test=lambda answer: answer.text == "right")
    plan = plan.correct(lambda result: Answer(text="right") if result.query_id == "q1" else None)
    result = await plan.filter(lambda answer: answer.text != "question 1").reduce(output=Rows).run()
    [merge] = script.asked("Rows")
    assert merge.ids == ["q1", "q2", "q3"]
    assert '{"text":"right"}' in merge.tail and '{"text":"question 1"}' not in merge.tail
    answer = RunResult.from_json(result.to_json(), outputs=OUTPUTS).answers["q1"]
    assert (answer.output.text, answer.correction.text) == ("question 1", "right")


async def test_a_correction_of_another_type_stops_the_run_and_keeps_the_answer():
    with pytest.raises(RunError, match="must be a") as caught:
        await Script().session().map(questions(1)).correct(lambda result: "right").run()
    assert caught.value.result.answers["q1"].output.text == "question 1"
