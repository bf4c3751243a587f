"""What a run gives back."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from .checks import CheckReport
from .documents import DocumentIndex, Span
from .errors import ForkReduceError
from .evidence import Evidence, has_unlocated_quote
from .failures import Failure
from .query import ContextWarning, QueryResult
from .reports import ReduceReport
from .saved_files import read_saved, write_private
from .saved_values import json_bytes
from .usage import UsageSummary

T = TypeVar("T", bound=BaseModel, covariant=True)
R = TypeVar("R", covariant=True)


@dataclass
class RoundRecord:
    round: int
    results: list[QueryResult[Any]] = field(repr=False)
    """This round's map results, then its reduce calls, then the calls that hooks made."""
    outputs: list[Any] = field(repr=False)
    """The values that passed the checks and filters."""
    merged: Any
    report: ReduceReport | None
    failures: list[Failure]
    check_reports: list[CheckReport] = field(default_factory=list, repr=False)
    merged_spans: dict[str, list[Span]] = field(default_factory=dict, repr=False)
    """Where the merge's own quotes stand, by the path of their entry."""


@dataclass(repr=False)
class RunResult(Generic[T, R]):
    merged: R | None
    """The latest merge. After a failure it is the best one so far."""
    rounds: list[RoundRecord]
    results: list[QueryResult[Any]]
    """Every call of every round. Repairs are folded into the result that they repair."""
    usage: UsageSummary
    failures: list[Failure]
    reports: list[CheckReport | ReduceReport]
    context_warning: ContextWarning | None = None
    answers: dict[str, QueryResult[T]] = field(default_factory=dict)
    """The map results of all rounds, by query id."""
    documents: DocumentIndex = field(default_factory=lambda: DocumentIndex([]))
    sources: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each id that the merge can cite: the query, and the path inside its output."""
    model_name: str = ""

    def __repr__(self) -> str:
        statuses = Counter(answer.status for answer in self.answers.values())
        cost = "unknown" if self.usage.cost is None else f"${self.usage.cost:.4f}"
        return (
            f"RunResult(complete={self.complete}, answers={dict(statuses)}, failures={len(self.failures)}, "
            f"merged={'None' if self.merged is None else type(self.merged).__name__}, "
            f"requests={self.usage.requests}, cache_hit_rate={self.cache_hit_rate:.2f}, cost={cost})"
        )

    @property
    def report(self) -> ReduceReport | None:
        """The latest merge's report, which accounts for the queries of all rounds."""
        return next((record.report for record in reversed(self.rounds) if record.report), None)

    @property
    def merged_spans(self) -> dict[str, list[Span]]:
        """Those of the latest round."""
        return self.rounds[-1].merged_spans if self.rounds else {}

    @property
    def complete(self) -> bool:
        """Every page was read, every question answered and verified, and the merge accounts for them all."""
        return (
            not self.failures
            and all(answer.status in ("ok", "filtered") and not answer.needs_review for answer in self.answers.values())
            and (self.report is None or self.report.ok)
            and not any(document.unread_pages for document in self.documents.documents)
            and not self._misquotes()
        )

    def _misquotes(self) -> bool:
        """Quotes are looked up even where the plan has no check. Without documents there is nowhere to look."""
        kept = (answer for answer in self.answers.values() if not answer.filtered)
        outputs = [(self.merged, self.merged_spans), *((answer.output, answer.spans) for answer in kept)]
        return bool(self.documents.documents) and any(has_unlocated_quote(*output) for output in outputs)

    @property
    def cache_hit_rate(self) -> float:
        return self.usage.cache_hit_rate

    @property
    def context_warnings(self) -> list[ContextWarning]:
        warnings = [self.context_warning, *(result.context_warning for result in self.results)]
        return [warning for warning in warnings if warning]

    def evidence(self, claim: object) -> list[Span]:
        """The source text behind an answer, a merged row, a part of either, or a query or source id."""
        return self._evidence.spans(claim)

    def verified(self, claim: object) -> bool:
        """False if it, or an answer behind it, failed, fails its check, has a quote not found or cites nothing."""
        return self._evidence.verified(claim)

    def to_json(self) -> str:
        """The whole result, documents and transcripts included, for `from_json`."""
        return self._json_bytes().decode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json()` in one step, to a file that only its owner can read."""
        write_private(path, [self._json_bytes()])

    @staticmethod
    def from_json(text: str | bytes, *, outputs: Sequence[type[BaseModel]]) -> RunResult[Any, Any]:
        """The result that `to_json` wrote. `outputs` gives the types that it holds, as for `build`."""
        from .saved import collector_paused, reporting_damage, result_from_data

        with collector_paused(), reporting_damage():
            return result_from_data(json.loads(text), outputs)

    @staticmethod
    def load(path: str | os.PathLike[str], *, outputs: Sequence[type[BaseModel]]) -> RunResult[Any, Any]:
        """The result that `save` wrote."""
        return read_saved(path, lambda content: RunResult.from_json(content, outputs=outputs))

    def _json_bytes(self) -> bytes:
        from .saved import collector_paused, result_to_data  # That module imports this one.

        with collector_paused():
            return json_bytes(result_to_data(self))

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self)


class RunError(ForkReduceError):
    """A run ended early. `result` holds everything that was paid for."""

    def __init__(self, message: str, result: RunResult[Any, Any], *, code: str = "") -> None:
        super().__init__(message, code=code)
        self.result = result
