"""What changes the sense of the word or figure beside it, though no letter or digit touches another."""

from __future__ import annotations

import re

_REACH = 80

_CURRENCY = r"(?:[A-Z]{0,3}[$€£¥₹]|[A-Z]{3})"
_SCALE = r"(?i:hundred|thousand|[mb]illion|trillion|milliard|lakh|crore)"
_SCALE_OF_DIGITS = rf"(?:(?i:{_SCALE}(?:s|en)?|bn|mn|mln|mio|mrd)|MM)\b"
_TENS = r"(?i:(?:twen|thir|for|fif|six|seven|eigh|nine)ty)"
_ONES = r"(?i:one|two|three|four|five|six|seven|eight|nine)"
_TEENS = r"(?i:ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen)"
_SPELLED = rf"\b(?=\w)(?:{_ONES}|{_TEENS}|{_TENS}|{_SCALE}|(?i:zero|half|quarter))\b"
_UNIT = r"(?:[^\W\d_]|[$€£¥₹%‰°])+[²³23]?"

# A quote may not start or end in a pattern's group, or at either end of it.
_JOINTS = [
    re.compile(pattern)
    for pattern in (
        r"\b(?i:non)([-\u2010-\u2013\s]+)\w",  # non|- |transferable, as PDF exports write it
        r"\w(~~[^\s~]+~~)\w",  # 1|~~0~~|5, a redline's 15
        # Signs
        rf"(?:[<≤≥±≈−]|[<>]=|>(?! )|(?<=[ (])>)( ?{_CURRENCY}? ?)\.?\d",  # <|5, but not Markdown's "> 5"
        rf"\+(/?- ?{_CURRENCY}? ?)\.?\d",  # +|/-|5
        rf"(?<!\w)[-–]({_CURRENCY} ?)\d",  # -|EUR |500
        r"\d[.,]\d\d()-(?!\S)",  # 500.00|-, as ledgers print it
        # (|500) may be a loss, unless it repeats a number in words, as in "thirty (30)" or "five dollars ($5)".
        rf"{_SPELLED}(?:[^()]{{0,30}}\b(?i:dollars?|euros?|pounds?|sterling|yen|(?:per)?cents?))?\s*\("
        rf"|\(( ?{_CURRENCY}? ?)(?=\.?\d(?:[\d.,'\xa0\u202f]| \d)* ?(?:%|[kKmM]|{_SCALE_OF_DIGITS})?[ |]*\))",
        r"[$€£¥₹]( ?)\(\d",  # $|(500)
        # Sizes
        rf"\d\)?(\s*){_SCALE_OF_DIGITS}",  # 5| |million
        rf"{_SPELLED}(\s+)(?={_SCALE}\b)",  # two| |hundred
        rf"\b{_SCALE}(\s+(?i:and\s+)?)(?={_SPELLED})",  # hundred| and |twenty
        rf"\b{_TENS}(\s+){_ONES}\b",  # twenty| |five
        r"\d( )(?:\d/\d\d?(?![\d/])|[¼-¾⅐-⅞])",  # 1| |1/2
        r"\d([-–] *\r?\n)\d",  # a range broken at a line's end
        r"\d( ?[×x] ?)(?=10[\^⁰¹²³⁴-⁹⁻])",  # 5| × |10⁶
        r"\d(\^\(?-?|[eE]\+)\d",  # 10|^|6
        # Units
        r"\d(\s?)[%‰°]",  # 5|%
        r"°()[CF]\b",  # 5°|C
        r"[A-Z](\$ ?)\d",  # HK|$|500
        # 5 mg|/|kg and $500|/|month, but not "and/or", a signature's /s/, or "EUR 5 / USD 6"
        rf"\d\)?(?:\s?{_UNIT}(?:[\s/]{_UNIT})?)?(/(?!s/|or\b)(?=[^\W_])| / (?=[a-z])|·(?=[^\W\d_]))",
    )
]


def cuts_qualifier(text: str, offset: int) -> bool:
    start = max(offset - _REACH, 0)
    # Most quotes start and end with a sentence, where none of the patterns can match.
    before = text[start:offset].rstrip()
    if before.endswith((".", ";", ":")) and text[start + len(before) : start + len(before) + 1].isspace():
        return False
    matches = (match for joint in _JOINTS for match in joint.finditer(text, start, offset + _REACH))
    return any(match.start(1) <= offset <= match.end(1) for match in matches)
