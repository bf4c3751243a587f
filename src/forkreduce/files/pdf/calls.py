"""The pdfium functions that run for every word or object of a page.

ctypes spends most of such a call on converting the arguments and handing over the interpreter's lock. These copies do
neither, so each argument must be an int, None, a pdfium handle, or a `ctypes.byref`.
"""

from __future__ import annotations

import ctypes
from typing import Any

from pypdfium2 import raw  # type: ignore[import-untyped]


def _direct(function: Any) -> Any:
    return ctypes.cast(function, ctypes.PYFUNCTYPE(function.restype))


letter_box = _direct(raw.FPDFText_GetLooseCharBox)
letter_angle = _direct(raw.FPDFText_GetCharAngle)
page_object = _direct(raw.FPDFPage_GetObject)
object_type = _direct(raw.FPDFPageObj_GetType)
object_bounds = _direct(raw.FPDFPageObj_GetBounds)
fill_colour = _direct(raw.FPDFPageObj_GetFillColor)
render_mode = _direct(raw.FPDFTextObj_GetTextRenderMode)
clip_path = _direct(raw.FPDFPageObj_GetClipPath)
count_clips = _direct(raw.FPDFClipPath_CountPaths)
count_clip_segments = _direct(raw.FPDFClipPath_CountPathSegments)
clip_segment = _direct(raw.FPDFClipPath_GetPathSegment)


class Four:
    """Four numbers of one type, for pdfium to fill."""

    def __init__(self, kind: Any) -> None:
        self.values = (kind * 4)()
        self.places = [ctypes.byref(self.values, index * ctypes.sizeof(kind)) for index in range(4)]
