"""What a run gives back."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

from pydantic import BaseModel
from typing_extensions import TypeVar

from ..types.checks import CheckReport
from ..types.citations import USUAL_FIELDS, CitationFields
from ..types.documents import DocumentIndex, Span
from ..types.errors import ForkReduceError
from ..types.failures import Failure, Issue
from ..types.query import ContextWarning, QueryResult
from ..types.reports import ReduceReport
from ..types.schema_outputs import Output
from ..types.usage import UsageSummary
from .evidence import Evidence
from .issues import issues_of
from .marking import attach
from .marks import Mark
from .private_files import read_saved, write_private
from .records import Record, answer_records
from .reviews import review_of

T = TypeVar("T", bound=BaseModel, covariant=True, default=BaseModel)
R = TypeVar("R", covariant=True, default=object)


@dataclass
class RoundRecord:
    """What one round of a plan did."""

    round: int
    results: list[QueryResult] = field(repr=False)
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
    """All that a plan gave: its answers, its merge, every call and every issue.

    `complete` says whether it can be relied on, `issues` says why not, and `evidence` leads to the source text.
    """

    merged: R | None
    """The latest merge. After a failure it is the best one so far."""
    rounds: list[RoundRecord]
    results: list[QueryResult]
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
    citation_fields: tuple[CitationFields, ...] = (USUAL_FIELDS,)
    """The names of the fields that make a citation in this run's outputs."""

    @staticmethod
    def of(rounds: list[RoundRecord], **rest: Any) -> RunResult:
        """The result of these rounds. Its calls, usage, failures and reports all derive from them."""
        calls = [call for record in rounds for call in record.results]
        failures = [failure for record in rounds for failure in record.failures]
        reports = [report for record in rounds for report in (*record.check_reports, record.report) if report]
        merged = rounds[-1].merged if rounds else None
        return RunResult(merged, rounds, calls, UsageSummary.of(calls), failures, list(reports), **rest)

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
    def issues(self) -> list[Issue]:
        """Every reason why the result is not complete."""
        return list(issues_of(self))

    @property
    def complete(self) -> bool:
        """There is no issue: every page was read, every question answered and verified, and the merge covers them."""
        return not any(issues_of(self))

    @property
    def cache_hit_rate(self) -> float:
        """The share of input tokens that the provider read from its cache."""
        return self.usage.cache_hit_rate

    @property
    def context_warnings(self) -> list[ContextWarning]:
        """The prefix's warning, if any, and then those of the calls."""
        warnings = [self.context_warning, *(result.context_warning for result in self.results)]
        return [warning for warning in warnings if warning]

    def evidence(self, claim: object) -> list[Span]:
        """The source text behind an answer, a merged row, a part of either, or a query or source id."""
        return self._evidence.spans(claim)

    def verified(self, claim: object) -> bool:
        """Whether it has evidence in the source text, and it and every answer behind it passed their checks.

        A merged row that rests on a correction is not verified, since no check has seen that.
        """
        if self.is_doubted(claim) or self._evidence.rests_on_correction(claim):
            return False
        return bool(self.evidence(claim))

    def is_doubted(self, claim: object) -> bool:
        """Whether it, or an answer behind it, failed or fails a check. What has no quote is not doubted for that."""
        return self._evidence.is_doubted(claim)

    def records(self, *, marks: Iterable[Mark] = ()) -> list[Record]:
        """The rows of `answers.csv` as dicts, one for each question. `pandas.DataFrame` takes them as they are."""
        reviews = [review_of(self)]
        attach(marks, reviews)
        return list(answer_records(reviews, self.model_name))

    def to_json(self) -> str:
        """The whole result, documents and transcripts included, for `from_json`."""
        from .saving import result_to_json  # That module imports this one.

        return result_to_json(self).decode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json()` in one step, to a file that only its owner can read."""
        write_private(path, [self.to_json().encode()])

    @staticmethod
    def from_json(text: str | bytes, *, outputs: Sequence[Output]) -> RunResult[Any, Any]:
        """The result that `to_json` wrote. `outputs` gives the types that it holds, as for `build`."""
        from .saving import result_from_json

        return result_from_json(text, outputs)

    @staticmethod
    def load(path: str | os.PathLike[str], *, outputs: Sequence[Output]) -> RunResult[Any, Any]:
        """The result that `save` wrote."""
        return read_saved(path, lambda content: RunResult.from_json(content, outputs=outputs))

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self)


class RunError(ForkReduceError):
    """A run ended early. `result` holds everything that was paid for."""

    def __init__(self, message: str, result: RunResult, *, code: str = "") -> None:
        super().__init__(message, code=code)
        self.result = result
