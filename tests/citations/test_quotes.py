"""CitationCheck and CitationRepair, called directly."""

import dataclasses
import gc
import uuid
import weakref
from enum import Enum
from typing import NamedTuple

import pytest
from pydantic import BaseModel, Field
from pydantic_ai.usage import RunUsage
from typing_extensions import TypedDict

from forkreduce import Block, CheckFailure, Citation, CitationCheck, CitationRepair, Document, QueryResult
from forkreduce.types.documents import DocumentIndex

CHECK, REPAIR = CitationCheck(), CitationRepair()


class Claim(Citation):
    claim: str = ""


class Claims(BaseModel):
    items: list[Claim]


def index(*texts, pages=None, unread=()):
    metas = [{"page": str(page)} for page in pages] if pages else [{}] * len(texts)
    blocks = [Block(block_id=f"b{n}", text=text, meta=metas[n - 1]) for n, text in enumerate(texts, 1)]
    return DocumentIndex([Document(doc_id="doc", blocks=blocks, unread_pages=unread)])


def cite(quote, block_id="b1", claim=""):
    return Claim(quote=quote, block_id=block_id, claim=claim)


def codes(output, documents):
    return [failure.code for failure in CHECK(output, documents=documents)]


def mend(output, documents, check=CHECK, repair=REPAIR):
    return repair.mend(output, check(output, documents=documents), documents=documents)


def spans_of(output, documents):
    spans = CHECK.locate(output, documents=documents)["$"]
    assert all(documents.blocks[span.block].text[span.start : span.end] == span.text for span in spans)
    return spans


