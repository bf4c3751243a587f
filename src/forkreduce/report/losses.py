"""Whether new outputs lack something that the earlier ones have.

The tables are compared, because they can be read without the output types, whichever release wrote them.
"""

from __future__ import annotations

import csv
from contextlib import closing
from pathlib import Path

from openpyxl import load_workbook

from ..results.items import Status

_SUBSTANCE = ("status", "answer", "detail", "quotes")


def would_lose(earlier: Path, new: Path) -> bool:
    """Whether the folder `earlier` has an answer or a document's summary that the folder `new` lacks."""
    try:
        return not (_answers(earlier) <= _answers(new) and _summarised(earlier) <= _summarised(new))
    except FileNotFoundError:  # A table was moved away, so nothing says what the page beside it holds.
        return True


def _answers(folder: Path) -> set[tuple[str, ...]]:
    """Which questions have an answer, and what the sound answers say. A new question can shift every id."""
    answers: set[tuple[str, ...]] = set()
    with (folder / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            if row["status"] in (Status.FAILED, Status.NOT_REVIEWED):
                continue
            cell = (row["document"], row["question"])
            answers.add(cell)
            if row["status"] != Status.UNVERIFIED:
                answers.add((*cell, *(row[column] for column in _SUBSTANCE)))
    return answers


def _summarised(folder: Path) -> set[object]:
    """The documents that have a summary. Its wording changes with every new question, which is no loss."""
    with closing(load_workbook(folder / "answers.xlsx", read_only=True)) as book:
        if "Summary" not in book.sheetnames:
            return set()
        return {row[0] for row in book["Summary"].iter_rows(min_row=2, max_col=1, values_only=True)}
