"""`ClaimCheck` and `AskAgain`: what an answer states must stand in what it quotes."""

import datetime
from decimal import Decimal

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import BaseModel

from forkreduce import AskAgain, Block, Citation, CitationCheck, CitationRepair, ClaimCheck, Query
from tests.support import Rows, Script

MADE = "This Agreement is made on 3 March 2021."
CAP = "Liability is capped at $50,000."
FEE = "The fee is $500 per month."
TERM = "It runs for three years from 3 March 2021."


class Reply(BaseModel):
    found: bool = True
    answer: bool | int | float | datetime.date | str | None
    citations: list[Citation]


def reply(answer, *quotes, **fields):
    return {"answer": answer, "citations": [{"quote": quote, "block_id": "b1"} for quote in quotes], **fields}


def run(*replies, source=f"{MADE} {CAP} {FEE} {TERM}", question="Well?", output=Reply, check=None):
    """The model gives these replies in turn, and then repeats the last."""
    script = Script(lambda call: replies[min(len(script.calls), len(replies)) - 1])
    plan = script.session(documents=source, outputs=[output]).map([Query(question, output, "q")])
    plan = plan.check(CitationCheck(), repair=CitationRepair()).check(check or ClaimCheck(), repair=AskAgain())
    return plan.run_sync(), script


def codes(answer, quote, question="Well?"):
    result, _ = run(reply(answer, quote), source=quote, question=question)
    assert result.verified("q") == result.complete
    return [issue.code for issue in result.issues]


@pytest.mark.parametrize(
    ("answer", "quote"),
    [
        (50000, CAP),
        ("USD 50k", CAP),
        ("fifty thousand dollars", CAP),
        ("$50,000.00", CAP),
        ("$0.05 million", CAP),
        ("2021-03-03", MADE),
        ("On the 3rd day of March", MADE),
        ("March 3, 2021", MADE),
        ("In March 2021", MADE),
        (2021, MADE),
        ("2021-03-03", "made this 3rd day of March, 2021"),
        ("2021-03-03", "made the third day of March 2021"),
        ("2021-03-23", "geschlossen am 23.03.2021"),
        ("2021-03-03", "am 3. März 2021"),
        ("2021-03-23", "Dated 3/23/21"),
        (30, "within thirty (30) days"),
        ("thirty (30) days", "within 30 days"),
        ("A 30-day notice", "on thirty (30) days' notice"),
        ("30 days", "innerhalb von dreißig Tagen"),
        (1250, "Der Preis ist 1.250,00 €"),
        ("1.250,00 €", "The price is EUR 1,250"),
        ("5 %", "interest of five percent"),
        ("5%", "interest of 5 per cent"),
        (0.05, "interest of 5%"),
        ("1.5% a month", "one and one-half percent (1½%) per month"),
        ("$2.5m", "Two Million Five Hundred Thousand Dollars"),
        ("36 months", "three (3) years"),
        ("$500 monthly", FEE),
        ("Only 8.1 and 9.1 survive.", "Sections 8.1 and 9.1 shall survive"),
        ("A monthly fee of US$500", FEE),
        ("$1-2 million", "between $1,000,000 and $2,000,000"),
        ("0.5%", "a margin of 50 basis points"),
        ("50%", "one-half of the costs"),
        ("After five years", "on the fifth (5th) anniversary"),
        ("30 days", "within thirty (30) business days"),
        ("Between the two parties it is $50,000 (14.3), with two exceptions under 12.1.", CAP),
        ("Under Sections 7.1/7.2 and Section 5 $50,000 is the cap: 1) in all; 2) for each side.", CAP),
        ("Under clause 14.2(b) and Sections 3, 4 and 9, it is capped at $50,000.", CAP),
        ("(1) It is capped. (2) No one may waive that, nor any one third party.", CAP),
        ('It says "capped at $50,000".', CAP),
        ("It says “liability is … $50,000”.", CAP),
        ("The Customer's and the Suppliers' liability is capped.", CAP),
    ],
)
def test_another_spelling_of_the_same_value_passes(answer, quote):
    assert codes(answer, quote) == []


@pytest.mark.parametrize(
    ("answer", "quote"),
    [
        (5000, CAP),
        ("$5,000 per year", CAP),
        ("five thousand dollars", CAP),
        ("USD 50m", CAP),
        ("€50,000", CAP),
        ("$500 per year", FEE),
        ("2021-03-30", MADE),
        ("3 May 2021", MADE),
        ("It was made in April.", MADE),
        (2012, MADE),
        ("30 months", "within thirty (30) days"),
        ("$500 a year", "five hundred dollars ($500) per month"),
        ("An annual fee of $500", FEE),
        ("$500 p.a.", FEE),
        ("$500/yr", "The monthly fee is $500."),
        ("$500 per year", "$500 for each calendar month"),
        ("CAD 500", "a fee of USD 500"),
        ("30 calendar days", "within thirty (30) business days"),
        ("30 business days", "within thirty (30) days"),
        ("30 days", "within 30 minutes"),
        ("50%", "a margin of 50 basis points"),
        ("11 months", "Except under Section 3, 4 and 11, the fees of a year"),
        (7.2, "7.2 Liability is capped at $50,000"),
        ("On the 15th of each month", "on the 5th day of each month"),
        ("On the sixth anniversary", "on the fifth (5th) anniversary"),
        ("50%", "interest of 5%"),
        ("5 days", "as clause 5 says, within ten days"),
        (1.25, "Der Preis ist 1.250,00 €"),
        (112, "for 1\u00ad12 months"),
    ],
)
def test_another_value_does_not(answer, quote):
    assert codes(answer, quote) == ["unsupported_figure"]


