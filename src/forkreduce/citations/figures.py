"""The numbers, amounts, percentages and dates in a text, by value and not by spelling."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

from text_to_num import alpha2digit

from ..types.amendments import KINDS
from .dates import Date, take_dates

_UNITS = {
    "%": r"%|per ?cent|pct|prozent|pour ?cent|por ciento",
    "dollar": r"[A-Z]{0,2}\$|USD|CAD|AUD|NZD|SGD|HKD|(?:U\.?S\.? |United States )?dollars?",
    "euro": r"€|EUR|euros?",
    "pound": r"£|GBP|pounds?",
    "yen": r"¥|JPY|CNY|RMB|yen|yuan",
    "franc": r"CHF|francs?",
    "crown": r"SEK|NOK|DKK|kr",
    "rupee": r"₹|INR|Rs|rupees?",
    "minute": r"minutes?|mins?",
    "hour": r"hours?|hrs?|stunden?|heures?",
    "day": r"days?|tagen?|jours?|días?",
    "week": r"weeks?|wochen?|semaines?",
    "month": r"months?|monat(?:en?)?|mois|meses",
    "year": r"years?|yrs?|anniversary|jahr(?:en?)?|ans|años?",
}
DURATIONS = ("minute", "hour", "day", "week", "month", "year")
CURRENCIES = tuple(unit for unit in _UNITS if unit not in ("%", *DURATIONS))
_SMALLER_UNITS = {"year": (12, "month"), "week": (7, "day")}
_PERIODS = {**dict.fromkeys(["annum", "annual", "annually", "yr", "p.a"], "year"), "mo": "month", "daily": "day"}
_PERIOD_BEFORE = re.compile(
    r"(?i)\b(annual|(?:hour|week|month|quarter|year|dai)ly) (?:\w+ ){0,2}\w+(?: of| is| shall be|:) $"
)
# Where a unit has several kinds, two figures differ if each names another.
_KINDS = re.compile(
    r"(?i)(?P<us>USD|US\$|U\.S\.|United States)|(?P<ca>CAD|CA?\$)|(?P<au>AUD|AU?\$)|(?P<nz>NZ)|(?P<sg>SG)|(?P<hk>HK)"
    r"|(?P<jp>JPY|yen)|(?P<cn>CNY|RMB|yuan)|(?P<se>SEK)|(?P<no>NOK)|(?P<dk>DKK)"
    r"|(?P<business>business|working)|(?P<calendar>calendar)"
)
_SCALES = {
    **dict.fromkeys(["k", "thousand"], Decimal(10**3)),
    **dict.fromkeys(["m", "mm", "mn", "mio", "mln", "million", "millionen", "millions"], Decimal(10**6)),
    **dict.fromkeys(["b", "bn", "mrd", "billion"], Decimal(10**9)),
    **dict.fromkeys(["cent", "cents"], Decimal("0.01")),
    "bps": Decimal("0.01"),
    "hundred": Decimal(100),
    "lakh": Decimal(10**5),
    "crore": Decimal(10**7),
    "trillion": Decimal(10**12),
}
_ONLY_WITH_MONEY = ("m", "mm", "b")

_ANY_UNIT = "|".join(_UNITS.values())
_ANY_CURRENCY = "|".join(_UNITS[unit] for unit in CURRENCIES)
_NUMBER = re.compile(
    rf"""(?:(?<![^\W\d])(?P<before>{_ANY_CURRENCY.replace(" ", "[ ]")})\.?\s?\(?|(?<!\w))
    (?P<digits>\d{{1,3}}(?:[ ']\d{{3}})+(?![\d])(?:[.,]\d+)? | \d+(?:[.,]\d+)* | (?<![\w.])\.\d+)
    (?P<ordinal>(?:st|nd|rd|th)\b)?
    (?:[ -](?P<over>\d)/(?P<under>\d\d?)(?![\d/]))?
    (?:\s?(?P<scale>{"|".join(sorted(_SCALES, key=len, reverse=True))})\b\.?)?
    (?:\)?[\s-]*(?:(?:business|calendar|working|consecutive|full|additional|contract|successive)\s+){{0,2}}
       (?P<after>{_ANY_UNIT.replace(" ", "[ ]")})(?!\w))?
    (?:\)?\s*(?:(?:per|an?|(?:for\s)?(?:each|every))\s(?:calendar\s|contract\s)?|/\s?)
       (?P<per>hour|day|week|month|mo|quarter|year|yr|annum)\b
       |\)?\s+(?P<per_word>(?:hour|week|month|quarter|year|annual|dai)ly|p\.a)\b)?""",
    re.VERBOSE | re.IGNORECASE,
)

_PLACES = (
    "clause|section|subsection|article|paragraph|schedule|exhibit|annex|appendix|attachment|amendment|page|item|part"
)
_PLACE_NUMBER = rf"\d+[a-z]?(?:[.-]\d+)*(?:\s?\(\w{{1,4}}\))*(?!\d|[.,]?\d|[\s-]*(?:{_ANY_UNIT})(?!\w))"
_AMENDMENT = (
    rf"\b(?:(?:{KINDS})s?|addenda)(?: agreement| order)?"
    rf"(?:\s*(?:nos?\.?|number|#)\s*|[\s_-](?=\d\d?\b)){_PLACE_NUMBER}"
    rf"(?:(?:,|,? and|,? or| &)\s*(?:no\.?\s*|#)?(?=\d\d?\b){_PLACE_NUMBER})*"
)
_REFERENCE = re.compile(
    rf"{_AMENDMENT}|"
    rf"(?:\b(?:{_PLACES})s|§§)\s*{_PLACE_NUMBER}(?:(?:,|,? and|,? or| to| through|\s?[-–&/])\s*{_PLACE_NUMBER})*"
    rf"|(?:\b(?:{_PLACES}|see|sec\.|art\.|cl\.|para\.|p\.)|§|¶)\s*(?:no\.\s*)?{_PLACE_NUMBER}"
    rf"(?:(?:,|,? and|,? or)\s*(?=\d\d?\b){_PLACE_NUMBER})*"
    rf"|\b(?:under|s\.|ss\.) (?=\d\d?\.\d){_PLACE_NUMBER}(?! ?(?:[mb]illion|x\b|times))"
    r"|(?<![\d.,])\d\d?(?:\.\d\d?){2,}(?![\d,])|\b\d\d?\.\d\d?(?:\([a-z]{1,4}\))+",
    re.IGNORECASE,
)
_LEADING_NUMBER = re.compile(rf"^ ?\d\d?(?:[.)]|\.\d\d?)\s(?=[A-Z][a-z])(?!(?i:{_ANY_UNIT}|[mb]illion))", re.MULTILINE)
_LIST_MARK = re.compile(
    rf"(?<!\S)(?:(?<![\d%] )\(\d\d?\)|\(\d\d?\.\d\d?\)|(?<![\d(] )\d\)(?= \w))(?![\s-]*(?i:{_ANY_UNIT}))"
)
# An answer counts these for itself, as in "there are two exceptions".
_COUNT = re.compile(
    r"(?i)\b(?:two|three|four|five|six) (?:\w+ )?"
    r"(?:parties|rights|exceptions|exclusions|conditions|cases|ways|grounds|reasons|clauses|sections|provisions|situations)\b"
)
# As in "one party" and "no one".
_PRONOUN_ONE = re.compile(
    rf"(?<!ty )(?<!and )(?<!point )(?<!hundred )\bone\b"
    rf"(?!$| (?:\(|and (?:a|one) half|half|point|hundred|thousand|[mb]illion|(?:business |calendar )?(?:{_ANY_UNIT})))",
    re.IGNORECASE,
)
_ENGLISH = re.compile(
    r"\b(?:the|of|and|or|to|is|are|be|shall|will|within|for|by|at|on|with|any|days?|due)\b", re.IGNORECASE
)
_OTHER_LANGUAGES = ("de", "fr", "es", "it", "nl", "pt")
_TIME = re.compile(r"\b(\d\d?):(\d\d)\b")


@dataclass(frozen=True)
class Number:
    """A number as it is written, with its unit and period where the text gives them."""

    text: str
    value: Decimal
    unit: str | None = None
    per: str | None = None
    kind: str | None = None
    """Which dollar it is, or whether days are business days."""

    def states(self, other: Number) -> bool:
        """Whether the other says the same, or the same with less detail."""
        if any(mine and theirs and mine != theirs for mine, theirs in [(self.per, other.per), (self.kind, other.kind)]):
            return False
        if self.unit == "day" and other.kind == "business" != self.kind:
            return False
        if self.unit and other.unit:
            return self.in_smallest_unit == other.in_smallest_unit
        is_share = self.unit == "%" and other.value < 1 and other.value * 100 == self.value
        return self.value == other.value or is_share

    @property
    def in_smallest_unit(self) -> tuple[Decimal, str | None]:
        """Years as months, and weeks as days."""
        factor, unit = _SMALLER_UNITS.get(self.unit or "", (1, self.unit))
        return self.value * factor, unit

    @property
    def currency_names(self) -> list[str]:
        """Its currency as written, such as "$" and "CAD"."""
        return re.findall(rf"(?i)(?<![^\W\d])(?:{_ANY_CURRENCY})(?![^\W\d])", self.text)


Figure = Number | Date


def is_stated(figure: Figure, evidence: Iterable[Figure], around: Iterable[Figure] = ()) -> bool:
    """Whether any figure of the evidence gives this one.

    A bare 500 gives "$500 a year" only if neither the evidence nor the text around it says otherwise of 500.
    """
    evidence = list(evidence)
    giving = [given for given in evidence if _gives(given, figure)]
    if not (giving and isinstance(figure, Number) and (figure.unit or figure.per)):
        return bool(giving)
    alike = [each for each in (*evidence, *around) if isinstance(each, Number) and each.value == figure.value]
    alike += [given for given in giving if isinstance(given, Number)]
    for detail in ("unit", "per"):
        if getattr(figure, detail):
            alike = [each for each in alike if getattr(each, detail)] or alike
    return any(each.states(figure) for each in alike)


def _gives(given: Figure, figure: Figure) -> bool:
    if isinstance(figure, Date):
        return isinstance(given, Date) and given.states(figure)
    if isinstance(given, Number):
        return given.states(figure)
    # A date also gives its year.
    return not figure.unit and any(year == figure.value for year, _, _ in given.readings)


@lru_cache(maxsize=4096)
def figures_claimed(text: str) -> tuple[Figure, ...]:
    """The figures that an answer states. Clause numbers, list numbers and the "one" of "one party" are none."""
    text = _COUNT.sub("", _PRONOUN_ONE.sub("", _unhyphenated(text)))
    return tuple(_figures(_LIST_MARK.sub(" ", _in_digits(text, "en")), is_claim=True))


@lru_cache(maxsize=4096)
def figures_given(text: str) -> tuple[Figure, ...]:
    """The figures that a source gives. Unless it is plainly English, number words of other languages count too."""
    text = _unhyphenated(text)
    languages = ("en",) if _ENGLISH.search(text) else ("en", *_OTHER_LANGUAGES)
    spellings = dict.fromkeys(_in_digits(text, language) for language in languages)
    if re.search(r"(?i)\b(?<!and )(?<!and a )(?<!and one )half\b", text):
        spellings["50%"] = None
    return tuple(figure for spelling in spellings for figure in _figures(spelling, is_claim=False))


def take_figures(text: str) -> tuple[list[Figure], str]:
    """The figures in an English text, and the text without them. A place such as "clause 4" stays, as one word."""
    text = _in_digits(_unhyphenated(text), "en")
    _, rest = take_dates(text)
    rest = _REFERENCE.sub(lambda place: re.sub(r"\W+", "_", f"_{place[0]}").rstrip("_"), rest)
    return list(_figures(text, is_claim=False)), _NUMBER.sub(" ", rest)


def units_named(text: str) -> set[str]:
    """The units that the text mentions, with or without a number."""
    return {unit for unit, names in _UNITS.items() if re.search(rf"(?i)(?<![^\W\d])(?:{names})(?![^\W\d])", text)}


def is_reference(text: str) -> bool:
    """Whether the text only names a place, as "Amendment No. 2" and "clause 4" do."""
    return bool(_REFERENCE.fullmatch(text.strip(" .,;")))


def _unhyphenated(text: str) -> str:
    """Plain spaces and digits, and "thirty-day" as two words."""
    text = re.sub(r"\s\s+", lambda run: "\n" if "\n" in run[0] else " ", text.encode(errors="replace").decode())
    text = _LEADING_NUMBER.sub("", re.sub(r"(?<=\d{60})\d+", "", text))
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text.replace("\u00ad", "-").replace("’", "'"))
    text = unicodedata.normalize("NFKC", re.sub("[²³¹⁰-⁹]+|~~.*?~~", " ", text)).replace("\u2044", "/")
    return re.sub(r"(?<=[^\W\d])-(?=[^\W\d])", " ", text)


def _in_digits(text: str, language: str) -> str:
    text = re.sub(r"(?i)basis points?|\bbps\b", "bps percent", text)
    text = re.sub(r"(?i)(?<![\d,.])(\d\d?(?:\.\d+)?)(\s?[-–]\s?| to )(?=[$€£]?[\d.]+ ([mb]illion))", r"\1 \3\2", text)
    # The library would read the scale of "5 million" as a number of its own.
    text = re.sub(r"(?i)(?<=\d)\)?\s+(?=(?:hundred|thousand|[mb]illion|trillion))", "", text)
    text = alpha2digit(re.sub(r"(?i)\bhalf a million\b", "500000", text), language, 0)
    text = re.sub(r"(?i)(?<=\d) and (?:a|1) half\b", ".5", text)
    text = re.sub(r"(?i)\b(?:1 )?half (?:of 1 |an? )?(?=percent|per cent|year)", "0.5 ", text)
    return re.sub(r"(?<=\d\.\d) 1000000(000)?\b", lambda match: "bn" if match[1] else "mn", text)


def _figures(text: str, *, is_claim: bool) -> Iterator[Figure]:
    dates, rest = take_dates(text)
    yield from dates
    rest = _TIME.sub(lambda time: f"{int(time[1]) % 12 or 12}.{time[2]}", _REFERENCE.sub(" ; ", rest))
    numbers: list[Number] = []
    end = 0
    for match in _NUMBER.finditer(rest):
        # "Third party" claims nothing, while "the tenth day" and "the 15th of each month" do.
        is_day_of_month = rest.startswith((" of each", " of every", " of the month"), match.end())
        if is_claim and match["ordinal"] and not (match["after"] or is_day_of_month):
            continue
        for number in _numbers(match, is_claim=is_claim):
            # "Thirty (30) days" is one figure, whose unit may stand with either half.
            if numbers and numbers[-1].value == number.value and rest[end : match.start()].strip() == "(":
                in_words = numbers.pop()
                number = replace(in_words, **{name: value for name, value in vars(number).items() if value})
            numbers.append(number)
        end = match.end()
    yield from numbers


def _numbers(match: re.Match[str], *, is_claim: bool) -> Iterator[Number]:
    unit = _unit_of(match["before"] or match["after"] or "")
    before = unit in CURRENCIES and _PERIOD_BEFORE.search(match.string, max(0, match.start() - 80), match.start())
    period = (match["per"] or match["per_word"] or (before[1] if before else "")).lower()
    kind = _KINDS.search(match.string, match.start(), max(match.end("after"), match.end("digits")))
    per = _PERIODS.get(period, period.removesuffix("ly")) or None
    scale = (match["scale"] or "").lower()
    if scale in _ONLY_WITH_MONEY and unit not in CURRENCIES:
        scale = ""
    for value in _values(match["digits"], unit, is_claim=is_claim):
        if match["over"] and int(match["under"]):
            value += Decimal(match["over"]) / Decimal(match["under"])
        yield Number(match[0].strip(" .()"), value * _SCALES.get(scale, 1), unit, per, kind.lastgroup if kind else None)


@lru_cache(maxsize=256)
def _unit_of(text: str) -> str | None:
    return next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, text, re.IGNORECASE)), None)


def _values(digits: str, unit: str | None, *, is_claim: bool) -> Iterator[Decimal]:
    """Usually one. A source's "100 200" may also be two numbers, and its "1,2,3" is a list."""
    if " " in digits and " 0" not in digits and not (is_claim or unit):
        for group in digits.split():
            yield from _values(group, unit, is_claim=is_claim)
    digits = re.sub("[ ']", "", digits)
    # Outside dollars and pounds, the point of "1.250 €" parts thousands.
    point_parts_thousands = unit in CURRENCIES and unit not in ("dollar", "pound")
    if re.fullmatch(r"[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?", digits):
        yield Decimal(digits.replace(",", ""))
    elif re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?", digits) and (
        point_parts_thousands or not re.fullmatch(r"\d+\.\d+", digits)
    ):
        yield Decimal(digits.replace(".", "").replace(",", "."))
    elif re.fullmatch(r"\d*[.,]?\d+", digits):
        yield Decimal(digits.replace(",", "."))
    else:
        yield from map(Decimal, re.split("[.,]", digits))
