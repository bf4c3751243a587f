"""Find the tables that a page draws with rules."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import median

from .cells import Cells, cell_text, is_figure, table_line, with_wrapped_lines_joined
from .geometry import Box, Line, box_around, level_rows, pieces_of, replaced

# Rules this close are one: a double border, or the borders of two neighbouring cells.
_NEAR = 3.5
# A page with more is a chart or a plan.
_MOST_RULES = 1000
_LONGEST_REPEATED = 100


def with_ruled_tables(lines: list[Line], rules: list[Box]) -> list[Line]:
    """The lines, with one in place of all those of each table."""
    for across, down in _networks(rules):
        pieces = [piece for piece in pieces_of(lines) if not piece.table]
        rows = _Grid(across, down).rows(pieces)
        full_rows = [row for row in rows if sum(map(bool, row)) > 1]
        # A single row may be the end of a table, but two boxes side by side are more often a letterhead.
        if full_rows and (len(rows) > 1 or len(rows[0]) > 2):
            lines = replaced(lines, (piece for row in rows for cell in row for piece in cell), [table_line(rows)])
    return lines


def _networks(rules: list[Box]) -> Iterator[tuple[list[Box], list[Box]]]:
    """Each set of horizontal and vertical rules that touch one another, the smallest first."""
    down = [rule.turned(-1) for rule in _merged(rule.turned(1) for rule in rules if rule.height > rule.width)]
    if not down:
        return
    across = _merged(rule for rule in rules if rule.width >= rule.height)
    if len(across) + len(down) > _MOST_RULES:
        return
    networks: list[tuple[set[Box], list[Box]]] = []
    for rule in down:
        touched, walls = set(filter(rule.grown(_NEAR).overlaps, across)), [rule]
        for network in [network for network in networks if network[0] & touched]:
            networks.remove(network)
            touched |= network[0]
            walls += network[1]
        networks.append((touched, walls))
    for touched, walls in sorted(networks, key=lambda network: box_around(network[1]).height):
        if touched:
            yield list(touched), walls


def _merged(rules: Iterable[Box]) -> list[Box]:
    """Horizontal rules, with the strokes of each joined into one."""
    levels: list[list[Box]] = []
    for rule in sorted(rules, key=lambda rule: rule.y):
        if not levels or rule.y - levels[-1][0].y > _NEAR:
            levels.append([])
        levels[-1].append(rule)
    merged: list[Box] = []
    for level in levels:
        y = level[0].y
        for rule in sorted(level):
            if merged and merged[-1].top == y and rule.left - merged[-1].right < _NEAR:
                merged[-1] = merged[-1]._replace(right=max(rule.right, merged[-1].right))
            else:
                merged.append(Box(rule.left, y, rule.right, y))
    return [rule for rule in merged if rule.width > 2 * _NEAR]


class _Grid:
    """Rows are counted from the top, and columns from the left."""

    def __init__(self, across: list[Box], down: list[Box]) -> None:
        self._box = box_around(across + down)
        self._xs = sorted({self._box.left, *(rule.left for rule in down)})
        self._depths = sorted({-self._box.top, *(-rule.top for rule in across)})
        self._down: dict[float, list[Box]] = defaultdict(list)
        self._across: dict[float, list[Box]] = defaultdict(list)
        for rule in down:
            self._down[rule.left].append(rule)
        for rule in across:
            self._across[-rule.top].append(rule)

    def rows(self, pieces: list[Line]) -> list[Cells]:
        inside = [piece for piece in pieces if self._box.holds_centre_of(piece.box)]
        cells: dict[tuple[range, int], list[Line]] = defaultdict(list)
        for piece in inside:
            cells[self._rows_of(piece.box), self._column_of(piece.box)].append(piece)
        columns = sorted({column for _, column in cells})
        if len(columns) < 2:
            return []
        rows: dict[int, Cells] = defaultdict(lambda: [[] for _ in columns])
        for (span, column), cell in sorted(cells.items(), key=lambda item: len(item[0][0])):
            self._fill(rows, span, columns.index(column), cell)
        labels = self._labels(pieces, len(rows))
        if labels:
            rows = {row: [labels.get(row, []), *rows[row]] for row in {*rows, *labels}}
        return [row for number in sorted(rows) for row in _unruled_rows(rows[number])]

    def _fill(self, rows: dict[int, Cells], span: range, column: int, cell: list[Line]) -> None:
        own_rows = [self._row_at(piece.box) for piece in cell]
        if len(set(own_rows)) == len(level_rows(cell)) >= max(3, len(span) / 2):  # a column without rules
            for row, piece in zip(own_rows, cell, strict=True):
                rows[row][column].append(piece)
            return
        # A merged cell holds for all its rows.
        covered = [row for row in span if row in rows] or own_rows[:1]
        if sum(len(piece.text) for piece in cell) > _LONGEST_REPEATED:
            covered = covered[:1]
        for row in covered:
            rows[row][column] += cell

    def _labels(self, pieces: list[Line], count: int) -> dict[int, list[Line]]:
        """The rows' names, where they stand to the left of the rules."""
        beside = self._box._replace(left=self._box.left - 200, right=self._box.left)
        found = [piece for piece in pieces if beside.holds_centre_of(piece.box) and piece.box.x < self._box.left]
        labels: dict[int, list[Line]] = defaultdict(list)
        for piece in found:
            labels[self._row_at(piece.box)].append(piece)
        if len(labels) < max(2, count / 2) or len(found) > 1.5 * len(labels):
            return {}
        if median(len(piece.text.split()) for piece in found) > 4:
            return {}
        return labels

    def _row_at(self, box: Box) -> int:
        return bisect(self._depths, -box.y) - 1

    def _rows_of(self, box: Box) -> range:
        def is_ruled(row: int) -> bool:
            return any(rule.left <= box.x <= rule.right for rule in self._across[self._depths[row]])

        first = self._row_at(box)
        end = first + 1
        while first > 0 and not is_ruled(first):
            first -= 1
        while end < len(self._depths) and not is_ruled(end):
            end += 1
        return range(first, end)

    def _column_of(self, box: Box) -> int:
        column = bisect(self._xs, box.x) - 1
        while column > 0 and not any(rule.bottom <= box.y <= rule.top for rule in self._down[self._xs[column]]):
            column -= 1
        return column


def _unruled_rows(cells: Cells) -> list[Cells]:
    """Divide a band between two rules, if it holds several rows of figures."""
    levels = level_rows(piece for cell in cells for piece in cell)
    rows = [[[piece for piece in level if piece in cell] for cell in cells] for level in levels]
    if sum(cell_text(row[0]).endswith("..") for row in rows if any(row[1:])) > 1:  # dots lead along each row
        return with_wrapped_lines_joined(rows)
    named = [row for row in rows if row[0] and any(is_figure(cell) for cell in row[1:])]
    if any(is_figure(a) and is_figure(b) for one, two in pairwise(named) for a, b in zip(one, two, strict=True)):
        return with_wrapped_lines_joined(rows)
    return [cells]
