"""Read a picture: stand it upright, read its lines and cells, and judge whether that went well."""

from __future__ import annotations

import cmath
import math
import re
from collections.abc import Iterator
from statistics import median
from typing import Any

import cv2
import numpy
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ..pdf.geometry import Box
from .engine import Strip, find_strips, read_strips
from .lines import Phrase, Reading
from .writing import find_writing, paper_of

# Room for a few signatures, and not for a line of prose.
_MOST_LETTERS_LOST = 36
_RULE_CONTRAST = 40
_ILLEGIBLE = "[illegible]"


def read_picture(picture: Image.Image) -> Reading:
    strips = find_strips(picture)
    if turn := _turn(strips):
        picture = picture.rotate(turn, expand=True)
        strips = find_strips(picture)
    skew = _skew(strips)
    straight = picture.rotate(math.degrees(skew), Image.Resampling.BILINEAR, center=(0, 0), fillcolor=paper_of(picture))
    shades = numpy.asarray(straight)
    rules = list(_rules(shades, median([strip.height for strip in strips]))) if strips else []
    strips = read_strips([cell for strip in strips for cell in _cells(strip, _box(strip, skew), rules, shades)])
    strips = [_with_spaces(strip) for strip in strips if not _is_speck(strip)]
    phrases = []
    # The engine can see a letter or two in any photograph.
    if _letters_read(strips) > 2:
        phrases = [Phrase(strip.text if _is_sure(strip) else _ILLEGIBLE, _box(strip, skew)) for strip in strips]
    return Reading(phrases, rules, _is_whole(picture, strips), was_turned=bool(turn))


def _turn(strips: list[Strip]) -> int:
    """The degrees anticlockwise at which the starts of the longest lines read best."""
    across = [strip for strip in strips if strip.width > 1.5 * strip.height]
    down = [strip for strip in strips if strip.height > 1.5 * strip.width]
    turn, lines = 0, across
    if _room(down) > _room(across):
        turn, lines = 90, down
    longest = sorted(lines, key=lambda strip: -strip.room)[:4]
    starts = [strip._replace(pixels=strip.pixels[:, : 10 * len(strip.pixels)]) for strip in longest]
    flipped = [strip._replace(pixels=strip.pixels[::-1, ::-1]) for strip in starts]
    if _confidence(flipped) > 1.02 * _confidence(starts):
        return turn + 180
    return turn


def _confidence(strips: list[Strip]) -> float:
    return sum(strip.score for strip in read_strips(strips))


def _room(strips: list[Strip]) -> float:
    return sum(strip.room for strip in strips)


def _skew(strips: list[Strip]) -> float:
    """The angle by which lines fall to the right. The longest show it best."""
    lines = sorted((strip for strip in strips if strip.width > 2 * strip.height), key=lambda strip: -strip.width)
    return median([cmath.phase(strip.corners[1] - strip.corners[0]) for strip in lines[:15]] or [0])


def _box(strip: Strip, skew: float) -> Box:
    """Where its letters are on the straightened picture. The engine leaves a margin around them."""
    middle = complex(strip.corners.mean()) * cmath.rect(1, -skew)
    x, y = middle.real, -middle.imag
    box = Box(x - strip.width / 2, y - strip.height / 2, x + strip.width / 2, y + strip.height / 2)
    return box.grown(-0.08 * min(strip.width, strip.height))


def _rules(shades: NDArray[Any], line_height: float) -> Iterator[Box]:
    """The thin horizontal and vertical lines that are too long to be part of a letter."""
    length, thickness = math.ceil(1.5 * line_height), math.ceil(line_height / 4) | 1
    for along, across in (((1, 2 * length), (thickness, 1)), ((length, 1), (1, thickness))):
        # Darker than what lies on both sides, which the dark ground of light writing is not for long.
        is_thin = cv2.morphologyEx(shades, cv2.MORPH_BLACKHAT, numpy.ones(across, "uint8")) > _RULE_CONTRAST
        ink = cv2.dilate(is_thin.astype("uint8"), numpy.ones((3, 3), "uint8"))
        straight = cv2.morphologyEx(ink, cv2.MORPH_OPEN, numpy.ones(along, "uint8"))
        for left, top, width, height, area in cv2.connectedComponentsWithStats(straight)[2][1:].tolist():
            if area / max(width, height) < line_height / 3:
                yield Box(left, -top - height, left + width, -top)


