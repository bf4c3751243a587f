"""Find the page numbers and running headers that a sentence may run across.

Skipping a line of the body would verify a quote with words missing, so each line needs evidence.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from ..types.documents import Block

_LINE = re.compile(r"\S(?:[^\n\r]*\S)?")
_NUMBER = re.compile(r"(?<!\d)\d{1,5}(?!\d)")
_PAGE_LABEL = re.compile(r"[-–—] ?\d+ ?[-–—]|page +\d+(?: *(?:of|/) *\d+)?|第 ?\d+ ?页", re.IGNORECASE)
_MARGIN_LINES = 4
_SHORTEST_PAGE = 500


class Line(NamedTuple):
    block: str
    page: int | None
    start: int
    text: str


def is_page_number(line: Line) -> bool:
    return bool(_NUMBER.fullmatch(line.text) or _PAGE_LABEL.fullmatch(line.text))


def margin_lines(blocks: Iterable[Block]) -> set[Line]:
    lines = [
        Line(block.block_id, page, line.start(), line[0])
        for block in blocks
        for page in [block.page]
        for line in _LINE.finditer(block.text)
    ]
    if any(line.page is not None for line in lines):
        return set(_at_page_edges([list(page) for _, page in groupby(lines, lambda line: line.page)]))
    labels = [line for line in lines if _PAGE_LABEL.fullmatch(line.text)]
    return _with_recurring_beside({*labels, *_counting_up(lines), *_numbering_blocks(lines)}, lines)


def _at_page_edges(pages: list[list[Line]]) -> Iterator[Line]:
    """Lines at the top or foot of a page that give its number, or recur on other pages."""
    edges = [page[:_MARGIN_LINES] + page[-_MARGIN_LINES:] for page in pages]
    pages_with = Counter(form for edge in edges for form in {form for line in edge for form in _forms(line)})

    def in_margin(line: Line) -> bool:
        if line.text == str(line.page) or _PAGE_LABEL.fullmatch(line.text):
            return True
        # A stock phrase can end a few pages by chance. A header stands on at least every other page.
        needed = 2 if is_page_number(line) or len(pages) <= 2 else max(3, len(pages) / 3)
        return any(pages_with[form] >= needed for form in _forms(line))

    for page in pages:
        yield from takewhile(in_margin, page[:_MARGIN_LINES])
        yield from takewhile(in_margin, reversed(page[-_MARGIN_LINES:]))


def _forms(line: Line) -> Iterator[tuple[str, int, str]]:
    """What stays the same from page to page: the whole line, or all but a number that keeps step with the page."""
    if len(line.text) > 300:
        return
    if not _NUMBER.fullmatch(line.text):
        yield line.text, 0, "\n"
    for number in _NUMBER.finditer(line.text):
        yield line.text[: number.start()], int(number[0]) - (line.page or 0), line.text[number.end() :]


def _counting_up(lines: list[Line]) -> Iterator[Line]:
    """In text without pages: numbers alone on a line that count up, a page's length apart."""
    previous, distance = None, 0
    for line in lines:
        if not _NUMBER.fullmatch(line.text):
            distance += len(line.text)
            continue
        if previous and int(line.text) == int(previous.text) + 1 and distance >= _SHORTEST_PAGE:
            yield from (previous, line)
        previous, distance = line, 0


def _with_recurring_beside(margins: set[Line], lines: list[Line]) -> set[Line]:
    """In text without pages: add the lines that stand next to the margins three times or more."""
    found = {index for index, line in enumerate(lines) if line in margins}
    for _ in range(_MARGIN_LINES - 1):
        beside = {near for index in found for near in (index - 1, index + 1) if 0 <= near < len(lines)}
        uses = Counter(lines[index].text for index in beside)
        found.update(index for index in beside if uses[lines[index].text] >= 3)
    return {lines[index] for index in found}


def _numbering_blocks(lines: list[Line]) -> Iterator[Line]:
    """In a list of pages: a first or last line that gives the number in the block's id, such as 3 in `b3`."""
    for block_id, group in groupby(lines, lambda line: line.block):
        first, *rest = group
        if rest:
            yield from (line for line in (first, rest[-1]) if line.text in _NUMBER.findall(block_id)[-1:])