def test_a_wrong_figure_is_asked_again_once_and_is_then_unverified():
    result, script = run(reply(5000, CAP))
    [issue] = result.issues
    assert (len(script.calls), issue.query_id, result.verified("q")) == (2, "q", False)
    assert "It states 5000, which is not in its quotes." in issue.reason
    assert "It states 5000" in script.calls[1].tail and script.calls[1].continues
    assert result.records()[0]["status"] == "Unverified"


def test_the_whole_new_answer_is_taken_and_checked():
    result, _ = run(reply(5000, CAP), reply(500, "The fee is $500"))
    assert (result.verified("q"), result.answers["q"].output.answer) == (True, 500)
    result, _ = run(reply(5000, CAP), reply(5000, "Nothing above $5,000 is ever owed"))
    assert not result.verified("q")


def test_a_slip_of_typography_in_the_new_answer_is_mended_for_free():
    result, script = run(reply(5000, CAP), reply(50000, CAP.upper()))
    assert (result.verified("q"), len(script.calls)) == (True, 2)


def test_withdrawing_a_doubted_answer_does_not_make_a_clean_not_found():
    result, _ = run(reply(5000, CAP), reply(None, found=False))
    assert not result.complete


def test_a_figure_from_the_question_is_no_claim():
    assert codes("No, it is under $1 million.", CAP, question="Is the cap above USD 1,000,000?") == []


@pytest.mark.parametrize("answer", [90, "90 days"])
def test_an_answer_that_is_only_the_questions_figure_asserts_it(answer):
    assert codes(answer, "within thirty (30) days", question="Is it 30 days or 90 days?") == ["unsupported_figure"]


def test_a_quote_cannot_hide_its_figures_period_by_ending_early():
    assert not run(reply("$500 per year", "The fee is $500"))[0].verified("q")
    assert run(reply("$500 per month", "The fee is $500"))[0].verified("q")


def test_a_gap_in_quoted_words_cannot_add_or_hide_a_negation():
    assert codes('It says "Customer may ... assign".', "The Customer may not assign.") == ["unsupported_words"]
    assert codes('It says "may [not] assign".', "The Customer may assign.") == ["unsupported_words"]


@given(st.text("0123456789.,/-$%€ \n()½ mkMay", max_size=30), st.text("0123456789.,/-$% ()March", max_size=30))
def test_no_text_makes_it_raise_and_a_quote_supports_itself(answer, text):
    documents = Script().session(documents="Text").documents
    ClaimCheck()(Reply(**reply(answer, text)), documents=documents)
    faults = ClaimCheck()(Reply(**reply(f"Some {text}", f"Some {text}")), documents=documents)
    assert faults == []


def test_words_in_quotation_marks_are_quotes_too():
    assert codes('Clause 6 says "liability is unlimited"', CAP) == ["unsupported_words"]
    assert codes("Clause 6 says ‘liability is unlimited’.", CAP) == ["unsupported_words"]


def test_a_term_that_the_document_defines_is_no_quote():
    result, _ = run(reply('The "Liability Cap" is $50,000.', CAP), source=f'{CAP} That is the "Liability Cap".')
    assert result.complete


@pytest.mark.parametrize(("answer", "quote"), [("2024-03-03", TERM), ("2024-03-02", TERM), ("$6,000 a year", FEE)])
def test_a_worked_out_figure_is_named_so_and_costs_no_repair(answer, quote):
    result, script = run(reply(answer, quote))
    assert ([issue.code for issue in result.issues], len(script.calls)) == (["worked_out"], 1)


@pytest.mark.parametrize("quote", ["the", "of the", "The."])
def test_a_small_word_is_no_evidence(quote):
    result, _ = run(reply("Yes", quote), source="The. One of the parties pays.")
    assert ({issue.code for issue in result.issues}, result.verified("q")) == ({"no_evidence"}, False)


@pytest.mark.parametrize(
    ("faulty", "code"),
    [
        (reply(None, CAP), "no_answer"),
        (reply(" ", CAP), "no_answer"),
        (reply(None, CAP, found=False), "contradiction"),
        (reply("Yes", found=False), "contradiction"),
    ],
)
def test_a_reply_that_contradicts_itself_is_asked_again(faulty, code):
    assert [issue.code for issue in run(faulty)[0].issues] == [code]
    assert run(faulty, reply(50000, CAP))[0].verified("q")


