"""A number as a reader wants it: with thousands separators, and with its unit where the text leaves no doubt."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TypeGuard

from ..citations.figures import CURRENCIES, DURATIONS, Number, figures_given, units_named

_NAMES_AN_ID = re.compile(
    r"\b(?:ids?|identifier|codes?|zip|postcode|(?:tele)?phone|fax|ref|reference|cik|ein|duns|no|nr|numbers?(?! of))\b"
)


def is_number(value: object) -> TypeGuard[int | float | Decimal]:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool) and Decimal(value).is_finite()


def number_text(value: int | float | Decimal, name: str = "") -> str:
    """Such as "125,000,000". What may be a year stays as it is, and so does a number whose `name` makes it an id."""
    number = _exact(value)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()
    is_whole = number == number.to_integral_value()
    if is_whole and (1000 <= number < 2200 or _NAMES_AN_ID.search(words)):
        return f"{number:f}"
    return f"{number:,f}"


def with_unit(value: int | float | Decimal, question: str, detail: str, quotes: Sequence[str]) -> str:
    """Such as "30 days". Where the unit is in doubt, the number is followed by the answer's own detail."""
    number = _exact(value)
    stated = _stated(number, [detail])
    if not stated:
        stated = _stated(number, quotes)
        # An answer of 12, in months, must not take its unit from the "12 days" of a quote that also says "one year".
        wanted = units_named(detail) or units_named(question)
        converted = [each for each in _numbers(quotes) if each.in_smallest_unit[0] == number]
        stated = [*stated, *converted] if all(each.unit in wanted or not wanted for each in stated) else []
    if len({(each.value, each.unit, each.kind, each.per) for each in stated}) == 1 and stated[0].unit:
        return _written(replace(stated[0], value=number))
    plain = number_text(value, question)
    return f"{plain} ({detail.removesuffix('.')})" if detail else plain


def _exact(value: int | float | Decimal) -> Decimal:
    return Decimal(str(value).removesuffix(".0"))


def _numbers(texts: Sequence[str]) -> list[Number]:
    return [figure for text in texts for figure in figures_given(text) if isinstance(figure, Number)]


def _stated(number: Decimal, texts: Sequence[str]) -> list[Number]:
    return [each for each in _numbers(texts) if each.value == number]


def _written(number: Number) -> str:
    text = f"{number.value:,f}"
    if number.unit in DURATIONS:
        unit = number.unit if number.value == 1 else f"{number.unit}s"
        text = " ".join(filter(None, (text, number.kind, unit)))
    elif number.unit in CURRENCIES:
        for name in number.currency_names:
            text = f"{text} {name}" if name[-1].isalpha() else f"{name}{text}"
    else:
        text += "%"
    return f"{text} per {number.per}" if number.per else text
