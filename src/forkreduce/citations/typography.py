"""Tell when two passages differ only in how they are typeset."""

from __future__ import annotations

import re
import unicodedata
from itertools import product

from .boundaries import is_unspaced
from .folding import Translation

_SOFT_HYPHEN = "\u00ad"
_PLAIN_BY_HAND = {
    **dict.fromkeys("‘’‚‛‹›`´ʼ′", "'"),
    **dict.fromkeys("“”„‟«»″「」『』", '"'),
    "\u2212": "-",
    "。": ".",
    "、": ",",
    "ς": "σ",
    _SOFT_HYPHEN: _SOFT_HYPHEN,
}
# Unicode counts these as variants of plain characters, but 10² is not 102.
_MEANINGFUL_FORMS = ("<super>", "<sub>", "<fraction>", "<circle>")

_WIDEST_EDGE = 4
_LETTER = r"[^\W\d_]|[\u0300-\u036f]"
_WORD_BREAK = re.compile(rf"(?<={_LETTER})[-{_SOFT_HYPHEN}][^\S\n]*\n\s*(?={_LETTER})")
_MAYBE_HYPHEN = "\x00"
_TOKEN = re.compile(r"""(?:(?<![\w-])-(?=\d))?(?:\w|[\x00\u0300-\u036f]|(?<=\d)[.,:/](?=\d)|(?<=\w)'(?=\w))+|[^\s"']""")
_QUOTATION_MARK = re.compile(r"""(?<!\w)'|'(?!\w)|\"""")
_OPENING_MARK = re.compile(r"""(?<![\w"'])["']""")
_FEET_OR_INCHES = re.compile(r"""\d["']""")
_CASED_UNIT = re.compile(r"\d[\s-]*([mM](?:Wh?|Hz|Pa|[gJVA])|[kKMGT][bB](?:ps)?)\b")


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if character in _PLAIN_BY_HAND:
        return _PLAIN_BY_HAND[character]
    if category in ("Cf", "Pd"):
        return "-" if category == "Pd" else ""
    if unicodedata.decomposition(character).startswith(_MEANINGFUL_FORMS):
        return character
    return unicodedata.normalize("NFKD", character).lower()


_PLAIN = Translation(_plain)
_SKELETON = Translation(lambda character: re.sub(rf"""[\s"'{_SOFT_HYPHEN}-]""", "", _plain(character)))
_SPACED = Translation(lambda character: f" {character} " if is_unspaced(character) else character)


def skeleton(text: str) -> str:
    """What no typesetting changes. Equal skeletons only nominate a passage; `respelled` decides."""
    return text.translate(_SKELETON)


def respelled(quote: str, text: str, start: int, end: int) -> tuple[int, int] | None:
    """Widen a skeleton's range to the quote's own dashes and quotation marks. None if the wording differs."""
    if _CASED_UNIT.findall(quote) != _CASED_UNIT.findall(text[start:end]):  # 5 mW is not 5 MW
        return None
    plain, passage = quote.translate(_PLAIN).strip(), text[start:end].translate(_PLAIN)
    before = _edge_widths(plain, passage, text[max(start - _WIDEST_EDGE, 0) : start][::-1])
    after = _edge_widths(plain[::-1], passage[::-1], text[end : end + _WIDEST_EDGE])
    ranges = ((start - left, end + right) for left, right in product(before, after))
    return next((found for found in ranges if _same_wording(text[slice(*found)].translate(_PLAIN), plain)), None)


def _edge_widths(quote: str, passage: str, outside: str) -> list[int]:
    """How many characters just outside the passage may belong to it, most first. All three read from that edge."""
    width = len(quote) - len(quote.lstrip("-\"' "))
    # A quotation that closes inside the passage brings its opening mark along.
    mark = _QUOTATION_MARK.search(passage)
    width += bool(mark and passage[mark.start() - 1] != " ")
    # French puts a space inside its quotation marks.
    width += bool(width and outside[:1].isspace() and outside[1:2] in ("«", "»"))
    edges = (outside[:size] for size in range(min(width, len(outside)), -1, -1))
    return [len(edge) for edge in edges if not skeleton(edge) and not edge[-1:].isspace()]


def _same_wording(source: str, quote: str) -> bool:
    wording = _tokens(_WORD_BREAK.sub(_MAYBE_HYPHEN, source))
    pattern = "(?: - )?".join(map(re.escape, wording.split(_MAYBE_HYPHEN)))
    return bool(re.fullmatch(pattern, _tokens(quote))) and _same_measures(source, quote)


def _tokens(plain: str) -> str:
    """Words, numbers and punctuation with one space between each, and no quotation marks."""
    # Between digits nothing is hyphenated, so a soft hyphen there is a real one that a converter got wrong.
    plain = re.sub(rf"(?<=\d){_SOFT_HYPHEN}(?=\s*\d)", "-", plain)
    plain = re.sub(rf"{_SOFT_HYPHEN}(?:[^\S\n]*\n\s*)?", "", plain)
    return " ".join(_TOKEN.findall(re.sub("-+", "-", plain).translate(_SPACED)))


def _same_measures(source: str, quote: str) -> bool:
    """Where no quotation is open, a mark after a digit is a unit, and 6' is not 6"."""
    if _OPENING_MARK.search(source) or _OPENING_MARK.search(quote):
        return True
    return _FEET_OR_INCHES.findall(source) == _FEET_OR_INCHES.findall(quote)
