"""Find text that stands in columns with no rules between them: tables, and prose that was drawn across the page."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise, takewhile
from statistics import mean

from .bidi import runs_backwards
from .cells import Cells, cell_text, is_figure, table_line, with_wrapped_lines_joined
from .geometry import Box, Line, box_around, joined, level_rows, pieces_of, replaced
from .wrapping import with_drawn_rows_joined

# A clause's number or a bullet.
_MARKER = re.compile(
    r"(?:(?i:article|section|clause|schedule|exhibit|annex|appendix|part) [\w.()-]+"
    r"|\(?(?:[A-Z]?\d{1,3}(?:\.\d{1,3})*|[A-Za-z]{1,2}|[ivxlIVXL]+)[.)]+(?:\(\w+\))*"
    r"|\d{1,2}(?:\.\d{1,2})*|[^\w\s$€£¥]|o)"
)
_TICKS = ("☐", "☒")
_CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥]")
_WIDEST_ROW_GAP = 2.5  # in heights of the type

_Level = list[Line]
"""The pieces of text on one line of the page."""


def with_columns(lines: list[Line]) -> list[Line]:
    """The lines, with one in place of all those of each table, and with prose column by column."""
    pieces = [piece for piece in pieces_of(lines) if piece.upright]
    order = {piece: index for index, piece in enumerate(pieces)}
    for region in _regions(level_rows(pieces), order):
        levels = _in_columns(region)
        if not levels:
            continue
        columns = [[cell for cell in column if cell] for column in zip(*levels, strict=True)]
        taken = [piece for level in region for piece in level]
        is_by_column = _is_drawn_by_column(columns, order)
        if _is_prose_in_columns(columns):
            if not is_by_column:
                lines = replaced(lines, taken, _column_by_column(columns))
        elif _is_table(levels, columns, is_by_column):
            if not is_by_column:
                levels = with_drawn_rows_joined(levels, order)
            lines = replaced(lines, taken, [table_line(with_wrapped_lines_joined(levels))])
    return lines


def _cells(level: _Level) -> Cells:
    """Its pieces, with those together that only type sets apart: "$" and its amount, or "4.2" and its clause."""
    cells = [level[:1]]
    for previous, piece in pairwise(level):
        has_tick = previous.text in _TICKS or piece.text in _TICKS
        is_label = has_tick and piece.box.left - previous.box.right < piece.size
        if is_label or _CURRENCY.fullmatch(previous.text) or piece.text in (")", "%", ")%"):
            cells[-1].append(piece)
        else:
            cells.append([piece])
    if len(cells) == 2 and _MARKER.fullmatch(level[0].text) and not is_figure(cells[1]):
        return [level]
    return cells


def _box(cell: list[Line]) -> Box:
    if len(cell) == 1:
        return cell[0].box
    return box_around(piece.box for piece in cell)


def _spans_two(box: Box, boxes: list[Box]) -> bool:
    return sum(map(box.shares_width, boxes)) > 1


def _regions(levels: list[_Level], order: dict[Line, int]) -> Iterator[list[_Level]]:
    """Each stretch of lines with gaps in them, and the shorter lines between those."""
    region: list[_Level] = []
    last_cells: list[Box] = []
    for number, level in enumerate(levels):
        cells = [_box(cell) for cell in _cells(level)]
        has_table = any(piece.table for piece in level)
        if region:
            is_far = _box(region[-1]).bottom - _box(level).top > _WIDEST_ROW_GAP * level[0].size
            if is_far or has_table or (len(cells) == 1 and _spans_two(cells[0], last_cells)):
                yield _trimmed(region)
                region = []
        if len(cells) > 1 and not has_table:
            region = region or _raised_lines(levels[max(0, number - 2) : number], level, order)
            region.append(level)
            last_cells = cells
        elif region:
            region.append(level)
    if region:
        yield _trimmed(region)


def _raised_lines(above: list[_Level], first: _Level, order: dict[Line, int]) -> list[_Level]:
    """The upper lines of a wrapped heading, which were drawn in the middle of a table's first row."""
    drawn = [order[piece] for piece in first]
    inside = takewhile(lambda level: len(level) == 1 and min(drawn) < order[level[0]] < max(drawn), reversed(above))
    return [level for level in inside if not level[0].table][::-1]


def _trimmed(region: list[_Level]) -> list[_Level]:
    """Without the lines at its end that do not run on from its last row."""
    end = max(index for index, level in enumerate(region) if len(_cells(level)) > 1) + 1
    while end < len(region):
        above, line = _box(region[end - 1]), region[end][0]
        runs_on = line.text[0].islower() or line.box.left > above.left + line.size or len(region[end - 1]) == 1
        if above.bottom - line.box.top > 0.5 * line.size or not runs_on:
            break
        end += 1
    return region[:end]


