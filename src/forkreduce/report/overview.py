"""A run or a corpus in the one shape that the page and the tables read."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from .. import __version__
from ..results.corpus import CorpusResult, qualified
from ..results.items import Item
from ..results.marking import attach, note_outdated
from ..results.marks import Mark
from ..results.reviews import Review, document_review, merge_review, questions_of, review_of
from ..results.run import RunResult
from ..results.values import adapter
from ..types.documents import Document
from ..types.errors import require_argument
from ..types.estimate import cost_text
from ..types.text import counted, some_of
from ..types.usage import UsageSummary
from .labels import link
from .spending import cost_without_cache, whole_cost


@dataclass
class Overview:
    """A result as its reader meets it. The page, the tables and the command's closing lines are all made from this."""

    result: RunResult | CorpusResult
    reviews: list[Review]
    merge: Review
    """The summary across documents. It is empty if none was asked for."""
    is_corpus: bool

    @classmethod
    def of(cls, result: RunResult | CorpusResult, *, marks: Iterable[Mark] = ()) -> Overview:
        """The overview of a run or of a corpus, with a reviewer's marks on its answers."""
        return cls._unmarked(result).with_more_marks(marks)

    def with_marks(self, marks: Iterable[Mark]) -> Overview:
        """The overview with these marks and no others. Use it in place of this one, whose reviews it takes over."""
        for item in self.answers:
            item.history = []
        return self.with_more_marks(marks)

    def with_more_marks(self, marks: Iterable[Mark]) -> Overview:
        """As `with_marks`, but these follow the marks that it has."""
        attach(marks, self.reviews)
        for review in self.reviews:
            note_outdated(review.findings, {item.id: item for item in review.answers})
        if self.merge.findings:
            cited = {qualified(review.name, item.id): item for review in self.reviews for item in review.answers}
            note_outdated(self.merge.findings, cited)
        return replace(self)  # Nothing that was worked out from the earlier marks is kept.

    @classmethod
    def _unmarked(cls, result: RunResult | CorpusResult) -> Overview:
        is_result = isinstance(result, RunResult | CorpusResult)
        require_argument(is_result, f"A report needs a RunResult or a CorpusResult, not {type(result).__name__}.")
        if isinstance(result, RunResult):
            return cls(result, [review_of(result)], Review("", []), is_corpus=False)
        reviews = list(map(document_review, result.documents.values()))
        if result.merge:
            return cls(result, reviews, merge_review(result.as_one_run), is_corpus=True)
        return cls(result, reviews, Review("", []), is_corpus=len(reviews) != 1)

    @property
    def problems(self) -> list[str]:
        """One line for each group of issues, with its document's name."""
        return [
            f"{review.name}: {notice.title}. {notice.technical or notice.text}"
            for review in (*(review for _, review in self.flagged), self.merge)
            for notice in review.notices
        ]

    @property
    def verdict(self) -> str:
        """One line: whether the review is complete, and how many answers have each status."""
        statuses = Counter(item.status.after_count for item in self.answers)
        tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        return f"{'Complete' if self.is_complete else 'Incomplete'}. {counted(len(self.reviews), 'document')}: {tally}."

    @property
    def bill(self) -> str:
        """One line: the requests, the model and the cost."""
        usage = self.usage
        requests = counted(usage.requests, "request")
        line = f"{requests} to {self.model_name}, {usage.replayed:,} replayed, {cost_text(usage.cost)}."
        if usage.replayed and self.whole_cost:
            line += f" Over all its runs, the review cost {cost_text(self.whole_cost)}."
        return " ".join([line, *usage.doubts])

    @property
    def passed_over(self) -> str:
        """One line on the files that were not taken for documents, if there are any."""
        names = self.passed_over_names
        return f"Passed over as hidden, as data or as part of an output folder: {some_of(names)}." if names else ""

    @property
    def passed_over_names(self) -> list[str]:
        return self.result.passed_over if isinstance(self.result, CorpusResult) else []

    @property
    def amendments(self) -> list[str]:
        """The documents that look like amendments, and were reviewed apart from their contracts."""
        return [review.name for review in self.reviews if review.is_amendment]

    @property
    def model_name(self) -> str:
        return self.result.model_name

    @property
    def usage(self) -> UsageSummary:
        return self.result.usage

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that the page and the tables show, apart from the bill."""
        content = hashlib.sha256(repr([__version__, self.model_name, self.passed_over_names]).encode())
        for review in (self.merge, *self.reviews):
            notices = [(notice.title, notice.text, notice.technical) for notice in review.notices]
            findings = [(item.title, item.status, item.note, item.parts) for item in review.findings]
            sources = [[source.id for source in item.sources] for item in review.findings]
            content.update(
                ascii([review.name, review.is_amendment, notices, review.answers, findings, sources]).encode()
            )
            content.update(ascii([review.originals, [item.history for item in review.answers]]).encode())
            content.update(adapter(list[Document]).dump_json(list(review.documents)))
        return content.hexdigest()

    @cached_property
    def cost_without_cache(self) -> float | None:
        return cost_without_cache(self._runs)

    @cached_property
    def whole_cost(self) -> float | None:
        """Dollars paid for the review over all its runs, so also for replayed answers. None if a price is unknown."""
        return whole_cost(self._runs)

    @property
    def _runs(self) -> list[RunResult]:
        return [self.result] if isinstance(self.result, RunResult) else self.result.runs

    @property
    def is_stand_in(self) -> bool:
        return self.model_name.endswith("not-an-llm")

    @cached_property
    def is_complete(self) -> bool:
        return self.result.complete

    @cached_property
    def flagged(self) -> list[tuple[int, Review]]:
        """The documents that need attention, with their numbers. Those with no answers come first, then failures."""
        flagged = [(number, review) for number, review in enumerate(self.reviews, 1) if review.notices]
        return sorted(flagged, key=lambda pair: (bool(pair[1].answers), not pair[1].has_failure))

    @cached_property
    def questions(self) -> dict[str, str]:
        return questions_of(self.reviews)

    @cached_property
    def answers(self) -> list[Item]:
        return [item for review in self.reviews for item in self.answers_of(review)]

    def answers_of(self, review: Review) -> list[Item]:
        """A document's answers, or its gaps if it never ran."""
        return review.answers or review.unanswered(self.questions)

    @cached_property
    def cited(self) -> dict[str, tuple[Review, Item]]:
        """Each answer with its document, by the id that the summary across documents cites."""
        return {qualified(review.name, item.id): (review, item) for review in self.reviews for item in review.answers}

    @cached_property
    def anchors(self) -> dict[str, str]:
        """Where on the page each of those answers is."""
        return {name: link(review.name, item.id).removeprefix("#") for name, (review, item) in self.cited.items()}

    def cells(self, review: Review) -> Iterator[tuple[str, Item | None]]:
        """A row of the grid: each question's id, and its answer if the document was asked."""
        answers = {item.id: item for item in self.answers_of(review)}
        return ((name, answers.get(name)) for name in self.questions)
