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

_LETTER = r"[^\W\d_]|[\u0300-\u036f]"
_WORD_BREAK = re.compile(rf"(?<={_LETTER})[-{_SOFT_HYPHEN}][^\S\n]*\n\s*(?={_LETTER})")
_MAYBE_HYPHEN = "\x00"
_TOKEN = re.compile(r"""(?:(?<![\w-])-(?=\d))?(?:\w|[\x00\u0300-\u036f]|(?<=\d)[.,:/](?=\d)|(?<=\w)'(?=\w))+|[^\s"']""")
_QUOTATION_MARK = re.compile(r"""(?<!\w)'|'(?!\w)|\"""")
_OPENING_MARK = re.compile(r"""(?<!\w)["']\s?\w""")
_FEET_OR_INCHES = re.compile(r"""\d["']""")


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
    plain, passage = quote.translate(_PLAIN).strip(), text[start:end].translate(_PLAIN)
    marks = [mark.start() for mark in _QUOTATION_MARK.finditer(passage)]
    lead = len(plain) - len(plain.lstrip("-\"' "))
    trail = len(plain) - len(plain.rstrip("-\"' "))
    # A quotation mark inside the passage brings its partner from just outside.
    lead += bool(marks) and passage[marks[0] - 1] != " "
    trail += bool(marks) and passage[marks[-1] + 1 : marks[-1] + 2] != " "
    for before, after in product(range(min(lead, start, 4), -1, -1), range(min(trail, len(text) - end, 4), -1, -1)):
        edges = text[start - before : start][:1] + text[end : end + after][-1:]
        candidate = text[start - before : end + after]
        if not any(map(str.isspace, edges)) and _same_wording(candidate.translate(_PLAIN), plain):
            return start - before, end + after
    return None


def _same_wording(source: str, quote: str) -> bool:
    wording = _tokens(_WORD_BREAK.sub(_MAYBE_HYPHEN, source))
    pattern = "(?: - )?".join(map(re.escape, wording.split(_MAYBE_HYPHEN)))
    return bool(re.fullmatch(pattern, _tokens(quote))) and _same_measures(source, quote)


def _tokens(plain: str) -> str:
    """Words, numbers and punctuation with one space between each, and no quotation marks."""
    plain = re.sub(rf"{_SOFT_HYPHEN}(?:[^\S\n]*\n\s*)?", "", plain)
    return " ".join(_TOKEN.findall(re.sub("-+", "-", plain).translate(_SPACED)))


def _same_measures(source: str, quote: str) -> bool:
    """Where no quotation is open, a mark after a digit is a unit, and 6' is not 6"."""
    if _OPENING_MARK.search(source) or _OPENING_MARK.search(quote):
        return True
    return _FEET_OR_INCHES.findall(source) == _FEET_OR_INCHES.findall(quote)
