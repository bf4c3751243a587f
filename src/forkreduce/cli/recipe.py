"""The recipe that `forkreduce worker` serves, and the types that the command's `run.json` holds."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

from pydantic import TypeAdapter

from .. import ForkReduceError, Mark, Plan, Session
from ..checklist import Checklist, Question
from .job import Settings

OUTPUTS = Checklist.outputs

_MARKS = TypeAdapter(tuple[Mark, ...])
_FIXED = (
    "model",
    "base_url",
    "price",
    "concurrency",
    "tokens_per_minute",
    "pack",
    "warmup",
    "delivery",
    "context_limit",
    "max_tokens",
    "reasoning",
)
"""The options that are the workers' to choose. A run that names one must agree with them."""


def recipe_arguments(checklist: Checklist, settings: Settings, given: Sequence[str]) -> dict[str, object]:
    """What a run sends to `WorkerRecipe`. Options travel as digests, since a URL can hold a password."""
    expects = {name: digest(getattr(settings, name)) for name in _FIXED if name in given}
    return {
        "questions": list(map(asdict, checklist.questions)),
        "second_look": checklist.second_look,
        "summary": checklist.summary,
        "expects": expects,
        "marks": _MARKS.dump_python(checklist.marks, mode="json"),
    }


class WorkerRecipe:
    """Reviews a document against the run's questions, unless the run asks for other options than this worker has."""

    def __init__(self, settings: Settings, model_settings: Mapping[str, Any]) -> None:
        self._settings = replace(settings, max_tokens=model_settings["max_tokens"])

    def __call__(
        self,
        session: Session,
        questions: Sequence[dict[str, Any]],
        second_look: Literal["found", "all", "off"],
        summary: Literal["each", "all", "off"],
        expects: Mapping[str, str],
        marks: Sequence[dict[str, Any]] = (),
    ) -> Plan:
        for name, expected in expects.items():
            value = getattr(self._settings, name)
            if digest(value) == expected:
                continue
            if value is None:
                value = "none"
            elif name == "base_url":
                value = "another"
            message = f"The workers fix --{name.replace('_', '-')}, and have {value}. Leave it out, or restart them."
            raise ForkReduceError(message, code="workers_differ")
        asked = [Question(**fields) for fields in questions]
        checklist = Checklist(asked, second_look=second_look, summary=summary)
        return checklist.with_marks(_MARKS.validate_python(marks)).recipe(session)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