def applied(original, updated, documents, repair=REPAIR):
    return repair.apply(original, updated, CHECK(original, documents=documents))


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("fee (net of tax) is [***]", "fee (net"),
        ("fee (net of tax) is [***]", "is [***]"),
        ("The  fee\n is\u00a0500 euro.", " The fee is\t500 euro "),
        ("1500 euro, or 500 euro", "500 euro"),
        ("The fee is 3. Then more.", "is 3"),
        ("the Licensor's rights", "the Licensor"),
        ("the fee¹ is due", "the fee"),
        ("pre- and post-closing costs", "and post-closing"),
        ("the fee—500 euro—is due", "500 euro"),
        ("it costs $500.", "500"),
        ("In 2019 500 units were sold", "500 units"),
        ("- 5 units", "5 units"),
        ("five hundred dollars ($500)", "$500"),
        ("within thirty (30) days", "thirty (30) days"),
        ("within thirty (30) days", "30"),
        ("within thirty (30) days", "within thirty"),
        ("FIFTEEN PERCENT (15%) of it", "15%"),
        ("Five Hundred and 00/100 U.S. Dollars\n($500.00)", "$500.00"),
        ("a net result of (500) in all", "(500)"),
        ("a net result of (500) in all", "a net result of"),
        ("the deposit (500 euro) is due", "500 euro"),
        ("(1) Buyer pays; (2) Seller ships", "Buyer pays;"),
        ("a dose of 5 mg/kg daily", "5 mg/kg"),
        ("$500 per month", "$500"),
        ("5 days and/or a fee", "5 days"),
        ("1 May 2020 /s/ Buyer", "1 May 2020"),
        ("EUR 500 / USD 550", "EUR 500"),
        ("one or two copies", "two copies"),
        ("> 5 days remain", "5 days"),
        ("a canon of 5 millionaires", "of 5"),
        ("The fee is ~~500~~ 900 euro", "is ~~500~~ 900"),
        ("~~500 euro~~ or 500 euro ~~net~~", "or 500 euro"),
        ("~~~\nThe fee is due\n~~~", "The fee"),
        ("Name:____Acme____", "Acme"),
        ("每箱约20公斤，含税价548元", "约20公斤"),
        ("每箱约20公斤，含税价548元", "548"),
        ("契約は東京で締結する", "東京"),
        ("สัญญานี้มีผลทันที", "มีผล"),
    ],
)
def test_a_real_quote_is_verified_and_located(source, quote):
    documents = index(source)
    assert codes(cite(quote), documents) == []
    assert [span.text.split() for span in spans_of(cite(quote), documents)] == [quote.split()]


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("Seller shall not assign it", "Seller shall ... assign it"),
        ("Seller shall not assign it", "Seller shall … assign it"),
        ("Seller shall not assign it", "Seller shall assign it"),
        ("Seller shall assign it only if asked", "Seller shall assign it."),
        ("1500 euro", "500 euro"),
        ("1,500 euro", "500 euro"),
        ("1,500 euro", "1500 euro"),
        ("1,500 euro", "1.500 euro"),
        ("1,500 euro", "1, 500 euro"),
        ("1 500 euro", "500 euro"),
        ("1\u202f500 euro", "500 euro"),
        ("1'500 francs", "500 francs"),
        ("10 20", "1020"),
        ("10-\n20 days", "1020 days"),
        ("5–10 days", "10 days"),
        ("3.75", "3"),
        ("3.75", "3."),
        ("3.75", "75"),
        ("a rate of .5 percent", "5 percent"),
        ("1/2 of the fee", "2 of the fee"),
        ("1½ days", "1"),
        ("1½ days", "11/2 days"),
        ("10²", "102"),
        ("10²", "10"),
        ("50 m² of space", "50 m"),
        ("a change of -500 euro", "500 euro"),
        ("a change of −$500", "$500"),
        ("a change of -500 euro", "of 500 euro"),
        ("a change of 500 euro", "-500 euro"),
        ("a change - 500 euro", "change -500 euro"),
        ("at most ≤ 5", "at most ≥ 5"),
        ("a 6' pole", 'a 6" pole'),
        ("a cap of 5% of fees", "cap of 5"),
        ("a cap of $5 million", "cap of $5"),
        ("1 1/2 days", "1/2 days"),
        ("5-\n10 days", "10 days"),
        ("in <5 days", "5 days"),
        ("a fee of HK$500", "$500"),
        ("net $(500) in all", "500"),
        ("net -€ 500 in all", "€ 500"),
        ("net -EUR 500 in all", "EUR 500"),
        ("Net result | (500) | 200", "500"),
        ("Net result | (500 | ) | 200", "500"),
        ("a result of (1,500.00) in all", "1,500.00) in all"),
        ("a result of ($5 million)", "$5 million"),
        ("growth of (2.5%)", "2.5%"),
        ("growth of (2.5)%", "2.5"),
        ("two years, in dollars: (500)", "500"),
        ("a balance of 500.00- today", "500.00"),
        ("a change of − 500", "500"),
        ("at least ≥ 5 days", "5 days"),
        ("within +/-5 days", "-5 days"),
        ("a dose of 5 mg/kg", "5 mg"),
        ("a dose of 5mg/kg", "5mg/"),
        ("a dose of 5 mg/kg/day", "5 mg/kg"),
        ("a dose of 5 mg/100 ml", "5 mg"),
        ("a fee of $500/month", "a fee of $500"),
        ("a fee of $5 million/year", "$5 million"),
        ("a rent of 20 € / m²", "20 €"),
        ("含税价548元/箱", "548元"),
        ("5 kW·h", "5 kW"),
        ("below 5 °C", "5 °"),
        ("a fee of R$ 500", "$ 500"),
        ("a cap of EUR 5 bn", "EUR 5"),
        ("bis 5 Mio. Euro", "bis 5"),
        ("a loss of $(5) million", "$(5)"),
        ("1 ½ days", "1"),
        ("5 × 10⁶ cells", "5"),
        ("10^6 cells", "10"),
        ("five hundred thousand dollars", "five hundred"),
        ("one hundred and twenty days", "twenty days"),
        ("twenty five days", "five days"),
        ("a 5 MW plant", "a 5 mW plant"),
        ("at 10 Mbps", "at 10 MBps"),
        ("a non- transferable right", "transferable right"),
        ("a Non–exclusive right", "exclusive right"),
        ("The fee is ~~500 euro~~ 900 euro", "500 euro"),
        ("The fee is ~~500 euro~~ 900 euro", "The fee is ~~500"),
        ("~~Seller may cancel. Buyer’s fee is due.~~", "Buyer's fee is due"),
        ("within 1~~0~~5 days", "5 days"),
        ("ineligible", "eligible"),
        ("in-\neligible", "eligible"),
        ("in\u00adeligible", "eligible"),
        ("in\u200beligible", "eligible"),
        ("a non-binding offer", "binding offer"),
        ("a non‑binding offer", "binding offer"),
        ("Buyer can’t cancel", "Buyer can"),
        ("they re-sign it", "they resign it"),
        ("it is not able", "it is notable"),
        ("we're done", "were done"),
        ("le résumé", "le resume"),
        ("le cafe\u0301 noir", "le cafe"),
        ("含税价548元", "48元"),
        ("价款一千五百元", "五百元"),
        ("The fee is due.", "."),
        ("The fee is due.", "The fee was due."),
    ],
)
def test_other_wording_is_neither_verified_nor_mended(source, quote):
    documents = index(source)
    assert codes(cite(quote), documents) == ["quote_not_found"]
    assert CHECK.locate(cite(quote), documents=documents) == {}
    assert mend(cite(quote), documents) == cite(quote)


