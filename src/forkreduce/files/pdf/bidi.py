"""Arabic and Hebrew in the order in which they are read. pdfium's own order is wrong for many words."""

from __future__ import annotations

import re
import unicodedata
from itertools import groupby

from .geometry import Box

_LETTERS = "\u05d0-\u05f2\u0620-\u064a\u066e-\u06d3\u06fa-\u06ff\u0750-\u077f\ufb1d-\ufdff\ufe70-\ufefc"
RIGHT_TO_LEFT = re.compile(f"[{_LETTERS}]")
_LATIN = "A-Za-zÀ-ɏ"
# Numbers and Latin phrases run from left to right inside a line that runs the other way.
_FORWARD_RUN = re.compile(rf"[{_LATIN}][^{_LETTERS}]*[{_LATIN}\d]|[$€£₪]?\d+(?:[.,:/٫٬-]\d+)*%?|.")
_BACKWARD_RUN = re.compile(rf"[{_LETTERS}](?:[^{_LATIN}]*[{_LETTERS}])?")
_MIRRORED = str.maketrans("()[]", ")(][")
_ALEFS = "اأإآ"


def runs_backwards(text: str) -> bool:
    return 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text))


def in_logical_order(letters: list[tuple[str, Box]]) -> str:
    """The text of one line's letters, from where they stand."""
    seen = _from_left_to_right(letters)
    if runs_backwards(seen):
        return _reversed(seen)
    return _BACKWARD_RUN.sub(lambda run: _reversed(run[0]), seen)


def _from_left_to_right(letters: list[tuple[str, Box]]) -> str:
    # A space without width is not where it is seen, so the gap that it leaves stands for it.
    placed = sorted(
        ((text, box) for text, box in letters if text.strip() or box.width > 0.5), key=lambda letter: letter[1].x
    )
    size = max(box.height for _, box in letters)
    text, edge = "", None
    for box, group in groupby(placed, key=lambda letter: letter[1]):
        # The letters of a ligature share one box. In the commonest, lam and alef, the alef is read last.
        glyph = "".join(sorted((letter for letter, _ in group), key=lambda letter: letter not in _ALEFS))
        if edge is not None and box.left - edge > 0.19 * size:
            text += " "
        text += glyph
        if not unicodedata.combining(glyph[0]):
            edge = box.right
    return " ".join(text.split())


def _reversed(seen: str) -> str:
    text = "".join(reversed(_FORWARD_RUN.findall(seen)))
    # Some files store a bracket as it looks, and others as it is meant.
    if re.match(r"[^()\[\]]*[)\]].*[(\[]", text):
        return text.translate(_MIRRORED)
    return text
