"""A model's answer and a person's label as values of the question's type, which can be compared."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from ..checklist.questions import ANSWER_TYPES, Kind
from ..checklist.sheets import word
from ..citations.dates import take_dates
from ..citations.figures import Number, figures_claimed, figures_given
from ..results.amounts import is_number
from ..results.items import Item, Status
from ..results.parts import text_of
from .labels import Label, TypedNumber
from .texts import is_same_number, items_said, says

Value = bool | Number | datetime.date | str | tuple[str, ...] | None
"""None says that the document gives no answer. A tuple holds a list's items."""

_KINDS = {output: kind for kind, output in ANSWER_TYPES.items()}
_ABSENT = re.compile(
    r"(?i)[-–—\s]*|\W*(?:not[\s_-]*(?:found|stated|specified|mentioned|addressed|applicable|present|in the pages read)"
    r"|#?n[/.]?a|none|null|nan|absent|silent|no answer)\W*"
)
_YES = re.compile(r"(?i)(?:yes|y|true|t|1(?:\.0+)?|x|ja|wahr|oui|vrai|s[ií]|[✓✔☑✅]\ufe0f?)[.!]?|yes\s*[-–—,.:;(].*")
_NO = re.compile(r"(?i)(?:no|n|false|f|0(?:\.0+)?|nein|falsch|non|faux|[✗✘❌])[.!]?|no\s*[-–—,.:;(].*")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_NEGATIVE = re.compile(r"(?i)^(?:\D{0,4}[-−–]\D{0,4}\d|minus |\([^()]*\)$)|\d-$")
_BOUND = re.compile(r"(?i)[<>≠]|\b(?:not|no)\b(?! (?:more|less|later|fewer) than)")
_ITEM_BREAK = re.compile(r"[\r\n;|]")
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+")


def kind_of(item: Item) -> Kind:
    """The type of a checklist's question, or else the one that the answer's value suggests."""
    query = item.result.query if item.result else None
    if item.is_list or isinstance(item.value, list | tuple | set):
        return "list"
    if query and query.output in _KINDS:
        return _KINDS[query.output]
    if isinstance(item.value, bool):
        return "yes/no"
    if isinstance(item.value, datetime.date):
        return "date"
    return "number" if is_number(item.value) else "text"


def answer_value(item: Item) -> Value:
    """What the model answered."""
    value = item.value
    if item.is_list:
        return tuple(entry.text() for entry in item.entries if entry.id) or None
    if item.found_nothing or item.status is Status.NOT_APPLICABLE:
        return None
    if is_number(value):
        number = Decimal(str(value))
        shown = [] if "(" in item.gist else _numbers(item.gist)
        return replace(shown[0], value=number) if shown else Number("", number)
    if isinstance(value, datetime.date):
        return datetime.date(value.year, value.month, value.day)
    if isinstance(value, list | tuple | set):
        return tuple(filter(None, map(text_of, value))) or None
    if isinstance(value, bool):
        return value
    has_answer_field = item.result is not None and hasattr(item.result.output, "answer")
    return (text_of(value) if has_answer_field else item.gist).strip() or None


def is_absent(text: str) -> bool:
    return bool(_ABSENT.fullmatch(text))


def label_value(label: Label, item: Item) -> Value:
    """What a label says of this question. Raises `ValueError`, with the end of a sentence, if that is unclear."""
    kind, text = kind_of(item), "\n".join(label.answers)
    if kind == "choice" and (choice := _choice(text, item)):
        return choice
    if is_absent(text):
        return None
    if kind == "list":
        pieces = label.answers if len(label.answers) > 1 else _ITEM_BREAK.split(text)
        return tuple(_BULLET.sub("", piece.strip()) for piece in pieces if not is_absent(piece)) or None
    if kind == "text":
        return text
    if len(label.answers) > 1:
        raise ValueError("gives several answers to a question that takes one.")
    if kind == "yes/no":
        return _yes_or_no(text)
    if kind == "number":
        return _number(label.answers[0], label.has_decimal_commas)
    if kind == "date":
        return _date(text, label.is_day_first)
    raise ValueError(f"is not one of the question's choices: {', '.join(_choices(item))}.")


def agrees(answer: Value, label: Value, kind: Kind) -> bool:
    """Whether the answer is right, if the label is."""
    if type(answer) is type(label) and answer == label:
        return True
    if isinstance(answer, Number) and isinstance(label, Number):
        return is_same_number(answer, label)
    if isinstance(answer, tuple) and isinstance(label, tuple):
        return len(answer) == len(label) == items_said(answer, label)
    if isinstance(answer, str) and isinstance(label, str):
        return answer.casefold().split() == label.casefold().split() if kind == "choice" else says(answer, label)
    # The model may have written "None", as the label does.
    return kind == "text" and isinstance(answer, str) and label is None and is_absent(answer)


def _choices(item: Item) -> Sequence[str]:
    return list(item.result.query.meta.get("choices", ())) if item.result and item.result.query else []


def _choice(text: str, item: Item) -> str | None:
    """Punctuation counts only where it tells two choices apart, as in "A" and "A+"."""
    exact = [choice for choice in _choices(item) if choice.casefold().split() == text.casefold().split()]
    alike = [choice for choice in _choices(item) if word(choice) == word(text) != ""]
    is_clear = exact or (len(alike) == 1 and not re.search(r"\d", text))
    return (exact or alike)[0] if is_clear else None


def _yes_or_no(text: str) -> bool:
    if not (_YES.fullmatch(text) or _NO.fullmatch(text)):
        raise ValueError('is not yes, no or "not found".')
    return bool(_YES.fullmatch(text))


def _numbers(text: str) -> list[Number]:
    figures = figures_claimed(text.lower()) or figures_given(text.lower())
    return [figure for figure in figures if isinstance(figure, Number)]


def _number(text: str, has_decimal_commas: bool) -> Number:
    marks = "[.,]" if has_decimal_commas else r"(?<![$£]\d)(?<![$£]\d\d)(?<![$£]\d{3})\."
    unclear = re.search(rf"(?<![\d.,])([1-9]\d{{0,2}}){marks}(\d{{3}})(?![\d.,]| ?%)", text)
    if unclear and not isinstance(text, TypedNumber):
        whole, rest = unclear.groups()
        raise ValueError(f"can be read in two ways. Write {whole}{rest} or {whole}.{rest}0.")
    if _PLAIN_NUMBER.fullmatch(text):
        return Number(text, Decimal(text))
    numbers = _numbers(text)
    if len({number.value for number in numbers}) != 1 or _BOUND.search(text):
        raise ValueError('is not one number, or "not found".')
    return replace(numbers[0], value=-numbers[0].value) if _NEGATIVE.search(text) else numbers[0]


def _date(text: str, is_day_first: bool | None) -> datetime.date:
    with suppress(ValueError):
        return datetime.datetime.fromisoformat(text).date()
    dates, _ = take_dates(text)
    readings = {reading for date in dates for reading in date.readings}
    days = sorted(datetime.date(year, month, day) for year, month, day in readings if year and day)
    if len(dates) != 1 or not days or _BOUND.search(text):
        raise ValueError('is not one whole date, or "not found". Write it as 2027-03-31.')
    if len(days) == 1:
        return days[0]
    if is_day_first is None:
        raise ValueError(f"can be read in two ways. Write {days[0]} or {days[1]}.")
    first = int(re.split(r"\D", dates[0].text)[0])
    return next(day for day in days if first == (day.day if is_day_first else day.month))
