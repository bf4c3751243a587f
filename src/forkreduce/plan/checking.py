"""Check and repair for one output, and finding its quotes in the documents."""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel
from typing_extensions import TypeVar

from ..calls.caller import Caller
from ..calls.scope import RunScope
from ..calls.waiting import resolved
from ..citations.check import CitationCheck
from ..types.checks import NOT_CHECKED, CheckFailure, CheckReport, Locating, Mending, OnFailure, Repair, Revising
from ..types.citations import USUAL_FIELDS, unmatched_quotes
from ..types.documents import Span
from ..types.failures import Failure, describe, permanent
from ..types.query import Query, QueryResult
from ..types.walk import declares, rewrite
from .steps import CheckStep, named

T = TypeVar("T", bound=BaseModel)

UNANSWERED = CheckFailure("check_unanswered", "A check needed the model, and got no answer from it.", "$")

_BY_SEVERITY: tuple[OnFailure, ...] = ("fail", "drop", "needs_review")


class CheckRunner:
    """Runs checks on the outputs of one query. It is the `CheckContext` that those checks get."""

    def __init__(self, caller: Caller, scope: RunScope, query: Query) -> None:
        self.query = query
        self.failures: list[Failure] = []
        """Those of the calls that checks have made."""
        self.unanswered: list[CheckStep] = []
        """The steps that made those calls. Such a check has verified nothing, whatever it returned."""
        self._caller = caller
        self._scope = scope
        self._numbers = itertools.count(1)

    async def run(self, step: CheckStep, output: BaseModel) -> list[CheckFailure]:
        """The faults that the step's check finds in the output."""
        context = {"context": self} if step.takes_context else {}
        failures_before = len(self.failures)
        faults = await resolved(step.check(output, documents=self._caller.prefix.documents, **context))
        if len(self.failures) > failures_before:
            self.unanswered.append(step)
        return list(faults or ())

    def unmatched(self, output: BaseModel, spans: Container[str], known: list[CheckFailure]) -> list[CheckFailure]:
        """The quotes that were not found, and that no check has reported. Without documents there is no telling."""
        if not self._caller.prefix.documents.documents:
            return []
        return unmatched_quotes(output, spans, self._scope.citation_fields, known)

    async def ask(self, query: Query[T], /) -> QueryResult[T]:
        [query] = named([query], self._caller.prefix, lambda: f"{self.query.id}:check:{next(self._numbers)}")
        result = await self._caller.ask(replace(query, round=self.query.round), self._scope)
        self._scope.hook_calls.append(result)
        if result.failure:
            self.failures.append(replace(result.failure, query_id=self.query.id))
        return result


