"""Text and rules at their places on a page, in points from its lower left corner."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def x(self) -> float:
        """Of its centre."""
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        """Of its centre."""
        return (self.bottom + self.top) / 2

    def around(self, other: Box) -> Box:
        return Box(
            min(self.left, other.left),
            min(self.bottom, other.bottom),
            max(self.right, other.right),
            max(self.top, other.top),
        )

    def is_above(self, other: Box) -> bool:
        return self.shares_width(other) and self.bottom > (other.top - 2)

    def is_beside(self, other: Box) -> bool:
        return self.bottom < other.top and other.bottom < self.top

    def shares_width(self, other: Box) -> bool:
        return self.left < other.right and other.left < self.right

    def overlaps(self, other: Box) -> bool:
        return self.bottom < other.top and other.bottom < self.top and self.shares_width(other)

    def holds_centre_of(self, other: Box) -> bool:
        return self.left <= other.x <= self.right and self.bottom <= other.y <= self.top

    def holds(self, other: Box) -> bool:
        return (
            self.left <= other.left
            and self.bottom <= other.bottom
            and other.right <= self.right
            and other.top <= self.top
        )

    def grown(self, margin: float) -> Box:
        return Box(self.left - margin, self.bottom - margin, self.right + margin, self.top + margin)

    def turned(self, quarters: int) -> Box:
        """Where it is once the page is turned anticlockwise about its origin."""
        box = self
        for _ in range(quarters % 4):
            box = Box(-box.top, box.left, -box.bottom, box.right)
        return box


@dataclass(frozen=True, slots=True, eq=False)
class Line:
    text: str
    box: Box
    size: float
    """The height of its type."""
    upright: bool = True
    bold: bool = False
    is_ocr: bool = False
    is_value: bool = False
    """Whether it was filled into a form, or written over other text."""
    parts: tuple[Line, ...] = ()
    """Its pieces, if wide gaps or rules divide it."""
    table: Table | None = None
    """Set where this stands for a whole table, which then takes its place among the lines."""

    @property
    def pieces(self) -> tuple[Line, ...]:
        return self.parts or (self,)


@dataclass(frozen=True, slots=True)
class Table:
    rows: list[list[str]]
    header_rows: int
    starts_bold: bool


@dataclass(frozen=True, slots=True)
class Page:
    lines: list[Line]
    """In the order in which they were drawn."""
    rules: list[Box] = field(default_factory=list)
    """Its horizontal and vertical lines."""


def box_around(boxes: Iterable[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return Box(min(lefts), min(bottoms), max(rights), max(tops))


def pieces_of(lines: Iterable[Line]) -> list[Line]:
    return [piece for line in lines for piece in line.pieces]


def joined(pieces: Sequence[Line]) -> Line:
    """One line of these pieces."""
    if len(pieces) == 1:
        return pieces[0]
    longest = max(pieces, key=lambda piece: len(piece.text))
    return Line(
        " ".join(piece.text for piece in pieces),
        box_around(piece.box for piece in pieces),
        longest.size,
        longest.upright,
        bold=all(piece.bold for piece in pieces),
        is_ocr=any(piece.is_ocr for piece in pieces),
        parts=tuple(pieces),
    )


def replaced(lines: list[Line], pieces: Iterable[Line], new: Iterable[Line] = ()) -> list[Line]:
    """The lines without these pieces, and with `new` where the first of them was."""
    gone, waiting = set(pieces), list(new)
    result = []
    for line in lines:
        kept = [piece for piece in line.pieces if piece not in gone]
        if len(kept) == len(line.pieces):
            result.append(line)
            continue
        if kept:
            result.append(joined(kept))
        result += waiting
        waiting = []
    return result


def level_rows(pieces: Iterable[Line]) -> list[list[Line]]:
    """The pieces that stand side by side, from the top down and from left to right."""
    rows: list[list[Line]] = []
    for piece in sorted(pieces, key=lambda piece: -piece.box.y):
        if rows and rows[-1][0].box.y - piece.box.y < 0.45 * max(piece.size, rows[-1][0].size):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return [sorted(row, key=lambda piece: piece.box.left) for row in rows]
