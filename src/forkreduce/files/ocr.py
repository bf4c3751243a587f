"""Whether pictures of text can be read here, and the way in to reading them."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from .limits import note_progress
from .scans.lines import Reading

if TYPE_CHECKING:
    from PIL.Image import Image


def is_installed() -> bool:
    """Whether the `ocr` extra is there. It does not load the engine."""
    try:
        return all(find_spec(name) for name in ("rapidocr", "onnxruntime"))
    except ImportError:
        return False


def recognise(picture: Image) -> Reading:
    """What a grey picture says. Without the extra, it is unread."""
    if not is_installed():
        return Reading([], [], is_whole=False)
    from .scans.reading import read_picture

    reading = read_picture(picture)
    note_progress()
    return reading
