"""A reviewer's marks, and the file that keeps them: one line of JSON for each, which is never changed."""

from __future__ import annotations

import datetime
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from ..types.documents import Span
from ..types.errors import ForkReduceError
from .parts import text_of
from .private_files import append_private, read_saved
from .values import adapter, json_bytes

Decision = Literal["accepted", "corrected", "flagged", "cleared"]
Value = bool | float | str | datetime.date | None

_FORMAT = "forkreduce.mark"
_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Mark:
    """What a person decided about one answer. An answer's latest mark stands, and `"cleared"` takes it back."""

    document: str
    id: str
    question: str
    decision: Decision
    answer: Value = None
    """A correction's answer. None says that the document does not give one."""
    note: str = ""
    passages: tuple[Span, ...] = ()
    """The source text that a correction cites."""
    name: str
    """Who made it."""
    time: datetime.datetime
    type: str = "text"
    """The question's type, as in a checklist."""
    section: str = ""
    occurrence: int = 0
    """How many questions with the same words stand above this one in its section."""
    model_answer: str = ""
    """What the model had answered."""
    answer_hash: str = ""
    document_hash: str = ""
    is_stale: bool = field(default=False, compare=False)
    """The question, its answer or the document has changed since. It is set on the marks of an `Overview`."""

    def __post_init__(self) -> None:
        if self.type == "date" and isinstance(self.answer, str):  # JSON has no type for a date.
            object.__setattr__(self, "answer", datetime.date.fromisoformat(self.answer))

    @property
    def label(self) -> str:
        """The decision as a badge shows it."""
        return self.decision.capitalize() + (" (stale)" if self.is_stale else "")

    @property
    def corrects(self) -> bool:
        """It is a correction that still stands."""
        return self.decision == "corrected" and not self.is_stale

    @property
    def settles(self) -> bool:
        """It accepts or corrects the answer as it is now."""
        return self.decision in ("accepted", "corrected") and not self.is_stale

    @property
    def answer_text(self) -> str:
        """A correction's answer in words. Other marks have none."""
        if self.decision != "corrected":
            return ""
        return "Not found" if self.answer is None else text_of(self.answer)


def read_marks(path: str | os.PathLike[str]) -> list[Mark]:
    """Every mark in the file, the oldest first. There are none if there is no file."""
    if not os.path.lexists(path):
        return []
    return read_saved(path, lambda content: list(_marks_in(content)))


def append_mark(path: Path, mark: Mark) -> None:
    """Add the mark to the file. It is on the disk when this returns."""
    fields = adapter(Mark).dump_python(mark, mode="json", exclude={"is_stale"})
    append_private(path, json_bytes({"format": _FORMAT, "version": _VERSION, **fields}))


def _marks_in(content: bytes) -> Iterator[Mark]:
    for number, line in enumerate(content.split(b"\n"), 1):
        try:
            if mark := _mark_of(line):
                yield mark
        except (ValueError, LookupError, TypeError):
            raise ForkReduceError(f"Line {number} is not a mark. Mend it or remove it.", code="bad_marks") from None


@lru_cache(maxsize=2**16)  # The server reads the file at every save.
def _mark_of(line: bytes) -> Mark | None:
    try:
        data = json.loads(line)
    except ValueError:  # A crash cut the line short, so its mark was never reported as saved.
        return None
    if data["format"] != _FORMAT or not isinstance(version := data["version"], int):
        raise ValueError
    if version > _VERSION:
        message = f"A mark was saved by a newer version of forkreduce, in format {version}. Upgrade."
        raise ForkReduceError(message, code="bad_marks")
    mark: Mark = adapter(Mark).validate_python(data)
    return mark