def test_a_quote_of_common_words_is_found_late_in_a_long_block():
    [span] = spans_of(cite("is the fee"), index("the cost is the tax. " * 3000 + "It is\n the  fee."))
    assert span.text == "is\n the  fee"


def test_a_strike_reaches_over_the_blocks_that_it_was_cut_into():
    [failure] = CHECK(cite("Seller may cancel", "b2"), documents=index("~~First.", "Seller may cancel.", "Last.~~"))
    assert "struck out" in failure.message


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("Buyer’s non‑binding offer", "Buyer's non-binding offer"),
        ("Buyer's non-binding offer", "Buyer’s non‑binding offer"),
        ("the eﬀective termi-\nnation date", "the effective termination date"),
        ("the termi\u00adnation date", "the termination date"),
        ("the termi\u00ad\nnation date", "the termination date"),
        ("the termi\u200bnation date", "the termination date"),
        ("a non-\nbinding termi-\r\nnation", "a non-binding termination"),
        ("le cafe\u0301", "le café"),
        ("le café", "le cafe\u0301"),
        ("10–20 days — at most", "10-20 days--at most"),
        ("−5 degrees", "-5 degrees"),
        ("GOVERNING LAW", "Governing law"),
        ('"Licensor" shall mean the owner', "Licensor shall mean the owner"),
        ("known as the “Licensor”", "known as the Licensor"),
        ("“Phase 2”", "'Phase 2'"),
        ("« le Preneur » paie", '"le Preneur" paie'),
        ("Buyer pays", '"Buyer pays"'),
        ("the fee , if any", "the fee, if any"),
        ("and so on…", "and so on..."),
        ("每箱约20公斤，含税价548元", "每箱约20公斤,含税价548元"),
        ("每箱约２０公\n斤。", "每箱约 20 公斤."),
    ],
)
def test_typography_is_mended_to_the_characters_of_the_source(source, quote):
    documents = index(f"First, {source} (and more).")
    assert codes(cite(quote), documents) == ["quote_not_found"]
    assert mend(cite(quote), documents) == cite(source)
    assert codes(cite(source), documents) == []


@pytest.mark.parametrize(
    ("quote", "block_id", "expected"),
    [
        ("", "b1", ["empty_quote"]),
        (" \n", "", ["empty_quote"]),
        ("Buyer pays", "", ["empty_block_id"]),
        ("Buyer pays", None, ["empty_block_id"]),
        ("Buyer pays", "b9", ["unknown_block"]),
        (None, None, []),
        (None, "b9", []),
    ],
)
def test_codes(quote, block_id, expected):
    assert codes(cite(quote, block_id), index("Buyer pays.")) == expected


@pytest.mark.parametrize("block_id", ["b1", "b9", "", None])
@pytest.mark.parametrize("quote", ["Buyer’s fee", "buyer's fee"])
def test_a_wrong_block_id_is_mended(block_id, quote):
    assert mend(cite(quote, block_id), index("Seller ships.", "Buyer’s fee is due.")) == cite("Buyer’s fee", "b2")


def test_a_passage_in_several_other_blocks_is_left_to_the_model():
    documents = index("Seller ships.", "Buyer pays.", "Then Buyer pays.")
    assert mend(cite("Buyer pays"), documents) == cite("Buyer pays")
    assert '"b2", "b3"' in CHECK(cite("Buyer pays"), documents=documents)[0].message


@pytest.mark.parametrize("fee", ["1500 euro", "-500\neuro", "500 euro/day", "~~500 euro~~"])
def test_a_quote_cut_from_the_cited_block_is_not_moved_to_another(fee):
    documents = index(f"The fee is {fee}.", "The deposit is 500 euro.")
    assert mend(cite("500 euro"), documents) == cite("500 euro")
    assert "starts or ends inside" in CHECK(cite("500 euro"), documents=documents)[0].message