def test_an_answer_without_citations_passes_and_is_not_verified():
    result, _ = run(reply("Nothing much"))
    assert (result.complete, result.is_doubted("q"), result.verified("q")) == (True, False, False)


class Fee(Citation):
    amount: Decimal
    confidence: float = 0.9
    risk: int = 3


class Fees(BaseModel):
    items: list[Fee]


def test_each_entry_of_any_type_is_held_against_its_own_quote():
    items = [{"amount": 50000, "quote": quote, "block_id": "b1"} for quote in (CAP, FEE)]
    result, _ = run({"items": items}, output=Fees, check=ClaimCheck(ignore=["risk"]))
    assert [fault.path for fault in result.answers["q"].check_failures] == ["items[1].amount"]
    assert [result.verified(item) for item in result.answers["q"].output.items] == [True, False]


@pytest.mark.parametrize(
    ("text", "is_sound"),
    [
        ("The cap is USD 50k.", True),
        ("There is a penalty of $9,000,000.", False),
        ("The fee is $500.", False),
        ("The cap is €50,000.", False),
        ('It is "wholly unlimited".', False),
    ],
)
def test_a_finding_is_held_against_the_answers_that_it_cites(text, is_sound):
    def respond(call):
        if call.wants == "Rows":
            return {"items": [{"text": text, "source_ids": ["cap"]}, {"text": "$500 a month", "source_ids": ["fee"]}]}
        return reply(50000, CAP) if call.question == "Cap?" else reply(500, FEE)

    session = Script(respond).session(documents=f"{CAP} {FEE}", outputs=[Reply, Rows])
    plan = session.map([Query("Cap?", Reply, "cap"), Query("Fee?", Reply, "fee")])
    result = plan.check(ClaimCheck(), repair=AskAgain()).reduce(output=Rows).run_sync()
    assert ([result.verified(row) for row in result.merged.items], result.complete) == ([is_sound, True], is_sound)


@pytest.mark.parametrize(
    ("source", "quote", "is_verified"),
    [
        ("22.1This Agreement is governed by Irish law.", "This Agreement is governed", True),
        ("It lasts 1\u00ad12 months.", "1-12 months", True),
        ("It lasts 1\u00ad12 months.", "112 months", False),
        ("It lasts 1\u00ad12 months.", "12 months", False),
    ],
)
def test_the_edges_of_words_and_numbers(source, quote, is_verified):
    assert run(reply("So", quote), source=[Block(block_id="b1", text=source)])[0].verified("q") == is_verified


def amount_spellings(amount):
    german = f"{amount:,}".replace(",", ".")
    spaced = f"{amount:,}".replace(",", "\u202f")
    return [f"€{amount:,}", f"EUR {amount}", f"{german},00 €", f"{spaced} euros", f"€{amount:,}.00"]


def date_spellings(day):
    ordinal = "th" if 3 < day.day < 21 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    return [
        day.isoformat(),
        f"{day.day} {day:%B %Y}",
        f"{day:%B} {day.day}, {day.year}",
        f"{day:%b}. {day.day}, {day.year}",
        f"the {day.day}{ordinal} day of {day:%B, %Y}",
        f"{day:%d.%m.%Y}",
    ]


@given(st.integers(1, 10**9), st.data())
def test_one_changed_digit_is_never_verified_and_every_spelling_is(amount, data):
    digits = list(str(amount))
    digits[data.draw(st.integers(0, len(digits) - 1))] = str(data.draw(st.integers(0, 9)))
    wrong = int("".join(digits))
    assume(wrong != amount)
    quote = f"The price is {data.draw(st.sampled_from(amount_spellings(amount)))} in all."
    assert codes(data.draw(st.sampled_from([amount, *amount_spellings(amount)])), quote) == []
    assert codes(data.draw(st.sampled_from([wrong, *amount_spellings(wrong)])), quote) == ["unsupported_figure"]


@given(st.dates(datetime.date(1950, 1, 1), datetime.date(2099, 12, 31)), st.data())
def test_another_day_month_or_year_is_never_verified_and_every_spelling_is(day, data):
    part, last = data.draw(st.sampled_from([("day", 28), ("month", 12), ("year", 9)]))
    value = data.draw(st.integers(1, last)) + (day.year // 10 * 10 if part == "year" else 0)
    assume(value != getattr(day, part) and (part == "day" or day.day < 29))
    quote = f"It is made on {data.draw(st.sampled_from(date_spellings(day)))} by the parties."
    assert codes(data.draw(st.sampled_from(date_spellings(day))), quote) == []
    wrong = data.draw(st.sampled_from(date_spellings(day.replace(**{part: value}))))
    assert codes(wrong, quote) == ["unsupported_figure"]


def test_an_answer_that_repeats_its_quote_on_one_line_claims_nothing_more():
    quote = "Supply Agreement\n1. The fee is due monthly.\n2. This agreement renews."
    assert codes(" ".join(quote.split()), quote) == []
