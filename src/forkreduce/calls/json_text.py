"""Finding JSON where models put it: amid prose, after their reasoning, or inside a string."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence

from pydantic import JsonValue, ValidationError

_THINK, _END_THINK = "<think>", "</think>"
# Braces and brackets in prose, such as {name} or [1], start nothing. JSON with a fault in its first key does.
_OBJECT = r"""(?:\[\s*)?\{\s*(?:["'}]|\w+\s*:|/[/*]|\Z)"""
_STARTS_OBJECT = re.compile(rf"</?think>|{_OBJECT}")
_STARTS_OBJECT_OR_LIST = re.compile(rf"</?think>|{_OBJECT}|\[")
_WANTS_STRUCTURE = re.compile(r"(list|tuple|set|frozen_set|dict|model|model_attributes|dataclass)_type")


def is_json(text: str) -> bool:
    """Whether the whole text is one JSON value."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def json_in(text: str, *, lists: bool) -> list[str]:
    """The objects, and lists if asked for, that stand in the text after its reasoning.

    One that is broken is given too, with the rest of the text, so that neither a part of it nor a draft before it
    can pass for the only answer.
    """
    starts = _STARTS_OBJECT_OR_LIST if lists else _STARTS_OBJECT
    found: list[str] = []
    position = 0
    while match := starts.search(text, position):
        start = match.start()
        if match[0] == _END_THINK:
            # Some chat templates open the reasoning themselves, so only its end is in the reply.
            found = []
            position = match.end()
        elif match[0] == _THINK:
            position = _end_of_reasoning(text, start)
        else:
            position = _end_of_value(text, start)
            found.append(text[start:position])
    return found


def distinct(payloads: Iterable[str]) -> list[str]:
    """The payloads without those that repeat an earlier one, whatever their spacing and their order of keys."""
    by_meaning: dict[str, str] = {}
    for payload in payloads:
        try:
            meaning = json.dumps(json.loads(payload), sort_keys=True)
        except (ValueError, RecursionError):
            meaning = payload
        by_meaning.setdefault(meaning, payload)
    return list(by_meaning.values())


def with_strings_decoded(payload: str, error: ValidationError) -> str | None:
    """The payload with each list or object decoded that validation refused as a string. None if there is none."""
    faults = [fault for fault in error.errors() if _WANTS_STRUCTURE.fullmatch(fault["type"])]
    if not faults or not is_json(payload):
        return None
    value: JsonValue = json.loads(payload)
    before = json.dumps(value)
    for fault in faults:
        value = _decoded_at(value, fault["loc"])
    after = json.dumps(value)
    return None if after == before else after


def _decoded_at(value: JsonValue, steps: Sequence[int | str]) -> JsonValue:
    """The value, with the string that these steps lead to decoded if it holds a list or an object."""
    if not steps:
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")) and is_json(value):
            value = json.loads(value)
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(value, dict) and isinstance(step, str) and step in value:
        return {**value, step: _decoded_at(value[step], rest)}
    if isinstance(value, list) and isinstance(step, int) and step < len(value):
        return [*value[:step], _decoded_at(value[step], rest), *value[step + 1 :]]
    return _decoded_at(value, rest)  # The step names a member of a union.


def _end_of_value(text: str, start: int) -> int:
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return _end_of_reasoning(text, start)


def _end_of_reasoning(text: str, start: int) -> int:
    end = text.find(_END_THINK, start)
    return len(text) if end < 0 else end