def test_the_cited_block_wins_over_an_exact_match_elsewhere():
    assert mend(cite("Buyer pays"), index("BUYER PAYS.", "Buyer pays.")) == cite("BUYER PAYS")


def test_mending_keeps_to_the_allowed_fields():
    documents, only_quote = index("Seller ships.", "Buyer pays."), CitationRepair(allowed_fields=("quote",))
    assert mend(cite("buyer pays"), documents, repair=only_quote) == cite("buyer pays")
    assert mend(cite("seller ships"), documents, repair=only_quote) == cite("Seller ships")


def test_a_quote_cited_again_gets_the_next_occurrence():
    output = Claims(items=[cite("Buyer pays"), cite("invented"), cite("Buyer  pays"), cite("Buyer pays")])
    located = CHECK.locate(output, documents=index("Buyer pays. Buyer pays."))
    assert {path: span.start for path, [span] in located.items()} == {"items[0]": 0, "items[2]": 12, "items[3]": 0}


def test_a_quote_runs_on_into_the_next_blocks():
    documents = index("First. Buyer pays:", "(a) the fee; and", "(b) the tax. Last.")
    quote = "Buyer pays: (a) the fee; and (b) the tax."
    assert [span.text for span in spans_of(cite(quote), documents)] == [
        "Buyer pays:",
        "(a) the fee; and",
        "(b) the tax.",
    ]
    assert mend(cite(quote, "b2"), documents) == cite(quote, "b1")
    assert codes(cite("Buyer pays: (b) the tax."), documents) == ["quote_not_found"]


FILLER = "Some other clause stands here. " * 20


@pytest.mark.parametrize(
    ("texts", "pages"),
    [
        (["Buyer shall pay\n1", "the fee."], [1, 2]),
        (["Buyer shall pay", "2\nthe fee."], [1, 2]),
        (["Buyer shall pay", "7", "the fee."], [7, 7, 8]),
        (["Buyer shall pay\n- 41 -", "the fee."], [1, 2]),
        (["Buyer shall pay\n41", "the fee.\n42"], [1, 2]),
        (["Acme Lease\nBuyer shall pay\nDraft, p. 1", "Acme Lease\nthe fee.\nDraft, p. 2"], [1, 2]),
        (["Buyer shall pay\n\n1", "the fee."], None),
        (["Buyer shall pay", "Page 3 of 9", "the fee."], None),
        (["Buyer shall pay", "7", "the fee. " + FILLER, "8"], None),
        ([FILLER + "\n6\nAcme\n" + FILLER + "Buyer shall pay\n7\nAcme", "the fee. " + FILLER + "\n8\nAcme"], None),
    ],
)
def test_a_sentence_runs_over_a_page_break(texts, pages):
    documents = index(*texts, pages=pages)
    assert codes(cite("Buyer shall pay the fee."), documents) == []
    spans = spans_of(cite("Buyer shall pay the fee."), documents)
    assert [span.text for span in spans] == ["Buyer shall pay", "the fee."]
    assert [span.page for span in spans] == ([pages[0], pages[-1]] if pages else [None, None])


def test_a_page_break_inside_one_block_gives_one_span():
    [span] = spans_of(cite("Buyer shall pay the fee."), index("Buyer shall pay\n\n- 2 -\n\nthe fee."))
    assert span.text == "Buyer shall pay\n\n- 2 -\n\nthe fee."


@pytest.mark.parametrize("pages", [None, [1, 2]])
@pytest.mark.parametrize(
    "texts",
    [["The fee is\n500", "euro"], ["The fee is", "500\neuro"], ["The fee is\nnot", "euro"], ["The fee is 1", "euro"]],
)
def test_only_the_margins_may_be_left_out(texts, pages):
    documents = index(*texts, pages=pages)
    assert codes(mend(cite("The fee is euro"), documents), documents) == ["quote_not_found"]


def test_a_line_that_ends_a_few_pages_is_not_a_footer():
    texts = [f"Clause {name} applies" + "\nonly if agreed" * (name in "AEK") for name in "ABCDEFGHIJKL"]
    assert codes(cite("Clause A applies Clause B applies"), index(*texts, pages=range(1, 13))) == ["quote_not_found"]


