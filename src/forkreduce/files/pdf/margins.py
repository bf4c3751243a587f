"""Text that is drawn apart from the line that it stands on: line numbers, and values filled into a form."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise

from .geometry import Box, Line, box_around, joined, level_rows, pieces_of, replaced

_FEWEST_LINE_NUMBERS = 8
_BLANK = re.compile(r"_{3,}|\.{5,}")


def line_numbers(lines: list[Line], rules: list[Box]) -> list[Line]:
    """The numbers that count a page's lines in its margin, as on a pleading or a transcript."""
    pieces = pieces_of(lines)
    numbers = [piece for piece in pieces if piece.text.isdecimal() and len(piece.text) < 5]
    if len(numbers) < _FEWEST_LINE_NUMBERS:
        return []
    levels = level_rows(pieces)
    for side in (0, -1):
        outermost = [level[side] for level in levels if level[side] in numbers]
        for first in outermost[:2]:
            column = [number for number in outermost if number.box.shares_width(first.box.grown(2))]
            if _counts_lines(column) and _is_beside_prose(column, levels) and not _is_ruled(column, rules):
                return column
    return []


def _counts_lines(column: list[Line]) -> bool:
    if len(column) < _FEWEST_LINE_NUMBERS:
        return False
    steps = {int(two.text) - int(one.text) for one, two in pairwise(column)}
    return steps in ({1}, {5})


def _is_ruled(column: list[Line], rules: list[Box]) -> bool:
    box = box_around(number.box for number in column)
    return sum(rule.width > rule.height and rule.overlaps(box) for rule in rules) > len(column) / 2


def _is_beside_prose(column: list[Line], levels: list[list[Line]]) -> bool:
    """The numbers of a table's rows or of clauses count too, but each of those starts something new."""
    if column[0].box.y - column[-1].box.y < 0.5 * (levels[0][0].box.y - levels[-1][0].box.y):
        return False
    numbers = set(column)
    beside = [[piece for piece in level if piece not in numbers] for level in levels if numbers.intersection(level)]
    if sum(len(level) > 1 for level in beside) > len(beside) / 2:
        return False
    if sum(level[-1].text.endswith(("..", ";")) for level in beside if level) > len(beside) / 2:
        return False
    gaps = [one.box.y - two.box.y for one, two in pairwise(column)]
    starts_nothing = sum(not level or level[0].text[0].islower() for level in beside)
    if max(gaps) < 1.2 * min(gaps):
        return starts_nothing >= 0.2 * len(beside)
    # Word numbers the lines themselves, so the spacing follows the paragraphs, and hardly a line is left out.
    return starts_nothing >= 0.4 * len(beside) and len(beside) > 0.85 * len(levels)


def with_values_in_place(lines: list[Line]) -> list[Line]:
    """Move each value to its label, and each correction into its sentence."""
    order = {piece: index for index, line in enumerate(lines) for piece in line.pieces}
    pieces = [piece for piece in order if piece.upright and not piece.table]
    for level in level_rows(pieces):
        if len({order[piece] for piece in level}) == 1:
            continue
        added = [piece for piece in level if piece.is_value]
        added += [two for one, two in pairwise(level) if order[two] > order[one] + 1 and _is_added(two, one, pieces)]
        if added:
            owners = {order[piece] for piece in _with_neighbours(added, level)}
            whole = [piece for piece in level if order[piece] in owners]
            lines = replaced(lines, whole, [joined(_with_blanks_filled(whole, added))])
    return lines


def _is_added(piece: Line, before: Line, pieces: list[Line]) -> bool:
    if _BLANK.search(before.text) and piece.box.left < before.box.right:
        return True
    if not before.text.endswith(":"):
        return False
    # A line of the next column has others of its kind right above or below it.
    reach = piece.box.grown(0.6 * piece.size)
    return not any(
        other is not piece and other.box.overlaps(reach) and other.box.left > before.box.right
        for other in pieces
        if abs(other.box.y - piece.box.y) > piece.size / 2
    )


def _with_neighbours(added: list[Line], level: list[Line]) -> list[Line]:
    places = [index for index, piece in enumerate(level) if piece in added]
    return [piece for index in places for piece in level[max(0, index - 1) : index + 2]]


def _with_blanks_filled(level: list[Line], added: list[Line]) -> list[Line]:
    """Put a value that is written on a blank, as in "within ____ days", in that blank's place."""
    result: list[Line] = []
    for piece in level:
        blanks = []
        if result and piece in added and piece.box.x < result[-1].box.right:
            blanks = list(_BLANK.finditer(result[-1].text))
        if not blanks:
            result.append(piece)
            continue
        host = result[-1]
        place = len(host.text) * (piece.box.x - host.box.left) / host.box.width
        _, start, end = min((abs((blank.start() + blank.end()) / 2 - place), *blank.span()) for blank in blanks)
        result[-1] = replace(host, text=host.text[:start] + piece.text + host.text[end:])
    return result
