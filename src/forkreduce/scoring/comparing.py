"""Where two runs of a review differ."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..report import Overview
from ..results.items import Item
from ..results.marking import is_default_id
from .labels import Labels, read_labels
from .scores import GAPS, Reviewed, Score, opened, score_against, shown
from .truths import Cell, Truths, cells_of, from_labels
from .values import agrees, answer_value, kind_of

_NOT_ASKED = "Not in this run"


class Difference(NamedTuple):
    """One question of one document, and what each run answered."""

    document: str
    id: str
    first: str
    second: str
    expected: str = ""
    """The right answer, where a label or a mark gives it."""


@dataclass
class Comparison:
    """Two runs side by side. Each one's `Score` has its cost, also where there is nothing to score against."""

    first: Score
    second: Score
    differences: list[Difference]
    count: int
    """The answers that were compared."""


def compare(first: Reviewed, second: Reviewed, *, labels: Labels | None = None) -> Comparison:
    """List where two runs differ, and score both against the labels or, without any, against the marks of either."""
    rows = None if labels is None else read_labels(labels)
    (one, of_one), (other, of_other) = opened(first), opened(second)
    cells, other_cells = cells_of(one), cells_of(other)
    ids = _same_questions(one.questions, other.questions)
    names = _same_documents(one, other)
    twins = {cell: (names.get(cell[0], ""), ids.get(cell[1], "")) for cell in cells}
    pairs = {cell: twin for cell, twin in twins.items() if twin in other_cells}
    if rows is None:
        _share_marks(one, other, pairs, of_one, of_other)
    else:
        of_one, of_other = from_labels(one, rows), from_labels(other, rows)
    differences = []
    for cell, item in cells.items():
        answer = other_cells[pairs[cell]] if cell in pairs else None
        if answer is None or not _are_same(item, answer):
            theirs = shown(answer) if answer else _NOT_ASKED
            differences.append(Difference(*cell, shown(item), theirs, _expected(of_one, cell)))
    paired = set(pairs.values())
    unpaired = {cell: item for cell, item in other_cells.items() if cell not in paired}
    for cell, item in unpaired.items():
        differences.append(Difference(*cell, _NOT_ASKED, shown(item), _expected(of_other, cell)))
    scores = score_against(one, of_one), score_against(other, of_other)
    return Comparison(*scores, differences, len(cells) + len(unpaired))


def _same_questions(one: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    """The other run's id for each question. An id that the user chose holds, and a default one shifts."""
    same = {name: name for name in one if name in other and (one[name] == other[name] or not is_default_id(name))}
    return same | _by_text(one, other, same)


def _same_documents(one: Overview, other: Overview) -> dict[str, str]:
    """The other run's name for each document. One that was renamed or moved is known by its text."""
    other_names = {review.name for review in other.reviews}
    same = {review.name: review.name for review in one.reviews if review.name in other_names}
    return same | _by_text(_text_hashes(one), _text_hashes(other), same)


def _text_hashes(overview: Overview) -> dict[str, str]:
    return {review.name: review.text_hash for review in overview.reviews if review.documents}


def _by_text(one: dict[str, str], other: dict[str, str], taken: dict[str, str]) -> dict[str, str]:
    """Pair the names that are not taken and have the same text, in their order."""
    names = {key: name for name, key in _numbered(other, taken).items()}
    return {name: names[key] for name, key in _numbered(one, taken).items() if key in names}


def _numbered(texts: dict[str, str], taken: dict[str, str]) -> dict[str, tuple[str, int]]:
    """Each name's text, and how often it has come up."""
    seen: Counter[str] = Counter()
    numbered = {}
    for name, words in texts.items():
        if name not in taken:
            seen[words] += 1
            numbered[name] = words, seen[words]
    return numbered


def _share_marks(one: Overview, other: Overview, pairs: dict[Cell, Cell], of_one: Truths, of_other: Truths) -> None:
    """A decision about a document holds for both runs if they read the same text. The later one wins."""
    texts, other_texts = _text_hashes(one), _text_hashes(other)
    for cell, twin in pairs.items():
        known = [truth for truth in (of_one.by_cell.get(cell), of_other.by_cell.get(twin)) if truth]
        if known and texts.get(cell[0]) == other_texts.get(twin[0]):
            of_one.by_cell[cell] = of_other.by_cell[twin] = max(known, key=lambda truth: truth.time)


def _are_same(one: Item, other: Item) -> bool:
    if one.status in GAPS or other.status in GAPS:
        return one.status in GAPS and other.status in GAPS
    value, other_value, kind = answer_value(one), answer_value(other), kind_of(one)
    return agrees(value, other_value, kind) and agrees(other_value, value, kind)


def _expected(truths: Truths, cell: Cell) -> str:
    return truths.by_cell[cell].text if cell in truths.by_cell else ""
