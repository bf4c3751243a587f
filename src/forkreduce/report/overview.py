"""A run or a corpus in the one shape that the page and the tables read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..core.corpus_results import CorpusResult, DocumentResult, as_one_run, qualified, runs_of
from ..core.errors import ForkReduceError
from ..core.results import RunResult
from ..core.usage import UsageSummary
from .causes import cause_of
from .items import Item, Status
from .reviews import Notice, Review, merge_review, review_of
from .spending import cost_without_cache


@dataclass
class Overview:
    reviews: list[Review]
    merge: Review
    """The summary across documents. It is empty if none was asked for."""
    is_corpus: bool
    model_name: str
    usage: UsageSummary
    cost_without_cache: float | None

    @classmethod
    def of(cls, result: RunResult[Any, Any] | CorpusResult[Any, Any, Any]) -> Overview:
        if isinstance(result, RunResult):
            reviews, merge, runs = [review_of(result)], None, [result]
        elif isinstance(result, CorpusResult):
            reviews = list(map(_review, result.documents.values()))
            merge = merge_review(as_one_run(result)) if result.merge else None
            runs = runs_of(result.documents.values(), result.merge)
        else:
            raise ForkReduceError(f"A report needs a RunResult or a CorpusResult, not {type(result).__name__}.")
        is_corpus = len(reviews) != 1 or merge is not None
        return cls(
            reviews, merge or Review("", []), is_corpus, result.model_name, result.usage, cost_without_cache(runs)
        )

    @property
    def is_stand_in(self) -> bool:
        return self.model_name.endswith("not-an-llm")

    @property
    def is_complete(self) -> bool:
        return not (self.merge.notices or self.flagged)

    @cached_property
    def flagged(self) -> list[tuple[int, Review]]:
        """The documents that need attention, with their numbers. Those with no answers come first, then failures."""
        flagged = [(number, review) for number, review in enumerate(self.reviews, 1) if review.notices]
        return sorted(flagged, key=lambda pair: (bool(pair[1].answers), not pair[1].has_failure))

    @cached_property
    def questions(self) -> dict[str, str]:
        return {item.id: item.title for review in self.reviews for item in review.answers}

    @cached_property
    def answers(self) -> list[Item]:
        return [item for review in self.reviews for item in review.answers or self.unanswered(review)]

    @cached_property
    def anchors(self) -> dict[str, str]:
        """Where on the page each answer is, by the id that the summary across documents cites."""
        return {
            qualified(review.name, item.id): f"d{number}-a{place}"
            for number, review in enumerate(self.reviews, 1)
            for place, item in enumerate(review.answers, 1)
        }

    def unanswered(self, review: Review) -> list[Item]:
        """A document that never ran has a gap for every question that the others were asked."""
        causes = " ".join(notice.text for notice in review.notices)
        questions = (self.questions or {"": ""}) if causes else {}
        return [Item(name, question, Status.NOT_REVIEWED, note=causes) for name, question in questions.items()]

    def cells(self, review: Review) -> Iterator[tuple[int, Item | None]]:
        """A row of the grid: each answer's place in its document's page, or 0, and the answer."""
        placed = {item.id: (0, item) for item in ([] if review.answers else self.unanswered(review))}
        placed |= {item.id: (place, item) for place, item in enumerate(review.answers, 1)}
        return (placed.get(name, (0, None)) for name in self.questions)


def _review(document: DocumentResult[Any, Any]) -> Review:
    review = review_of(document.result, document.name) if document.result else Review(document.name, [])
    if document.failure and (cause := cause_of(document.failure)).text not in (each.text for each in review.notices):
        title = "Ended early" if document.result else "Not reviewed"
        review.notices.insert(0, Notice(title, cause.text, is_failure=True, technical=cause.detail))
    return review
