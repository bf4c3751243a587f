"""How HTML and Word formatting that carries meaning is written as text."""

from __future__ import annotations

import re
from collections.abc import Iterable

HIDDEN_TEXT_NOTE = "It has hidden text, which was left out."

_RAISED = str.maketrans("0123456789+-−()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def raised(text: str) -> str:
    """Keeps 10² from reading as 102."""
    return text.translate(_RAISED)


def lowered(text: str) -> str:
    return text.translate(_LOWERED)


def struck(text: str) -> str:
    return text.replace(text.strip(), f"~~{text.strip()}~~") if text.strip() else text


def table_text(rows: Iterable[list[str]]) -> str:
    """A line for each row. Empty cells stay, so that a value keeps its column."""
    return "\n".join(" | ".join(row) for row in rows if any(row))


def is_same_colour(first: str, second: str) -> bool:
    """Whether the eye cannot tell two colours apart. Each is six hex digits, a name, or empty if it is not known."""
    if not re.fullmatch(r"[0-9a-f]{6} [0-9a-f]{6}", f"{first} {second}"):
        return bool(first) and first == second
    return all(abs(one - other) <= 8 for one, other in zip(bytes.fromhex(first), bytes.fromhex(second), strict=True))


def is_page_sized(width: float, height: float) -> bool:
    """Two fifths of an A4 page, in points. A photograph or chart across the text's width is smaller."""
    return width * height > 0.4 * 595 * 842


def may_hold_text(width: float, height: float) -> bool:
    """Whether a picture of this size, in points, is larger than a logo or a signature."""
    return (width >= 216 and height >= 60) or (width >= 144 and height >= 216) or (width >= 360 and height >= 30)


def numeral(number: int, style: str) -> str:
    """Write a list number in the style of "1", "a", "A", "i" or "I"."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    text = _roman(number) if style in "iI" else chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    return text.upper() if style.isupper() else text


def _roman(number: int) -> str:
    text = ""
    for letters, value in _ROMAN.items():
        count, number = divmod(number, value)
        text += letters * count
    return text


def integer(text: str | None, default: int) -> int:
    """An attribute's number. Browsers and Word both pass over one that is malformed."""
    try:
        return int(text or "")
    except ValueError:
        return default
