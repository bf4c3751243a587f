"""Where a quote may start and end: never inside a word or a number."""

from __future__ import annotations

import re
import unicodedata

from .folding import Translation
from .qualifiers import cuts_qualifier

_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
    "\u3005-\u3007\u3040-\u312f\u31f0-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"  # Chinese, Japanese
)

_SHAPES_BY_HAND = {
    **dict.fromkeys("-\u2010\u2011\uff0d", "-"),
    **dict.fromkeys("\u2012\u2013\u2212", "~"),
    **dict.fromkeys("'\u2019", "'"),
    **dict.fromkeys(".\uff0e", "."),
    **dict.fromkeys(",:/\u2044\u066b\u066c", ","),
    **dict.fromkeys("\n\r", "\n"),
    **dict.fromkeys("〇零一二三四五六七八九十百千万萬亿億两壹贰叁肆伍陆柒捌玖拾佰仟", "#"),
    **dict.fromkeys("nN", "n"),
    **dict.fromkeys("tT", "t"),
    **dict.fromkeys("⁺⁻", "^"),
    "\u00ad": "_",
}
_SHAPES_BY_CATEGORY = {"Nd": "9", "No": "^", "Sc": "$", "Zs": " ", "Cf": ""}

# What holds two parts of a word or number together, written in shapes.
_JOINT = re.compile(
    r"""
      (?<=[ant]) [-_]\ *\n\s* (?=[ant])             # a word broken at a line's end
    | (?<=[ant9]) (?:-|_*) (?=[ant9])               # in|eligible, 1|500, non|-|binding
    | (?<=n) ' (?=t)                                # can|'|t
    | (?<=9) [.,'~] (?=9)                           # 3|.|75, 1|,|500, 5|–|10
    | (?<=9) (?<!9{4}) (?<![.,]9) (?<![.,]99) \  (?=999(?!9))   # 1| |500
    | (?<=[ant9^]) (?<![ant]{3}) (?=\^)             # 10|², m|², but not a footnote mark after a word
    | (?<=[-~]) (?<![ant9^~-].) \$?\.? (?=9)        # -|500
    | (?<=\.) (?<![ant9.?].) (?=9)                  # .|5
    | (?<=[9\#]) (?=\#)                             # 一千|五百
    """,
    re.VERBOSE,
)
_REACH = 16

# A hyphen, then a few lines of the margins with the page number among them, then the rest of the word.
_MARGIN_LINES = r"(?:[^\sa-z].*\n\s*){0,2}"
_BROKEN_OVER_PAGES = re.compile(
    rf"(?<=[^\W\d_])[-\u2010\u00ad][^\S\n]*\n\s*{_MARGIN_LINES}(?:[-–—] ?|[Pp]age )?\d[\d of/–—\r-]*\n\s*"
    rf"{_MARGIN_LINES}(?=[a-zß-ÿа-я])"
)
_PAGE_REACH = 400
# Files often lose the space after a clause's number, as in "22.1This Agreement".
_CLAUSE_NUMBER = re.compile(r"(?<![^\s(])\d{1,3}(?:(?:\.\d{1,3})+\.?|\.)$")


def is_unspaced(character: str) -> bool:
    """Whether it is a letter of a script that puts no spaces between words."""
    return bool(_UNSPACED.match(character)) and not character.isdecimal()


def _shape(character: str) -> str:
    if character in _SHAPES_BY_HAND:
        return _SHAPES_BY_HAND[character]
    category = unicodedata.category(character)
    if category[0] in "LM":
        return "?" if is_unspaced(character) else "a"
    return _SHAPES_BY_CATEGORY.get(category, "(" if category in ("Ps", "Pi") else "?")


_SHAPES = Translation(_shape)


def is_boundary(text: str, offset: int) -> bool:
    before = text[max(offset - _REACH, 0) : offset].translate(_SHAPES)
    shapes = before + text[offset : offset + _REACH].translate(_SHAPES)
    cut = len(before)
    if shapes[max(cut - 1, 0) : cut + 1] == "aa":
        return False
    if _starts_after_clause_number(text, offset):
        return True
    joints = [(cut, joint) for joint in _JOINT.finditer(shapes)]
    if "\n" in shapes[max(cut - 3, 0) : cut + 3]:
        breaks = _BROKEN_OVER_PAGES.finditer(text, max(offset - _PAGE_REACH, 0), offset + _PAGE_REACH)
        joints += [(offset, joint) for joint in breaks]
    return not any(joint.start() <= at <= joint.end() for at, joint in joints) and not cuts_qualifier(text, offset)


def _starts_after_clause_number(text: str, offset: int) -> bool:
    """A capital must start a word of some length, so that the "M" of "2.5MW" or "1.5Million" does not count."""
    word = re.match(r"A |[A-Z][a-z]+|[A-Z]{4,}", text[offset : offset + _REACH])
    if not word or re.match(r"[MB]illion|Thousand|[KMGT][bw]|Bn|Mio|Mn", word[0], re.IGNORECASE):
        return False
    return bool(_CLAUSE_NUMBER.search(text, max(offset - _REACH, 0), offset))
