"""Find the page numbers and running headers that a sentence may run across.

Skipping a line of the body would verify a quote with words missing, so each line needs evidence.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile

from ..core.documents import Block, Span

_LINE = re.compile(r"\S(?:[^\n\r]*\S)?")
_NUMBER = re.compile(r"(?<!\d)\d{1,5}(?!\d)")
_PAGE_LABEL = re.compile(r"[-–—] ?\d+ ?[-–—]|page +\d+(?: *(?:of|/) *\d+)?|第 ?\d+ ?页", re.IGNORECASE)
_MARGIN_LINES = 4
_SHORTEST_PAGE = 500


def is_page_number(line: Span) -> bool:
    return bool(_NUMBER.fullmatch(line.text) or _PAGE_LABEL.fullmatch(line.text))


def margin_lines(document: str, blocks: Sequence[Block]) -> set[Span]:
    lines = [
        Span(document, page, block.block_id, *line.span(), line[0])
        for block in blocks
        for page in [block.page]
        for line in _LINE.finditer(block.text)
    ]
    if any(line.page is not None for line in lines):
        return set(_at_page_edges([list(page) for _, page in groupby(lines, lambda line: line.page)]))
    labels = [line for line in lines if _PAGE_LABEL.fullmatch(line.text)]
    margins = {*labels, *_counting_up(lines), *_numbering_blocks(lines)}
    for _ in range(_MARGIN_LINES - 1 if margins else 0):
        margins.update(_recurring_beside(margins, lines))
    return margins


def _at_page_edges(pages: list[list[Span]]) -> Iterator[Span]:
    """Lines at the top or foot of a page that give its number, or recur on other pages."""
    edges = [page[:_MARGIN_LINES] + page[-_MARGIN_LINES:] for page in pages]
    pages_with = Counter(form for edge in edges for form in {form for line in edge for form in _forms(line)})

    def in_margin(line: Span) -> bool:
        if line.text == str(line.page) or _PAGE_LABEL.fullmatch(line.text):
            return True
        # A stock phrase can end a few pages by chance. A header stands on at least every other page.
        needed = 2 if is_page_number(line) or len(pages) <= 2 else max(3, len(pages) / 3)
        return any(pages_with[form] >= needed for form in _forms(line))

    for page in pages:
        yield from takewhile(in_margin, page[:_MARGIN_LINES])
        yield from takewhile(in_margin, reversed(page[-_MARGIN_LINES:]))


def _forms(line: Span) -> Iterator[tuple[str, int, str]]:
    """What stays the same from page to page: the whole line, or all but a number that keeps step with the page."""
    if len(line.text) > 300:
        return
    if not _NUMBER.fullmatch(line.text):
        yield line.text, 0, "\n"
    for number in _NUMBER.finditer(line.text):
        yield line.text[: number.start()], int(number[0]) - (line.page or 0), line.text[number.end() :]


def _counting_up(lines: list[Span]) -> Iterator[Span]:
    """In text without pages: numbers alone on a line that count up, a page's length apart."""
    previous, distance = None, 0
    for line in lines:
        if not _NUMBER.fullmatch(line.text):
            distance += len(line.text)
            continue
        if previous and int(line.text) == int(previous.text) + 1 and distance >= _SHORTEST_PAGE:
            yield from (previous, line)
        previous, distance = line, 0


def _recurring_beside(margins: set[Span], lines: list[Span]) -> list[Span]:
    """In text without pages: a line that stands next to the margins three times or more."""
    beside = {line for pair in pairwise(lines) for line, other in (pair, pair[::-1]) if other in margins}
    uses = Counter(line.text for line in beside)
    return [line for line in beside if uses[line.text] >= 3]


def _numbering_blocks(lines: list[Span]) -> Iterator[Span]:
    """In a list of pages: a first or last line that gives the number in the block's id, such as 3 in `b3`."""
    for block_id, group in groupby(lines, lambda line: line.block):
        first, *rest = group
        if rest:
            yield from (line for line in (first, rest[-1]) if line.text in _NUMBER.findall(block_id)[-1:])
