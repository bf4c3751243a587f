"""Finding the dates in a text, however they are written."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache

from dateutil import parser

# English first, then German, French, Spanish, Italian, Dutch and Portuguese where they differ.
_MONTHS = (
    "january jan januar jänner janvier enero gennaio januari janeiro",
    "february feb februar février febrero febbraio februari fevereiro",
    "march mar märz mars marzo maart março",
    "april apr avril abril aprile",
    "may mai mayo maggio mei maio",
    "june jun juni juin junio giugno junho",
    "july jul juli juillet julio luglio julho",
    "august aug août agosto augustus",
    "september sep sept septembre septiembre settembre setembro",
    "october oct oktober octobre octubre ottobre outubro",
    "november nov novembre noviembre novembro",
    "december dec dezember décembre diciembre dicembre dezembro",
)
_NAMES = sorted(" ".join(_MONTHS).split(), key=len, reverse=True)
_MONTH = rf"(?i:{'|'.join(_NAMES)})\b\.?"
_DAY = r"\d\d?(?i:st|nd|rd|th|er|º|\.)?"
_YEAR = r"\d{4}(?![\d%]|[.,]\d)"
_DATE = re.compile(
    rf"""(?<![\w.,$€£/-])(?:
      \d{{4}}([-/.])\d\d?\1\d\d?(?!\d)(?:T[\d:.+Z-]+)?                   # 2021-03-03
    | \d\d?([-./])\d\d?\2{_YEAR} | \d\d?/\d\d?/\d\d(?![\d/])            # 3.3.2021, 3/3/21
    | \d\d?-{_MONTH}-\d\d(?:\d\d)?(?!\d)                                # 3-Mar-21
    | {_DAY}\s*(?i:day\s+)?(?i:(?:of|de)\s+)?{_MONTH}(?:,?\s*(?i:(?:of|de)\s+)?{_YEAR})?    # 3rd day of March, 2021
    | {_MONTH}\s*(?i:the\s+)?{_DAY}(?![\d%]|[.,]\d{{1,3}}(?!\d))(?:\s*,?\s*{_YEAR})?        # March 3, 2021
    | {_MONTH},?\s*(?i:(?:of|de)\s+)?{_YEAR}                            # March 2021
    | (?:{"|".join(names.split()[0].title() for names in _MONTHS).replace("May", "(?<=[a-z][ ])May")})\b
    )""",
    re.VERBOSE,
)
_IN_CHARACTERS = re.compile(r"(\d{4})\s*[年년]\s*(\d\d?)\s*[月월]\s*(\d\d?)\s*[日일]")
_FILLER = re.compile(r"(?i)(?<=\d)(?:st|nd|rd|th|er|º)|\b(?:day|of|de|the)\b|(?<![\d.])\.|\.(?!\d)|,|(?<=\d)T.*")
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 1, 2)


class _ManyLanguages(parser.parserinfo):
    MONTHS = [tuple(names.split()) for names in _MONTHS]  # type: ignore[misc]  # noqa: RUF012


_PARSER = parser.parser(_ManyLanguages())

Day = tuple[int | None, int, int | None]
"""The year, the month and the day. A text may leave out the first or the last."""


@dataclass(frozen=True)
class Date:
    """A date as it is written, and the days that it can mean. `3/4/2021` can mean two."""

    text: str
    readings: frozenset[Day]

    @classmethod
    def of(cls, day: date) -> Date:
        return cls(day.isoformat()[:10], frozenset([(day.year, day.month, day.day)]))

    def states(self, other: Date) -> bool:
        """Whether this date gives every part that the other does."""
        return any(
            all(part in (None, own) for part, own in zip(theirs, mine, strict=True))
            for mine in self.readings
            for theirs in other.readings
        )


def take_dates(text: str) -> tuple[list[Date], str]:
    """The dates in the text, and the text without them."""
    dates = []

    def take(match: re.Match[str]) -> str:
        readings = _readings(match[0])
        if not readings:
            return match[0]
        dates.append(Date(match[0].rstrip("."), readings))
        return " ; "

    rest = _DATE.sub(take, _IN_CHARACTERS.sub(r" \1-\2-\3 ", text))
    return dates, rest


@lru_cache(maxsize=4096)
def _readings(text: str) -> frozenset[Day]:
    # In "clause 30 may be changed", it is the verb.
    if "may" in text.split() and not re.search(r"\d{4}", text):
        return frozenset()
    orders = [False]
    if re.match(r"\d\d?[-./]\d", text):
        orders = [True] if "." in text else [False, True]
    readings = set()
    for day_first in orders:
        with suppress(ValueError, OverflowError):
            # The parser fills in what is missing, so a part that differs between two defaults was not stated.
            one, other = (_PARSER.parse(_FILLER.sub(" ", text), default, dayfirst=day_first) for default in _DEFAULTS)
            readings.add(
                (one.year if one.year == other.year else None, one.month, one.day if one.day == other.day else None)
            )
    return frozenset(readings)
