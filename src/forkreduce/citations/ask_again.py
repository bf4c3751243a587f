"""The repair that asks for the whole answer again."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import BaseModel
from typing_extensions import TypeVar

from ..types.checks import CheckFailure
from ..types.query import Query, QueryResult
from ..types.walk import fields_of

T = TypeVar("T", bound=BaseModel)


class AskAgain:
    """Tells the model what was wrong with its answer, once, and takes the whole new answer in its place.

    The new answer goes through all the plan's checks. It works with any check.
    """

    max_rounds = 1

    def build_query(self, result: QueryResult, failures: Sequence[CheckFailure], *, round_index: int) -> Query:
        """Continue the answer's transcript with the messages of its faults."""
        assert result.query is not None
        faults = " ".join(" ".join(failure.message for failure in failures).split())
        tail = f"Your answer failed its check. {faults} Give the whole answer again."
        return Query(tail, result.query.output, history=result.messages)

    def apply(self, original: T, updated: T, failures: Sequence[CheckFailure]) -> T:
        """The new answer, unless it only withdraws the old. That is for a person to judge, and is no "not found"."""
        old, new = fields_of(original), fields_of(updated)
        claimed = old.get("found") is True and old.get("answer", "unnamed") not in (None, "")
        return original if claimed and new.get("found") is False else updated
