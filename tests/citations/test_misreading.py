"""A repair never pins a real quote on an answer that was made from a misreading."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from forkreduce import Citation, CitationCheck, CitationRepair, Query
from tests.support import Script

SOURCE = (
    "This Agreement is made on 3 March 2021. Liability is capped at $50,000. The Customer may not assign it. "
    "Notice is fifty days. For 12 years the law of Norway governs."
)


class Reply(BaseModel):
    answer: bool | int | datetime.date | str
    detail: str = ""
    citations: list[Citation]


def reply(answer, *quotes, detail=""):
    return {"answer": answer, "detail": detail, "citations": [{"quote": quote, "block_id": "b1"} for quote in quotes]}


def run(*replies, source=SOURCE):
    """The model gives these replies in turn, and then repeats the last."""
    script = Script(lambda call: replies[min(len(script.calls), len(replies)) - 1])
    plan = script.session(documents=source, outputs=[Reply]).map([Query("Well?", Reply, "q")])
    return plan.check(CitationCheck(), repair=CitationRepair()).run_sync(), script


MISREADINGS = [
    (5000, "capped at $5,000", 50000, "capped at $50,000"),
    ("USD 5k", "capped at $5,000", "USD 50k", "capped at $50,000"),
    ("2021-03-30", "made on 30 March 2021", "2021-03-03", "made on 3 March 2021"),
    ("2021-05-03", "made on 3 May 2021", "2021-03-03", "made on 3 March 2021"),
    (15, "Notice is fifteen days", 50, "Notice is fifty days"),
    (True, "The Customer may assign", False, "The Customer may not assign"),
    (True, "It is free to transfer the contract", False, "The Customer may not assign"),
]


@pytest.mark.parametrize(("wrong", "misquote", "right", "quote"), MISREADINGS)
def test_the_misread_answer_is_asked_again_and_never_verified(wrong, misquote, right, quote):
    result, script = run(reply(wrong, misquote), reply(wrong, quote))
    assert not result.verified("q") and not result.complete and result.evidence("q") == []
    assert "misread" in [failure.code for failure in result.answers["q"].check_failures]
    assert script.calls[2].tail.startswith("Your answer rests on a misreading")


@pytest.mark.parametrize("tries", [0, 1])
@pytest.mark.parametrize(("wrong", "misquote", "right", "quote"), MISREADINGS)
def test_the_corrected_answer_stands_whole(wrong, misquote, right, quote, tries):
    corrected = reply(right, quote, detail="As written.")
    result, script = run(reply(wrong, misquote), *[reply(wrong, quote)] * tries, corrected)
    assert result.answers["q"].output.model_dump(mode="json") == corrected
    assert result.complete and len(script.calls) == 2 + tries


def test_the_corrected_answer_is_checked_again():
    result, _ = run(reply(5000, "capped at $5,000"), reply(50000, "capped at $50,000", "An invented rider"))
    assert result.answers["q"].output.answer == 50000
    assert not result.verified("q")


@pytest.mark.parametrize("change", [{"detail": "It is a cap."}, {"answer": "5,000 dollars"}])
def test_rewording_the_misread_figure_is_no_correction(change):
    result, _ = run(reply(5000, "capped at $5,000"), reply(5000, "capped at $50,000") | change)
    assert not result.verified("q")


def test_a_right_answer_with_a_slip_in_its_quote_is_repaired_at_once():
    result, script = run(reply(50000, "capped at $5,000"), reply(50000, "capped at $50,000"))
    assert result.complete and len(script.calls) == 2


def test_an_answer_without_figures_stands_once_the_model_has_confirmed_it():
    result, script = run(reply("Norway", "21 years the law of Norway"), reply("Norway", "12 years the law of Norway"))
    assert result.complete and len(script.calls) == 3


@given(right=st.integers(1, 10**7), wrong=st.integers(1, 10**7))
def test_no_misread_amount_is_verified(right, wrong):
    replies = reply(wrong, f"fee is ${wrong:,} a year"), reply(wrong, f"fee is ${right:,} a year")
    result, _ = run(*replies, source=f"The fee is ${right:,} a year.")
    assert result.verified("q") == (right == wrong)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"answer": "Assignment is allowed"}, {"answer": "Assignment is allowed."}),
        ({"answer": True}, {"answer": True, "detail": "It may not."}),
    ],
)
def test_rewording_is_no_correction_of_a_lost_negation(first, second):
    result, _ = run(reply("", "The Customer may assign") | first, reply("", "The Customer may not assign") | second)
    assert not result.verified("q")


def test_a_stray_clause_number_in_a_quote_costs_one_repair():
    answer = "$50,000, with a confidence of 0.9"
    result, script = run(reply(answer, "Section 4. Liability is capped at $50,000"), reply(answer, "capped at $50,000"))
    assert result.complete and len(script.calls) == 2


def test_a_subclass_may_make_apply_async():
    class Logging(CitationRepair):
        async def apply(self, original, updated, failures):
            return super().apply(original, updated, failures)

    script = Script(lambda call: reply("Norway", "the law of Norway" if call.continues else "Norwegian law"))
    plan = script.session(documents=SOURCE, outputs=[Reply]).map([Query("Well?", Reply)])
    assert plan.check(CitationCheck(), repair=Logging()).run_sync().complete