def _in_columns(region: list[_Level]) -> list[Cells]:
    """Each line's pieces by column, or nothing if they do not line up."""
    levels = [_cells(level) for level in region]
    divided = [[_box(cell) for cell in level] for level in levels if len(level) > 1]
    if len(divided) < 2:
        return []
    fullest = sorted(divided, key=len)[-5:]
    boxes = [box for level in divided for box in level]
    narrow = sorted(box for box in boxes if not any(_spans_two(box, level) for level in fullest))
    if len(narrow) < 0.75 * len(boxes):
        return []
    columns = [narrow[:1]]
    edge = narrow[0].right
    for box in narrow[1:]:
        if box.left > edge:
            columns.append([])
        columns[-1].append(box)
        edge = max(edge, box.right)
    columns = _with_offset_headings_joined(columns)
    lined_up = sum(_lined_up(column) for column in columns[1:])
    if lined_up < max(1, 0.5 * sum(len(column) - 1 for column in columns[1:])) or not _lined_up(columns[-1]):
        return []
    borders = [(box_around(one).right + two[0].left) / 2 for one, two in pairwise(columns)]
    rows: list[Cells] = [[[] for _ in columns] for _ in levels]
    for row, level in zip(rows, levels, strict=True):
        for cell in level:
            box = _box(cell)
            row[bisect(borders, min(box.x, box.left + 2 * cell[0].size))] += cell
    if not all(map(any, zip(*rows, strict=True))):
        return []
    return rows


def _with_offset_headings_joined(columns: list[list[Box]]) -> list[list[Box]]:
    """A heading at the left of a column need not reach its figures, which are set to the right."""
    result = columns[:1]
    for column in columns[1:]:
        heading = result[-1]
        if len(result) > 1 and len(heading) == 1 and all(box.y < heading[0].bottom for box in column):
            result[-1] = heading + column
        else:
            result.append(column)
    return result


def _lined_up(column: list[Box]) -> int:
    """How many of its cells have the left edge, the right edge or the centre of the one above."""
    return sum(
        min(abs(one.left - two.left), abs(one.right - two.right), abs(one.x - two.x)) < 0.4 * one.height
        for one, two in pairwise(sorted(column, key=lambda box: box.y))
    ) or int(len(column) <= 2 and len({box.y for box in column}) == len(column) and _is_narrow(column))


def _is_narrow(column: list[Box]) -> bool:
    return all(box.width < 8 * box.height for box in column)


def _is_drawn_by_column(columns: list[Cells], order: dict[Line, int]) -> bool:
    drawn = sorted((order[cell[0]], number) for number, column in enumerate(columns) for cell in column)
    changes = sum(one[1] != two[1] for one, two in pairwise(drawn))
    return changes < len(columns) or changes < len(drawn) / 5


def _is_prose(column: Cells) -> bool:
    texts = [cell_text(cell) for cell in column]
    # In a script without capitals, any line may run on from the one before.
    runs_on = sum(text[0].isalpha() and not text[0].isupper() for text in texts[1:])
    return mean(len(text.split()) for text in texts) >= 3.5 and runs_on >= max(1, 0.3 * len(texts))


def _is_prose_in_columns(columns: list[Cells]) -> bool:
    widths = [box_around(map(_box, column)).width for column in columns]
    return all(map(_is_prose, columns)) and min(widths) > 0.5 * max(widths)


def _column_by_column(columns: list[Cells]) -> list[Line]:
    if runs_backwards(cell_text(columns[0][0])):
        columns = columns[::-1]
    return [joined(cell) for column in columns for cell in column]


def _is_table(levels: list[Cells], columns: list[Cells], is_by_column: bool) -> bool:
    if _is_table_of_contents(columns):
        return False
    if all(_MARKER.fullmatch(cell_text(cell)) for cell in columns[0]) and _is_prose(columns[-1]):
        return False
    if len(columns) == 2 and 2 * sum(cell_text(cell).endswith(":") for cell in columns[0]) >= len(columns[0]):
        return False
    if any(2 * sum(map(is_figure, column)) >= len(column) > 1 for column in columns[1:]):
        return True
    if len(columns) > 3 and max(map(len, columns)) < 3:  # the stretched spaces of two justified lines
        return False
    if is_by_column:
        return len(columns) > 2 and not any(map(_is_prose, columns))
    if len(columns) > 2:
        return sum(len(column) > 1 for column in columns) > 1
    # A term beside its definition, or a heading beside its clause, reads as one sentence.
    is_long = mean(len(cell_text(cell).split()) for cell in columns[1]) > 6
    is_full = sum(map(all, levels)) > max(2, 0.6 * len(levels))
    return is_full and not (is_long or _is_prose(columns[1]))


def _is_table_of_contents(columns: list[Cells]) -> bool:
    last = [cell_text(cell) for cell in columns[-1]]
    pages = [int(text) for text in last if text.isdecimal() and len(text) < 4]
    titles = [column for column in columns[:-1] if not all(_MARKER.fullmatch(cell_text(cell)) for cell in column[1:])]
    has_heading = not last[0].isdecimal() and last[0].lower() != "page"
    is_rising = len(pages) >= max(3, 0.8 * len(last)) and pages == sorted(pages)
    return is_rising and len(titles) <= 1 and not has_heading