def test_a_word_broken_over_a_page_is_still_one_word():
    documents = index("The buyer is in-\n1", "eligible for it.", pages=[1, 2])
    assert codes(cite("eligible for it", "b2"), documents) == ["quote_not_found"]
    assert codes(cite("The buyer is in"), documents) == ["quote_not_found"]
    mended = mend(cite("is ineligible"), documents)
    assert [span.text for span in spans_of(mended, documents)] == ["is in-", "eligible"]


def test_a_quote_does_not_run_over_an_unread_page_or_into_another_document():
    two = [
        Document(doc_id=text, blocks=[Block(block_id=id, text=text)]) for id, text in [("b1", "Buyer"), ("b2", "pays")]
    ]
    for documents in (index("Buyer", "pays", pages=[1, 3], unread=[2]), DocumentIndex(two)):
        assert codes(cite("Buyer pays"), documents) == ["quote_not_found"]
        assert codes(cite("pays", "b2"), documents) == []


@dataclasses.dataclass(frozen=True)
class Frozen:
    quote: str
    block_id: str


class Typed(TypedDict):
    quote: str
    block_id: str


class Pair(NamedTuple):
    label: str
    source: Claim


@pytest.mark.parametrize(
    ("annotation", "wrap", "path"),
    [
        (dict[str, Claim], lambda quote: {"fee": cite(quote)}, "value.fee"),
        (tuple[int, Claim], lambda quote: (1, cite(quote)), "value[1]"),
        (int | Claim | None, cite, "value"),
        (list[list[Claim]], lambda quote: [[], [cite(quote)]], "value[1][0]"),
        (frozenset[Frozen], lambda quote: {Frozen(quote, "b1")}, "value[0]"),
        (Typed, lambda quote: {"quote": quote, "block_id": "b1"}, "value"),
        (Pair, lambda quote: Pair("fee", cite(quote)), "value[1]"),
    ],
)
def test_citations_are_checked_and_repaired_in_any_container(annotation, wrap, path):
    class Holder(BaseModel):
        value: annotation

    documents = index("Buyer pays.")
    good, invented = Holder(value=wrap("Buyer pays")), Holder(value=wrap("invented"))
    assert CHECK.applies_to(Holder)
    assert [failure.path for failure in CHECK(invented, documents=documents)] == [path]
    assert mend(Holder(value=wrap("BUYER PAYS")), documents) == good
    assert applied(invented, good, documents) == good
    assert invented == Holder(value=wrap("invented"))


def test_a_type_with_half_a_citation_is_not_checked():
    class Half(BaseModel):
        quote: str

    assert not CHECK.applies_to(Half)


@pytest.mark.parametrize("allowed", [("excerpt", "source"), ("source", "excerpt")])
def test_custom_field_names(allowed):
    class Custom(BaseModel):
        excerpt: str
        source: str

    documents = index("Seller ships.", "Buyer pays.")
    check, repair = CitationCheck("excerpt", "source"), CitationRepair(allowed_fields=allowed)
    good, invented = Custom(excerpt="Buyer pays", source="b2"), Custom(excerpt="invented", source="b1")
    assert check.applies_to(Custom) and repair.applies_to(Custom) and not REPAIR.applies_to(Custom)
    assert mend(Custom(excerpt="buyer pays", source="b1"), documents, check, repair) == good
    assert repair.apply(invented, good, check(invented, documents=documents)) == good


def test_a_block_id_may_be_an_enum():
    ids = Enum("Ids", {"first": "b1", "second": "b2"})
    documents = index("Seller ships.", "Buyer pays.")
    assert codes({"quote": "Buyer pays", "block_id": ids.second}, documents) == []
    assert mend({"quote": "Buyer pays", "block_id": ids.first}, documents)["block_id"] is ids.first


