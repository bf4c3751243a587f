"""The workbook's first sheet, which has a row for each document and a column for each question."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..results.amounts import is_number
from ..results.items import Item, Status
from .overview import Overview

Look = Literal["plain", "number", "attention", "reviewer", "absent", "link", "heading"]

_LONGEST_TEXT = 500
_DOCUMENT_WIDTH = 36
_LEAST_WIDTH, _MOST_WIDTH = 20, 48
_HEADING_LINES = 4
_BARE_NUMBER = re.compile(r"-?(?:\d,?){1,15}(?:\.\d+)?")
"""Excel keeps 15 digits."""


class Styled(NamedTuple):
    """A cell's value, with how it looks and where it leads."""

    value: object
    look: Look = "plain"
    link: str = ""


def grid_rows(overview: Overview) -> Iterator[list[Styled]]:
    for review in overview.reviews:
        yield [Styled(review.name), *(_cell(item) for _, item in overview.cells(review))]


def grid_columns(overview: Overview, rows: list[list[Styled]]) -> list[tuple[str, int]]:
    """Each column's heading, and a width that suits the heading and the answers."""
    columns = [("Document", _DOCUMENT_WIDTH)]
    for number, question in enumerate(overview.questions.values(), 1):
        heading = _cut(question)
        longest = max((len(str(row[number].value)) for row in rows), default=0)
        wanted = max(longest + 2, len(heading) // _HEADING_LINES, _LEAST_WIDTH)
        columns.append((heading, min(wanted, _MOST_WIDTH)))
    return columns


def _cell(item: Item | None) -> Styled:
    """What a colour says is also said in words, for a print in black and for whoever cannot tell colours apart."""
    if item is None:
        return Styled("")
    if item.mark and item.mark.corrects:
        return Styled(f"{_cut(item.mark.answer_text)}\n(corrected by {item.mark.name})", "reviewer")
    gist = _cut(item.gist)
    if item.needs_attention:
        cause = item.status if item.status.needs_attention and not item.mark else item.attention.removesuffix(".")
        return Styled(f"{gist}\n({cause})" if gist else str(cause), "attention")
    if item.status.needs_attention and item.mark:
        return Styled(f"{gist or item.status}\n(accepted by {item.mark.name})")
    if item.status in (Status.NOT_FOUND, Status.NOT_APPLICABLE):
        return Styled(str(item.status), "absent")
    if item.status is Status.UNQUOTED:
        return Styled(f"{gist}\n({item.status})")
    return _real(item, gist)


def _real(item: Item, gist: str) -> Styled:
    """A date, and a number with no unit, can be sorted and added up."""
    value = item.value
    if is_number(value) and _BARE_NUMBER.fullmatch(gist):
        return Styled(value, "number" if "," in gist and "." not in gist else "plain")
    return Styled(value if type(value) is datetime.date and value.year > 1900 else gist)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
