"""The two steps of the OCR engine: find the lines in a picture, and read each."""

from __future__ import annotations

import os
import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .writing import paper_of, shrunk

# The engine keeps state between the steps of a call.
_ENGINE = threading.Lock()
# Finding lines takes memory in proportion to the pixels. They are then read from the full picture.
_MOST_PIXELS_TO_SEARCH = 2_000_000
_LONGEST_SIDE_TO_SEARCH = 16_000
# Lines that touch the edge are missed.
_MARGIN = 32


class Strip(NamedTuple):
    """The part of a picture that holds one line."""

    corners: NDArray[Any]
    """Four points as complex numbers, clockwise from the top left."""
    pixels: NDArray[Any]
    """Cut out, and laid on its side if it is tall."""
    text: str = ""
    score: float = 0

    @property
    def width(self) -> float:
        return float(abs(self.corners[1] - self.corners[0]))

    @property
    def height(self) -> float:
        return float(abs(self.corners[3] - self.corners[0]))

    @property
    def room(self) -> float:
        """How many letters would fit. A letter is about half as wide as its line is high."""
        return 2 * max(self.width, self.height) / min(self.width, self.height)

    def part(self, start: float, end: float) -> Strip:
        """What lies between two shares of its width."""
        top_left, top_right, bottom_right, bottom_left = self.corners
        top = [top_left + share * (top_right - top_left) for share in (start, end)]
        bottom = [bottom_left + share * (bottom_right - bottom_left) for share in (end, start)]
        length = self.pixels.shape[1]
        return Strip(numpy.array(top + bottom), self.pixels[:, round(start * length) : round(end * length)])


def find_strips(picture: Image.Image) -> list[Strip]:
    small = shrunk(picture, _MOST_PIXELS_TO_SEARCH).copy()
    small.thumbnail((_LONGEST_SIDE_TO_SEARCH, _LONGEST_SIDE_TO_SEARCH))
    framed = ImageOps.expand(small, _MARGIN, fill=paper_of(small))
    with _ENGINE:
        engine = _engine()
        from rapidocr.main import RapidOCRError  # only once telemetry is off

        try:
            _, found = engine.detect_and_crop(numpy.asarray(framed.convert("RGB")), {})
        except RapidOCRError:  # how it says that there is no text
            return []
        boxes = ((found.boxes - _MARGIN) * (picture.width / small.width)).astype("float32")
        crops = engine.crop_text_regions(numpy.asarray(picture.convert("RGB")), boxes)
    return [Strip(box[:, 0] + 1j * box[:, 1], crop) for box, crop in zip(boxes, crops, strict=True)]


def read_strips(strips: list[Strip]) -> list[Strip]:
    """The strips, each with its text and the engine's confidence in it."""
    if not strips:
        return []
    with _ENGINE:
        result = _engine().recognize_txt([strip.pixels for strip in strips])
    return [
        strip._replace(text=" ".join(text.split()), score=score)
        for strip, text, score in zip(strips, result.txts, result.scores, strict=True)
    ]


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
