"""Read the text in a picture, on this machine, and judge whether it was read well."""

from __future__ import annotations

import os
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

from .limits import note_progress

if TYPE_CHECKING:
    from PIL.Image import Image

# The engine keeps state between the steps of a call.
_ENGINE = threading.Lock()
# Finding lines takes memory in proportion to the pixels. They are then read from the full picture.
_MOST_PIXELS_TO_SEARCH = 2_000_000
_SURE = 0.85
# Room for a few signatures, and not for a line of prose.
_MOST_LETTERS_LOST = 36
_ILLEGIBLE = "[illegible]"


class Phrase(NamedTuple):
    """A line or a cell. Its sides are in pixels from the top left, once the picture is turned upright and straight."""

    text: str
    left: float
    top: float
    right: float
    bottom: float


class Reading(NamedTuple):
    phrases: list[Phrase]
    is_whole: bool
    turn: int = 0
    """How far the picture was turned to stand upright, in degrees anticlockwise."""


class _Found(NamedTuple):
    corners: Any
    """An array of four points, clockwise from the top left."""
    pixels: Any
    text: str = ""
    score: float = 0

    @property
    def is_sure(self) -> bool:
        return bool(self.text) and self.score >= _SURE

    @property
    def is_speck(self) -> bool:
        return not self.is_sure and not any(map(str.isdigit, self.text)) and _letters([self]) < 4

    @property
    def width(self) -> float:
        return float(abs(complex(*(self.corners[1] - self.corners[0]))))

    @property
    def height(self) -> float:
        return float(abs(complex(*(self.corners[3] - self.corners[0]))))


def is_installed() -> bool:
    """Whether the `ocr` extra is there. It does not load the engine."""
    try:
        return all(find_spec(name) for name in ("rapidocr", "onnxruntime"))
    except ImportError:
        return False


def recognise(picture: Image) -> Reading:
    """What a grey picture says. Without the `ocr` extra, it is unread."""
    if not is_installed():
        return Reading([], is_whole=False)
    with _ENGINE:
        found = _find(picture)
        turn = _turn(found)
        if turn:
            picture = picture.rotate(turn, expand=True)
            found = _find(picture)
        said = _read([line.pixels for line in found])
    note_progress()
    lines = [line._replace(text=text, score=score) for line, (text, score) in zip(found, said, strict=True)]
    lines = [line for line in lines if not line.is_speck]
    phrases = _straightened(lines, picture) if any(line.is_sure for line in lines) else []
    return Reading(phrases, _is_whole(picture, lines), turn)


@cache
def _engine() -> Any:
    # ONNX Runtime reports to its makers unless this is set before it starts.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # type: ignore[import-untyped]
    import rapidocr

    onnxruntime.disable_telemetry_events()
    # The engine downloads a model only where it is given no path. These come in its wheel.
    models = Path(rapidocr.__file__).parent / "models"
    return rapidocr.RapidOCR(
        params={
            "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
            "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
            "Det.limit_side_len": 32,
            "Det.max_candidates": 5000,
            "Rec.rec_batch_num": 1,
            "Global.log_level": "critical",
            "Global.use_vertical_padding": False,
            # Files are read in one process a core.
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        }
    )


def _find(picture: Image) -> list[_Found]:
    engine = _engine()

    import numpy
    from PIL import ImageOps
    from rapidocr.main import RapidOCRError

    from .writing import shrunk

    small = shrunk(picture, _MOST_PIXELS_TO_SEARCH)
    # Lines that touch the edge are missed.
    margin = 32
    framed = ImageOps.expand(small, margin, fill=_paper(small))
    try:
        _, found = engine.detect_and_crop(numpy.asarray(framed.convert("RGB")), {})
    except RapidOCRError:  # how it says that there is no text
        return []
    boxes = ((found.boxes - margin) * (picture.width / small.width)).astype("float32")
    crops = engine.crop_text_regions(numpy.asarray(picture.convert("RGB")), boxes)
    return [_Found(*line) for line in zip(boxes, crops, strict=True)]


def _paper(picture: Image) -> int:
    shades = picture.histogram()
    return shades.index(max(shades))


def _read(lines: list[Any]) -> list[tuple[str, float]]:
    """The text of each line, and the engine's confidence in it."""
    if not lines:
        return []
    result = _engine().recognize_txt(lines)
    return [(text.strip(), score) for text, score in zip(result.txts, result.scores, strict=True)]


def _turn(found: list[_Found]) -> int:
    """The turn at which the starts of the longest lines read best."""
    across = [line for line in found if line.width > 1.5 * line.height]
    down = [line for line in found if line.height > 1.5 * line.width]
    turn, lines = 0, across
    if _letters(down) > _letters(across):
        turn, lines = 90, down  # the engine has turned their pixels already
    longest = sorted(lines, key=lambda line: -line.pixels.shape[1])[:4]
    starts = [line.pixels[:, : 10 * len(line.pixels)] for line in longest]
    as_found = sum(score for _, score in _read(starts))
    flipped = sum(score for _, score in _read([start[::-1, ::-1] for start in starts]))
    if flipped > 1.02 * as_found:
        return turn + 180
    return turn


def _letters(lines: list[_Found]) -> float:
    """How many letters would fit. A letter is about half as wide as its line is high."""
    return sum(2 * line.pixels.shape[1] / line.pixels.shape[0] for line in lines)


def _is_whole(picture: Image, lines: list[_Found]) -> bool:
    """Whether nearly all the writing gave text, counting what the engine did not even take for a line."""
    from PIL import ImageDraw

    from .writing import find_writing

    doubted = [line for line in lines if not line.is_sure]
    if any(sum(map(str.isdigit, line.text)) > 1 for line in doubted):
        return False  # a figure cannot be guessed from the words around it
    rest, paper = picture.copy(), _paper(picture)
    for line in lines:
        ImageDraw.Draw(rest).polygon(line.corners.flatten().tolist(), fill=paper)
    # The hatching of a drawing passes for short lines.
    missed = sum(line.letters for line in find_writing(rest) if line.letters > 7)
    return missed + _letters(doubted) <= _MOST_LETTERS_LOST


def _straightened(lines: list[_Found], picture: Image) -> list[Phrase]:
    """Undo the page's skew, so that a row's cells are level. Points are complex numbers, which turn by division."""
    edges = [complex(*(line.corners[1] - line.corners[0])) for line in lines if line.width > 3 * line.height]
    slant = complex(1, median([edge.imag / edge.real for edge in edges] or [0]))
    centre = complex(picture.width, picture.height) / 2
    phrases = []
    for line in lines:
        text = " ".join(line.text.split()) if line.is_sure else _ILLEGIBLE
        middle = centre + (complex(*line.corners.mean(axis=0)) - centre) / (slant / abs(slant))
        # The engine leaves a margin around the letters.
        margin = 0.12 * min(line.width, line.height)
        reach = complex(line.width / 2 - margin, line.height / 2 - margin)
        start, end = middle - reach, middle + reach
        phrases.append(Phrase(text, start.real, start.imag, end.real, end.imag))
    return phrases
