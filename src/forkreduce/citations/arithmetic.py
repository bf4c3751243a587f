"""Figures that a source does not state, but that one step of arithmetic gives from those that it does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import permutations, product

from dateutil.relativedelta import relativedelta

from .dates import Date
from .figures import CURRENCIES, Figure, Number

_MOST_FIGURES = 12
"""Among more, almost any number could be worked out by chance."""
_A_YEAR = {"month": 12, "quarter": 4}


def worked_out(given: Sequence[Figure]) -> Iterator[Figure]:
    """A date moved by a period, a sum, a difference, a product, a share, and a change of unit."""
    numbers = list({figure.in_smallest_unit: figure for figure in given if isinstance(figure, Number)}.values())
    dates = [figure for figure in given if isinstance(figure, Date)]
    if len(numbers) + len(dates) > _MOST_FIGURES:
        return
    for start, period in product(dates, numbers):
        yield from _moved(start, period)
    for number in numbers:
        yield Number("", *number.in_smallest_unit, number.per, number.kind)
        if number.per in _A_YEAR:
            yield Number("", number.value * _A_YEAR[number.per], number.unit, "year")
        if number.per == "year":
            yield Number("", number.value / 12, number.unit, "month")
    for first, second in permutations(numbers, 2):
        yield from _combined(first, second)


def _moved(start: Date, period: Number) -> Iterator[Date]:
    amount, unit = period.in_smallest_unit
    if unit not in ("day", "month") or amount != int(amount):
        return
    step = relativedelta(days=int(amount)) if unit == "day" else relativedelta(months=int(amount))
    for year, month, day in start.readings:
        if year is None or day is None:
            continue
        with suppress(ValueError, OverflowError):
            first = date(year, month, day)
            # A term may end on its anniversary, or on the day before.
            yield from map(Date.of, (first + step, first + step - timedelta(days=1), first - step))


def _combined(first: Number, second: Number) -> Iterator[Number]:
    (one, unit), (other, other_unit) = first.in_smallest_unit, second.in_smallest_unit
    if unit and unit == other_unit:
        yield Number("", one + other, unit)
        yield Number("", one - other, unit)
        if first.unit == second.unit:
            yield Number("", first.value + second.value, first.unit)
    elif unit in CURRENCIES and other_unit == "%":
        yield Number("", one * other / 100, unit)
        yield Number("", one * (100 + other) / 100, unit)
        yield Number("", one * (100 - other) / 100, unit)
    elif unit in CURRENCIES and first.per and first.per == other_unit:
        yield Number("", one * other, unit)
    elif unit in CURRENCIES and (second.unit is None or second.unit == first.per):
        yield Number("", one * second.value, unit)