class Checking:
    """Takes one result through the plan's checks and repairs.

    `result` is current at every moment, so a hook that raises loses nothing that was paid for.
    """

    def __init__(self, caller: Caller, scope: RunScope, steps: Sequence[CheckStep], result: QueryResult) -> None:
        assert result.query is not None
        self._caller = caller
        self._scope = scope
        self._steps = () if result.output is None else steps
        self._runner = CheckRunner(caller, scope, result.query)
        self._repairs = 0
        self._revealed: list[CheckFailure] = []
        self._inherited = result.check_failures
        self.result = result
        if self._steps:
            self.result = replace(result, needs_review=True, check_failures=[NOT_CHECKED])
        self.failures = [result.failure] if result.failure else []
        self.report: CheckReport | None = None

    @property
    def _output(self) -> BaseModel:
        assert self.result.output is not None
        return self.result.output

    async def run(self) -> None:
        """Check, repair, fill in `round` fields and look up the quotes. Then decide the result's status."""
        if self.result.output is None:
            return
        original = self._output
        checked = [(step, await self._repaired(step), self._output) for step in self._steps]
        failing = []
        for step, faults, output in checked:
            if output is not self._output:  # A later repair may have undone what this check passed.
                faults = await self._runner.run(step, self._output)
            if step in self._runner.unanswered:
                faults = [*faults, UNANSWERED]
            if faults:
                failing.append((step.on_failure, faults))
        was_repaired = bool(self._repairs) or self._output is not original
        self.result = replace(self.result, output=stamped(self._output, self.result.round))
        self.result.spans = await locate(self._caller, self._steps, self._output)
        self._conclude(failing, was_repaired)

    async def _repaired(self, step: CheckStep) -> list[CheckFailure]:
        """The faults that are left once the step's repair has had its rounds."""
        faults = await self._check_and_mend(step)
        if step.repair is None:
            return faults
        for _ in range(step.repair.max_rounds):
            if not faults or not await self._ask_for_repair(step.repair, faults):
                break
            faults = await self._check_and_mend(step) + self._revealed
        return faults

    async def _check_and_mend(self, step: CheckStep) -> list[CheckFailure]:
        faults = await self._runner.run(step, self._output)
        if not faults or not isinstance(step.repair, Mending):
            return faults
        mended = await resolved(step.repair.mend(self._output, faults, documents=self._caller.prefix.documents))
        if mended == self._output:
            return faults
        self.result = replace(self.result, output=mended)
        return await self._runner.run(step, self._output)

    async def _ask_for_repair(self, repair: Repair, faults: list[CheckFailure]) -> bool:
        """False if the call, or taking its reply in, failed."""
        self._repairs += 1
        query_id = self.result.query_id
        faulty = replace(self.result, check_failures=faults)
        query = await resolved(repair.build_query(faulty, faults, round_index=self._repairs))
        self._caller.prefix.require(query.output)
        query = replace(query, id=query.id or f"{query_id}:repair:{self._repairs}", round=self.result.round)
        reply = await self._caller.ask(query, self._scope)
        self.result = self.result.charged_with([reply])
        if reply.failure:
            self.failures.append(replace(reply.failure, query_id=query_id))
            return False
        assert reply.output is not None
        try:
            if isinstance(repair, Revising):
                output, self._revealed = repair.revise(self._output, reply.output, faults)
            else:
                output, self._revealed = repair.apply(self._output, reply.output, faults), []
            output = await resolved(output)
        except Exception as error:
            self.failures.append(permanent("repair_apply", describe(error), query_id=query_id))
            return False
        self.result = replace(self.result, output=output, messages=reply.messages)
        return True

    def _conclude(self, failing: list[tuple[OnFailure, list[CheckFailure]]], was_repaired: bool) -> None:
        result = self.result
        faults = [fault for _, found in failing for fault in found] + self._inherited
        faults += self._runner.unmatched(self._output, result.spans, faults)
        action: OnFailure = min(
            (on_failure for on_failure, _ in failing), key=_BY_SEVERITY.index, default="needs_review"
        )
        result.check_failures = faults
        result.needs_review = bool(faults) and action == "needs_review"
        result.dropped = action == "drop"
        self.failures += self._runner.failures
        if action == "fail":
            message = f"{result.query_id} still fails its check: {faults[0].message}"
            result.failure = permanent("check_failed", message, query_id=result.query_id)
            self.failures.append(result.failure)
        if self._steps:
            passed: Literal["ok", "repaired"] = "repaired" if was_repaired else "ok"
            self.report = CheckReport(
                result.query_id, result.round, faults, self._repairs, action if faults else passed
            )


async def locate(caller: Caller, steps: Sequence[CheckStep], output: BaseModel) -> dict[str, list[Span]]:
    """Where the output's verified quotes stand, by the path of their entry. They are looked up even with no check."""
    checks: list[object] = [step.check for step in steps if step.runs_on(type(output))]
    locators: list[Locating] = [check for check in checks if isinstance(check, Locating)]
    if all(isinstance(locator, CitationCheck) and locator.fields != USUAL_FIELDS for locator in locators):
        locators.append(CitationCheck())
    spans: dict[str, list[Span]] = {}
    for locator in locators:
        located: dict[str, list[Span]] = await resolved(locator.locate(output, documents=caller.prefix.documents))
        for path, found in located.items():
            spans.setdefault(path, []).extend(found)
    return spans


def stamped(output: T, round: int) -> T:
    """Fill in integer fields named `round`. Only one that still holds its default is set: any other value is data."""

    def stamp(_: object, entry: object) -> dict[str, int] | None:
        field = type(entry).model_fields.get("round") if isinstance(entry, BaseModel) else None
        if field is None or field.annotation not in (int, int | None):
            return None
        return {"round": round} if getattr(entry, "round", None) == field.default else None

    kind: type = type(output)
    return rewrite(output, stamp) if round > 0 and declares(kind, "round") else output
