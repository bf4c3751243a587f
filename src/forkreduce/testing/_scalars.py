"""Read a string, number, date or choice out of a passage, within a schema's limits."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from ._search import keywords, shortened

Schema = dict[str, Any]

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d? [A-Za-z]+,? \d{4}|[A-Za-z]+ \d\d?,? \d{4}")
_NEGATIVE = re.compile(r"(?:no|not|none|unknown|unclear|absent|missing|other|false|n/?a)(?![a-z])", re.IGNORECASE)
_PLACEHOLDERS = {
    "date": "1970-01-01",
    "date-time": "1970-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "P0D",
    "uuid": "00000000-0000-0000-0000-000000000000",
    "uri": "https://example.com/",
    "email": "nobody@example.com",
}


def is_negative(name: object) -> bool:
    return bool(_NEGATIVE.match(str(name)))


def choice(options: Sequence[Any], text: str, found: bool) -> Any:
    """The option that the text names. With nothing found, one such as "unknown"."""
    fitting = [option for option in options if is_negative(option) != found] or options
    words = keywords(text) if found else set()
    return max(fitting, key=lambda option: len(keywords(str(option)) & words))


def number_in(text: str) -> float | None:
    match = _NUMBER.search(text)
    return float(match[0].replace(",", "")[:300]) if match else None


def bounded(number: float, schema: Schema) -> float:
    whole = schema["type"] == "integer"
    step = schema.get("multipleOf", 1 if whole else 1e-6)
    low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + step)
    high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - step)
    number = min(max(number, low), high)
    if whole or "multipleOf" in schema:
        number = number // step * step
        number += step if number < low else 0
    return int(number) if whole else number


def has_format(schema: Schema) -> bool:
    return schema.get("format") in _PLACEHOLDERS


def placeholder(schema: Schema) -> str:
    return _PLACEHOLDERS[schema["format"]]


def date_in(text: str, schema: Schema) -> str | None:
    if not schema["format"].startswith("date"):
        return None
    for written in _DATE.findall(text):
        for layout in ("%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d %b %Y", "%b %d %Y"):
            with suppress(ValueError):
                day = datetime.strptime(written.replace(",", ""), layout).date()
                return day.isoformat() + placeholder(schema)[10:]
    return None


def sized(text: str, schema: Schema) -> str:
    return shortened(text, schema.get("maxLength", len(text))).ljust(schema.get("minLength", 0))
