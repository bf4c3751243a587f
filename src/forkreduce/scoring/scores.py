"""How many of a review's answers are right."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..checklist.questions import OUTPUTS
from ..report import OutputFolder, Overview
from ..results.corpus import CorpusResult
from ..results.items import Item, Status
from ..results.run import RunResult
from ..results.saving import load_any
from ..types.errors import ForkReduceError
from .labels import Labels, read_labels
from .texts import covers, items_said
from .truths import Apart, Truth, Truths, cells_of, from_labels, from_marks
from .values import agrees, answer_value, kind_of

Reviewed = str | os.PathLike[str] | RunResult | CorpusResult | Overview

GAPS = (Status.FAILED, Status.NOT_REVIEWED)


@dataclass
class Tally:
    """The counts for one question, or for all."""

    count: int = 0
    """The answers that were scored."""
    right: int = 0
    false_not_found: int = 0
    """The model found nothing, and the document has an answer."""
    wrong_verified: int = 0
    """Wrong answers that were shown with a verified quote."""
    items: int = 0
    """The labelled passages, and the labelled items of lists."""
    items_found: int = 0

    @property
    def accuracy(self) -> float | None:
        """The share that is right, or None if nothing was scored."""
        return self.right / self.count if self.count else None


class Wrong(NamedTuple):
    """An answer that is not the right one."""

    document: str
    id: str
    answer: str
    expected: str
    status: str


@dataclass
class Score:
    """A review's answers against what a person says is right."""

    model_name: str
    cost: float | None
    """Dollars paid for the review over all its runs, or None if a price is unknown."""
    total: Tally = field(default_factory=Tally)
    questions: dict[str, Tally] = field(default_factory=dict)
    """By id, in the checklist's order."""
    wrong: list[Wrong] = field(default_factory=list)
    apart: list[Apart] = field(default_factory=list)
    """The marks and labels that were not scored, each with the reason."""
    unlabelled: int = 0
    """The answers of which nothing says whether they are right."""


def score(review: Reviewed, *, labels: Labels | None = None) -> Score:
    """Measure the model's answers against the reviewer's marks or, if they are given, against labels.

    Args:
        review: An output folder, a result, or an overview with its marks.
        labels: A CSV, XLSX or JSON file, or dicts, with `document`, `id` and `answer`.
    """
    rows = None if labels is None else read_labels(labels)
    overview, truths = opened(review)
    if rows is not None:
        truths = from_labels(overview, rows)
    if not (truths.by_cell or truths.apart):
        raise ForkReduceError(
            "The review has no marks to score against. Mark answers, or give labels.", code="bad_labels"
        )
    return score_against(overview, truths)


def opened(review: Reviewed) -> tuple[Overview, Truths]:
    """The review, and what its marks say."""
    if not isinstance(review, str | os.PathLike):
        overview = review if isinstance(review, Overview) else Overview.of(review)
        return overview, from_marks(overview, [])
    path = Path(review).expanduser()
    if path.is_dir():
        path /= "run.json"
    marks = OutputFolder(path.parent).marks()
    overview = Overview.of(load_any(path, OUTPUTS), marks=marks)
    return overview, from_marks(overview, marks)


def score_against(overview: Overview, truths: Truths) -> Score:
    result = Score(overview.model_name, overview.whole_cost, apart=list(truths.apart))
    result.questions = {name: Tally() for name in overview.questions}
    for cell, item in cells_of(overview).items():
        truth = truths.by_cell.get(cell)
        if item.status in GAPS:
            result.apart.append(Apart(str(item.status), *cell))
        elif truth is None:
            result.unlabelled += 1
        else:
            is_right, found = _judged(item, truth)
            for tally in (result.total, result.questions[item.id]):
                _count(tally, item, truth, is_right, found)
            if not is_right:
                result.wrong.append(Wrong(*cell, shown(item), truth.text, str(item.status)))
    return result


def shown(item: Item) -> str:
    """The answer in words, or why there is none."""
    value = answer_value(item)
    if isinstance(value, tuple):
        return "; ".join(value)
    return str(item.status) if item.found_nothing else item.gist or str(item.status)


def _judged(item: Item, truth: Truth) -> tuple[bool, int]:
    """Whether it is right, and how many of the labelled items or passages it has."""
    value = answer_value(item)
    wanted = truth.value if isinstance(truth.value, tuple) else ()
    if truth.are_passages:
        quotes = [quote.text for each in (item, *item.entries) for quote in each.verified_quotes]
        found = sum(any(covers(quote, passage) for quote in quotes) for passage in wanted)
        return (found > 0 if wanted else value is None and not quotes), found
    found = items_said(value, wanted) if isinstance(value, tuple) else 0
    is_rejected = truth.rejected is not None and value == truth.rejected
    return agrees(value, truth.value, kind_of(item)) and not is_rejected, found


def _count(tally: Tally, item: Item, truth: Truth, is_right: bool, found: int) -> None:
    tally.count += 1
    if isinstance(truth.value, tuple):
        tally.items += len(truth.value)
        tally.items_found += found
    if is_right:
        tally.right += 1
    elif item.found_nothing and truth.value is not None:
        tally.false_not_found += 1
    elif item.status in (Status.VERIFIED, Status.WORKED_OUT):
        tally.wrong_verified += 1
