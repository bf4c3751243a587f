"""Holding what an answer states against what it quotes, and what a finding states against its sources."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from itertools import islice

from pydantic import BaseModel

from ..types.checks import FIGURES_CHECKED, WORKED_OUT, CheckContext, CheckFailure
from ..types.citations import USUAL_FIELDS, Cited, citations_in
from ..types.documents import DocumentIndex
from ..types.errors import require_argument
from ..types.walk import Steps, entries, fields_of, path_of, walk
from .arithmetic import worked_out
from .boundaries import is_unspaced
from .check import weak_quote
from .dates import Date
from .figures import Figure, Number, figures_claimed, figures_given, is_reference, is_stated
from .sources import Sources

_NOT_CLAIMS = re.compile(
    r"(?:^|_)(?:ids?|round|pages?|confidence|score|probability|priority|severity|rank|rating|index|clause_number|section)$"
)
_IN_QUOTATION_MARKS = re.compile(
    r'(?<![\w"])"([^"]+)"|[“„«]([^“”„«»]+)[”“»]|(?<![\w‘\'])[‘\']((?:[^‘’\']|(?<=\w)[’\'](?=\w))+)[’\'](?!\w)'
)
_NEGATIONS = "not|no|never|neither|nor|unless|except"
_OMISSION = re.compile(rf"\.\s?\.\s?\.|…|\[(?!(?:{_NEGATIONS})\])[^\]]{{0,80}}\]")
_GAP = rf"(?:(?!(?:{_NEGATIONS}) )\S+ ){{0,200}}?"
_CLAUSE_NUMBER = re.compile(r"\d\d?\.\d\d?")
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class ClaimCheck:
    """Checks that every number, amount, percentage, date and quoted phrase in an answer stands in its quotes.

    It is local and free, and compares figures by value: `50000`, `USD 50k` and `fifty thousand dollars` are the same.
    In a merge, each finding is held against the answers that it cites. Clause numbers and figures that come from the
    question are no claims. Put it after `CitationCheck`, which shows that the quotes are real.
    """

    ignore: Collection[str] = ()
    """Fields that hold no claim about the documents, beside ids, pages and scores such as `confidence`."""

    def __post_init__(self) -> None:
        require_argument(not isinstance(self.ignore, str), 'ignore must be a list of field names, such as ["risk"].')

    def applies_to(self, output: type) -> bool:
        """It also runs on merges. An output with neither citations nor sources gives it nothing to check."""
        return True

    def __call__(
        self, output: object, *, documents: DocumentIndex, context: CheckContext | None = None
    ) -> list[CheckFailure]:
        kinds = context.citation_fields if context else (USUAL_FIELDS,)
        sources = context.sources if context else {}
        citations = list(citations_in(output, kinds))
        kind: type = context.query.output if context and isinstance(output, dict) else type(output)
        if not (citations or sources or any(fields.declared_by(kind) for fields in kinds)):
            return []
        if context:
            context.note(FIGURES_CHECKED, "Its figures, dates and quoted words were held against its quotes.")
        question = ""
        if context and not sources:
            # A figure in a checklist's guidance is the reviewer's own, and no evidence for an answer.
            question = context.query.tail.removesuffix(str(context.query.meta.get("guidance", "")))
        evidence = _Evidence.by_entry(output, citations, sources, question, self._values, documents)
        faults = [*_inconsistencies(output, citations), *filter(None, map(weak_quote, citations))]
        for steps, value in self._values(output):
            if steps[-1] not in (name for fields in kinds for name in (fields.quote, fields.block)):
                around = next(steps[:depth] for depth in range(len(steps), -1, -1) if steps[:depth] in evidence)
                faults += evidence[around].faults_of(value, path_of(steps), documents)
        known = context.faults if context else ()
        return [fault for fault in dict.fromkeys(faults) if fault not in known]

    def _values(self, output: object) -> Iterator[tuple[Steps, Claim]]:
        """The texts, numbers and dates in an output. Labels and bookkeeping are left out."""
        for steps, value in walk(output):
            if not steps or not isinstance(value, Claim) or isinstance(value, bool | Enum):
                continue
            name = next((step for step in reversed(steps) if isinstance(step, str)), "")
            if not _NOT_CLAIMS.search(name) and not any(step in self.ignore for step in steps):
                yield steps, value


def _could_cite(output: object, citations: Sequence[Cited]) -> Iterator[Steps]:
    """The entries that have room for a citation. A dict has no type, so it is compared with those that do cite."""
    routes = {_route(each.steps[:depth]) for each in citations for depth in range(len(each.steps) + 1)}
    holders = {route[-1] for each in citations if (route := _route(each.steps))}
    for steps, node in walk(output):
        if isinstance(node, BaseModel) and citations and citations[0].fields.declared_by(type(node)):
            yield steps
        is_schema_entry = isinstance(output, dict) and isinstance(node, dict)
        if is_schema_entry and (_route(steps) in routes or not holders.isdisjoint(node)):
            yield steps


def _route(steps: Steps) -> Steps:
    return tuple(step for step in steps if isinstance(step, str))


Claim = str | int | float | Decimal | datetime.date


@dataclass
class _Evidence:
    """What one entry of an output may draw on."""

    is_merge: bool
    question: str
    around: Callable[[], Iterator[Figure]]
    """The figures in the quotes and just after them, where a unit may stand that a quote has left out."""
    values: list[Claim] = field(default_factory=list)

    @classmethod
    def by_entry(
        cls,
        output: object,
        citations: Sequence[Cited],
        sources: Mapping[str, tuple[str, object]],
        question: str,
        values_in: Callable[[object], Iterable[tuple[Steps, Claim]]],
        documents: DocumentIndex,
    ) -> dict[Steps, _Evidence]:
        """For the output and each entry in it that cites: all the quotes and sources at that place or below it."""
        cited: list[tuple[Steps, list[Claim]]] = [(each.steps, [each.quote or ""]) for each in citations]
        for steps, entry in entries(output, "source_ids") if sources else ():
            behind = [sources[name] for name in fields_of(entry)["source_ids"] or () if name in sources]
            # The choices that were not taken are no evidence.
            behind = [(asked.partition("\nChoices: ")[0], value) for asked, value in behind]
            cited.append((steps, [value for _, value in values_in(behind)]))
        # An entry whose list of citations is empty must not borrow those of its neighbours.
        cited += [(steps, []) for steps in _could_cite(output, citations) if steps]
        around = partial(_figures_around, citations, documents)
        evidence = {(): cls(bool(sources), question, around)}
        for steps, values in cited:
            for depth in range(len(steps) + 1):
                evidence.setdefault(steps[:depth], cls(bool(sources), question, around)).values.extend(values)
        return evidence

    @cached_property
    def _figures(self) -> list[Figure]:
        return [figure for value in self.values for figure in _figures_of(value, figures_given)]

    @cached_property
    def _words(self) -> list[str]:
        return [_words_of(value) for value in (*self.values, self.question) if isinstance(value, str)]

    def faults_of(self, value: Claim, path: str, documents: DocumentIndex) -> Iterator[CheckFailure]:
        # Text that only repeats a quote has nothing of its own to check.
        if isinstance(value, str) and any(value.split() == str(quote).split() for quote in self.values):
            return
        if isinstance(value, str):
            value = _without_file_names(value, documents)
        where = "the answers that it cites" if self.is_merge else "its quotes"
        for figure in _figures_of(value, figures_claimed):
            # An answer may repeat the question's figure. One that is nothing but that figure asserts it.
            is_all = not isinstance(value, str) or figure.text == value.strip(" .")
            asked = () if is_all else figures_given(self.question)
            if is_stated(figure, asked) or is_stated(figure, self._figures, self.around()):
                continue
            # A clause that the quote names may be named again without the word "clause".
            if not is_all and _CLAUSE_NUMBER.fullmatch(figure.text) and self._has_phrase(figure.text):
                continue
            is_contradicted = is_stated(figure, self._figures)
            if not (self.is_merge or is_contradicted) and is_stated(figure, worked_out(self._figures)):
                yield CheckFailure(
                    WORKED_OUT, f"{figure.text} is worked out from its quotes, and not stated in them.", path
                )
            else:
                yield CheckFailure("unsupported_figure", f"It states {figure.text}, which is not in {where}.", path)
        for match in _IN_QUOTATION_MARKS.finditer(value) if isinstance(value, str) else ():
            phrase = next(filter(None, match.groups()))
            if not (self._has_phrase(phrase) or is_reference(phrase) or _is_defined_term(phrase, documents)):
                yield CheckFailure("unsupported_words", f"It quotes “{phrase:.200}”, which is not in {where}.", path)

    def _has_phrase(self, phrase: str) -> bool:
        """A gap in it may stand for any words but a negation."""
        pieces = [_words_of(piece).lstrip() for piece in _OMISSION.split(phrase) if _WORD.search(piece)]
        pattern = re.compile(" " + _GAP.join(map(re.escape, pieces)))
        return any(map(pattern.search, self._words))


def _without_file_names(text: str, documents: DocumentIndex) -> str:
    """A family's answers say which file changed a term, and the digits in its name are no claim."""
    names = set()
    for document in documents.documents:
        if document.family:
            file = document.doc_id.rpartition("/")[2]
            names |= {document.doc_id, file, file.rpartition(".")[0]}
    for name in sorted(names, key=len, reverse=True):
        # Without its suffix, "2026.pdf" or "30 days.pdf" could be the very figure that is claimed.
        has_unit = any(isinstance(figure, Number) and figure.unit for figure in figures_claimed(name))
        is_figure = has_unit or not re.search(r"[^\W\d]", name)
        if is_figure or not re.search(r"\d|\.", name):
            continue
        text = re.sub(rf"(?i)(?<!\w){re.escape(name)}(?!\w|[.,]\d)", "…", text)
    return text