def _gaps(box: Box, rules: list[Box], shades: NDArray[Any]) -> Iterator[tuple[float, float]]:
    """From where to where each rule or gutter parts a line."""
    margin = 0.12 * box.height
    for rule in rules:
        if rule.bottom < box.bottom and box.top < rule.top:
            yield rule.x - margin, rule.x + margin
    left, height = max(0, round(box.left)), math.ceil(box.height)
    top, bottom = max(0, round(-box.top)), max(0, round(-box.bottom))
    shades = shades[:, left : max(0, round(box.right))]
    line = shades[top:bottom]
    # A gutter is a wide space that runs on beside several lines above, or several below.
    for neighbours in (shades[max(0, top - 5 * height) : top], shades[bottom : bottom + 5 * height]):
        if not (line.size and neighbours.size):
            continue
        faint = 0.3 * numpy.ptp(line)
        is_blank = (numpy.ptp(numpy.vstack([line, neighbours]), axis=0) < faint).tobytes()
        for space in re.finditer(b"(?<=\0)\1{%d,}(?=\0)" % math.ceil(0.75 * height), is_blank):
            beside = neighbours[:, space.end() : space.end() + 2 * height]
            if (numpy.ptp(beside, axis=1) > faint).mean() > 0.35:
                yield left + space.start() + 2 * margin, left + space.end() - 2 * margin


def _cells(strip: Strip, box: Box, rules: list[Box], shades: NDArray[Any]) -> list[Strip]:
    """The strip, cut at its gaps. The engine joins cells and columns that stand close."""
    if strip.height > strip.width:
        return [strip]
    left, right = box.x - strip.width / 2, box.x + strip.width / 2
    inner_left, inner_right = box.left + box.height / 2, box.right - box.height / 2
    gaps = sorted(gap for gap in _gaps(box, rules, shades) if inner_left < sum(gap) / 2 < inner_right)
    cells, start = [], left
    for end, next_start in [*gaps, (right, right)]:
        if end - start > max(2, box.height / 3):
            cells.append(strip.part((start - left) / strip.width, (end - left) / strip.width))
        start = max(start, next_start)
    return cells


def _with_spaces(strip: Strip) -> Strip:
    """The engine drops spaces between capitals, as in "ARTICLE II", and sees them once the line is stretched."""
    if len(strip.text) > 60 or not re.search("[A-Z]{6}", strip.text):
        return strip
    (again,) = read_strips([strip._replace(pixels=cv2.resize(strip.pixels, None, fx=1.5, fy=1))])
    if again.text.replace(" ", "") == strip.text.replace(" ", "") and len(again.text) > len(strip.text):
        return strip._replace(text=again.text)
    return strip


def _is_sure(strip: Strip) -> bool:
    # The score is a mean over the letters, so one faint letter weighs more in a short text.
    least = 0.9 if len(strip.text) > 12 else 0.85
    return bool(strip.text) and strip.score >= least


def _is_speck(strip: Strip) -> bool:
    return not _is_sure(strip) and not any(map(str.isdigit, strip.text)) and strip.room < 4


def _letters_read(strips: list[Strip]) -> int:
    return sum(len(strip.text) for strip in strips if _is_sure(strip))


def _is_whole(picture: Image.Image, strips: list[Strip]) -> bool:
    """Whether nearly all the writing gave text, counting what the engine did not even take for a line."""
    doubted = [strip for strip in strips if not _is_sure(strip)]
    if any(sum(map(str.isdigit, strip.text)) > 1 for strip in doubted):
        return False  # a figure cannot be guessed from the words around it
    if _room(doubted) > _MOST_LETTERS_LOST:
        return False
    rest, paper = picture.copy(), paper_of(picture)
    for strip in filter(_is_sure, strips):
        ImageDraw.Draw(rest).polygon([(corner.real, corner.imag) for corner in strip.corners.tolist()], fill=paper)
    # The hatching of a drawing passes for short lines.
    lost = sum(line.letters for line in find_writing(rest) if line.letters > 7)
    return lost <= min(_MOST_LETTERS_LOST, 10 + _letters_read(strips) / 10)
