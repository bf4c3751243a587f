"""Fonts that draw other characters than a file stores: an "m" in Symbol is the μ of "5 μg"."""

from __future__ import annotations

_PRIVATE_COPY = 0xF000  # Word stores a symbol under its plain code, or this much higher
_UNKNOWN = "\ufffd"


def _table(codes: bytes, characters: str) -> dict[int, str]:
    return dict(zip(codes, characters, strict=True))


_AS_TYPED = "0123456789!#%&()+,./:;<=>?[]_{|}"
_FONTS = {
    "Symbol": _table(_AS_TYPED.encode(), _AS_TYPED)
    | _table(b"abcdefghijklmnopqrstuvwxyz", "αβχδεφγηιϕκλμνοπθρστυϖωξψζ")
    | _table(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ")
    | _table(b"\x2a\x2d\x7e\xa2\xa3\xb0\xb1\xb2\xb3\xb4\xb7\xb8\xb9\xbb\xbe\xd2\xd3\xd4", "*−~′≤°±″≥×•÷≠≈—®©™"),
    "Wingdings": _table(b"\x6f\x71\x72\xa8\x78\xfd\xfe\xfb\xfc\x9f\xa7", "☐☐☐☐☒☒☑✗✓•▪"),
    "Wingdings 2": _table(b"\xa3\x51\x53\x54\x52\x4f\x50", "☐☒☒☒☑✗✓"),
}


def symbol(font: str, code: int) -> str:
    return _FONTS.get(font, {}).get(code & 0xFF, _UNKNOWN)


def in_font(font: str, text: str) -> str:
    """What the text looks like in that font."""
    if font not in _FONTS:
        return text
    return "".join(symbol(font, ord(each)) if _is_drawn_by_code(each) else each for each in text)


def _is_drawn_by_code(character: str) -> bool:
    return not character.isspace() and ord(character) & ~0xFF in (0, _PRIVATE_COPY)