def _figures_around(citations: Sequence[Cited], documents: DocumentIndex) -> Iterator[Figure]:
    for cited in citations:
        for passage in islice(Sources.of(documents).find(cited.quote or "", cited.block_id or ""), 1):
            last = passage.spans[-1]
            yield from figures_given(documents.blocks[last.block].text[last.start : last.end + 40])


def _figures_of(value: Claim, in_text: Callable[[str], Sequence[Figure]]) -> Sequence[Figure]:
    if isinstance(value, str):
        return in_text(value)
    if isinstance(value, datetime.date):
        return [Date.of(value)]
    number = Decimal(str(value))
    return (
        [Number(str(value).removesuffix(".0"), abs(number))]
        if number.is_finite()
        else [Number(str(value), Decimal(-1))]
    )


def _words_of(text: str) -> str:
    """The words with a space around each, so that one text holds another only at whole words."""
    plain = unicodedata.normalize("NFKC", text).replace("\u00ad", "").casefold()
    spaced = (
        "".join(f" {letter} " if is_unspaced(letter) else letter for letter in plain) if not plain.isascii() else plain
    )
    return f" {' '.join(_WORD.findall(spaced))} "


def _is_defined_term(phrase: str, documents: DocumentIndex) -> bool:
    """Such as "Effective Date", which the documents put in quotation marks themselves."""
    term = phrase.strip(" .,;")
    if len(term.split()) > 5 or not (term.istitle() or term.isupper()):
        return False
    return any(f"{mark}{term}" in documents.rendered for mark in '"“')


def _inconsistencies(output: object, citations: Sequence[Cited]) -> Iterator[CheckFailure]:
    """Where an entry has a `found` field, the rest of it must agree."""
    for steps, entry in entries(output, "found"):
        fields, path = fields_of(entry), path_of(steps)
        has_answer = fields.get("answer") is not None and str(fields["answer"]).strip() != ""
        if fields["found"] is True and "answer" in fields and not has_answer:
            yield CheckFailure("no_answer", "The reply says that something was found, and gives no answer.", path)
        if fields["found"] is not False:
            continue
        if has_answer and fields["answer"] not in (False, []):
            yield CheckFailure(
                "contradiction", "The reply gives an answer, and also says that nothing was found.", path
            )
        elif any(cited.has_quote and cited.steps[: len(steps)] == steps for cited in citations):
            yield CheckFailure(
                "contradiction", "The reply quotes a passage, and also says that nothing was found.", path
            )