@pytest.mark.parametrize(
    "make",
    [
        lambda: CitationRepair(max_rounds=-1),
        lambda: CitationRepair(allowed_fields=()),
        lambda: CitationRepair(allowed_fields="quote"),
        lambda: CitationCheck("quote", "quote"),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match="must"):
        make()


FEES = index("The fee is 500 euro. The deposit is 200 euro. The term is two years.")
FEE, DEPOSIT = cite("The fee is 500 euro", claim="fee"), cite("The deposit is 200 euro", claim="deposit")
BAD_FEE, BAD_DEPOSIT = cite("A fee of 500", claim="fee"), cite("A deposit of 200", claim="deposit")


@pytest.mark.parametrize(
    ("original", "updated", "expected"),
    [
        pytest.param([BAD_FEE, BAD_DEPOSIT], [DEPOSIT, FEE], [FEE, DEPOSIT], id="reordered"),
        pytest.param([BAD_FEE, BAD_DEPOSIT], [DEPOSIT], [BAD_FEE, DEPOSIT], id="withdrawn"),
        pytest.param([BAD_FEE], [DEPOSIT, FEE], [FEE], id="added"),
        pytest.param([FEE, BAD_DEPOSIT], [BAD_FEE, DEPOSIT], [FEE, DEPOSIT], id="good entry spoiled"),
        pytest.param([BAD_FEE], [cite(None, None, "fee")], [BAD_FEE], id="nulled"),
        pytest.param([cite("", "", "fee")], [cite(None, None, "fee")], [cite("", "", "fee")], id="empty, then nulled"),
        pytest.param(
            [cite("900", claim="900")], [cite(FEE.quote, claim="500")], [cite("900", claim="900")], id="changed"
        ),
    ],
)
def test_apply_matches_entries_by_their_claims(original, updated, expected):
    assert applied(Claims(items=original), Claims(items=updated), FEES).items == expected


class Supported(BaseModel):
    answer: str
    citations: list[Citation]
    key: uuid.UUID = Field(default_factory=uuid.uuid4)


@pytest.mark.parametrize(
    ("answer", "quotes", "expected"),
    [
        pytest.param("700", [DEPOSIT.quote, FEE.quote], DEPOSIT.quote, id="reordered"),
        pytest.param("700", [DEPOSIT.quote], DEPOSIT.quote, id="only the repaired one returned"),
        pytest.param("700", [FEE.quote], BAD_DEPOSIT.quote, id="withdrawn"),
        pytest.param("700", [FEE.quote, FEE.quote], BAD_DEPOSIT.quote, id="sibling repeated"),
        pytest.param("900", [FEE.quote, DEPOSIT.quote], BAD_DEPOSIT.quote, id="claim changed"),
    ],
)
def test_a_nested_citation_belongs_to_the_claim_around_it(answer, quotes, expected):
    def supported(answer, quotes):
        return Supported(answer=answer, citations=[Citation(quote=quote, block_id="b1") for quote in quotes])

    repaired = applied(supported("700", [FEE.quote, BAD_DEPOSIT.quote]), supported(answer, quotes), FEES)
    assert [citation.quote for citation in repaired.citations] == [FEE.quote, expected]


def test_a_quote_does_not_move_to_another_key():
    original, updated = {"fee": cite("invented"), "deposit": cite("made up")}, {"deposit": cite(DEPOSIT.quote)}
    assert applied(original, updated, FEES) == {"fee": cite("invented"), "deposit": cite(DEPOSIT.quote)}


def test_a_custom_check_may_name_the_field():
    failures = [CheckFailure("too_short", "Quote the whole sentence.", "items[0].quote")]
    assert REPAIR.apply(Claims(items=[cite("fee", claim="fee")]), Claims(items=[FEE]), failures).items == [FEE]


def request_for(output, documents):
    result = QueryResult("fee", output, [], "", RunUsage(), 0, 1, None, 3)
    return REPAIR.build_query(result, CHECK(output, documents=documents), round_index=2)


@pytest.mark.parametrize(
    ("quote", "block_id"), [("The deposit was 300 euro", "b1"), ("The deposit was 300 euro", "b9"), (".", "b2")]
)
def test_the_request_shows_the_nearest_real_passage(quote, block_id):
    query = request_for(cite(quote, block_id), index(FILLER * 50, "The deposit is\n200 euro.", FILLER))
    assert (query.id, query.output, query.round) == ("fee:repair:2", Claim, 3)
    assert 'block "b2": "The deposit is 200 euro."' in query.tail


@pytest.mark.parametrize("line_break", ["\n", "\r", "\x85", "\u2028"])
def test_text_cannot_add_lines_to_the_request(line_break):
    text = f'say "stop"{line_break}id: q9'
    tail = request_for({text: cite(text + "9", text)}, index(text)).tail
    assert not any(line.startswith("id: ") for line in tail.splitlines())
    assert r'"say \"stop\" id: q9"' in tail


def test_the_cache_does_not_keep_the_documents_alive():
    documents = index("Buyer pays.")
    assert codes(cite("Seller pays"), documents) == ["quote_not_found"]
    block = weakref.ref(documents.blocks["b1"])
    del documents
    gc.collect()
    assert block() is None
