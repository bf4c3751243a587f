"""Image files, each frame of which is a page."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from typing import cast

from PIL import Image, ImageOps, ImageSequence

from ...types.errors import ForkReduceError
from .. import ocr
from ..content import Content
from ..limits import MAX_PAGES
from ..pdf.layout import to_paragraphs
from .lines import to_page
from .writing import MOST_PIXELS, find_writing, is_more_than_a_logo, shrunk

MAX_PIXELS = 80_000_000
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP")
# The frames of a TIFF are pages. Those of other formats are an animation, or a camera's previews.
_PAGED = "TIFF"


def read_image(data: bytes) -> Content:
    """The text of a picture. One with no writing gives none, and is not unread."""
    readings = [ocr.recognise(page) for page in _pages(data)]
    unread = [number for number, reading in enumerate(readings, 1) if not reading.is_whole]
    return Content(to_paragraphs([to_page(reading) for reading in readings]), unread)


def has_writing(data: bytes) -> bool:
    """Whether a picture shows more writing than a logo does. It needs no OCR engine.

    A picture that cannot be opened may hold some, and `read_image` gives the cause.
    """
    try:
        return any(is_more_than_a_logo(find_writing(page)) for page in _pages(data))
    except ForkReduceError:
        return True


def _pages(data: bytes) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        frames = [image] if image.format != _PAGED else ImageSequence.Iterator(image)
        for number, frame in enumerate(frames, 1):
            if number > MAX_PAGES:
                raise ForkReduceError(f"Its pages are over the limit of {MAX_PAGES:,}.", code="file_too_large")
            if frame.width * frame.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield _as_shown(frame)
    except Image.DecompressionBombError as error:
        raise ForkReduceError(f"It is over the limit of {MAX_PIXELS:,} pixels.", code="file_too_large") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        raise ForkReduceError("It is damaged, or not a picture of a known type.", code="damaged_file") from error


def _as_shown(frame: Image.Image) -> Image.Image:
    """The frame in 256 greys, the right way up and with square pixels."""
    across, down = (float(dots) for dots in frame.info.get("dpi", (1, 1)))
    page = ImageOps.exif_transpose(frame)
    if page.mode.startswith(("I", "F")):
        page = page.convert("F")
        brightest = cast("float", page.getextrema()[1]) or 1
        page = page.point(lambda shade: shade * (255 / brightest))
    if page.has_transparency_data:
        page = _on_paper(page.convert("RGBA").convert("LA"))
    page = page.convert("L")
    # A fax has half as many dots down as across.
    if 0 < 1.2 * down < across < 4 * down:
        page = page.resize((page.width, round(page.height * across / down)))
    return shrunk(page, MOST_PIXELS)


def _on_paper(picture: Image.Image) -> Image.Image:
    """The picture on white, or on black if all its ink is light."""
    shades, opacity = picture.split()
    is_light = not any(shades.histogram(mask=opacity)[:200])
    return Image.composite(shades, Image.new("L", picture.size, 0 if is_light else 255), opacity)
