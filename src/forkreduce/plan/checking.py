"""Check and repair for one output, and finding its quotes in the documents."""

from __future__ import annotations

import itertools
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel
from typing_extensions import TypeVar

from ..calls.caller import Caller
from ..calls.scope import RunScope
from ..calls.waiting import resolved
from ..citations.check import CitationCheck
from ..citations.repair import CitationRepair
from ..types.checks import (
    CONFIRMED,
    NOT_CHECKED,
    WORKED_OUT,
    CheckFailure,
    CheckReport,
    OnFailure,
    Repair,
    Revising,
)
from ..types.citations import USUAL_FIELDS, CitationFields, unmatched_quotes
from ..types.documents import Span
from ..types.errors import require_argument
from ..types.failures import Failure, describe, permanent
from ..types.query import Query, QueryResult
from ..types.walk import declares, rewrite
from .excerpts import abridgeable
from .steps import CheckStep, named

if TYPE_CHECKING:
    from pydantic_ai.models import Model

T = TypeVar("T", bound=BaseModel)

UNANSWERED = CheckFailure("check_unanswered", "A check needed the model, and got no answer from it.", "$")

_BY_SEVERITY: tuple[OnFailure, ...] = ("fail", "drop", "needs_review")


Sources = Mapping[str, tuple[str, object]]


@dataclass
class Checked:
    """What one check made of one output."""

    output: BaseModel
    faults: list[CheckFailure] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def repairable(self) -> list[CheckFailure]:
        """Asking again cannot state a figure that is only worked out, nor bring a check its lost reply."""
        return [fault for fault in self.faults if fault.code not in (WORKED_OUT, UNANSWERED.code)]


class CheckRunner:
    """Runs checks on the outputs of one query, and makes the calls that they ask for."""

    def __init__(self, caller: Caller, scope: RunScope, query: Query, sources: Sources | None = None) -> None:
        self.query = query
        self.sources = sources or {}
        self.citation_fields = scope.citation_fields
        self.failures: list[Failure] = []
        """Those of the calls that checks have made."""
        self._caller = caller
        self._scope = scope
        self._numbers = itertools.count(1)

    async def run(self, step: CheckStep, output: BaseModel, earlier: Sequence[CheckFailure]) -> Checked:
        """A check whose call failed has verified nothing, whatever it returned."""
        checked, failures_before = Checked(output), len(self.failures)
        context = {}
        if step.takes_context:
            context["context"] = _Context(
                self.query, earlier, self.sources, self.citation_fields, checked.notes.__setitem__, self._ask
            )
        checked.faults += await resolved(step.check(output, documents=self._caller.prefix.documents, **context)) or ()
        if len(self.failures) > failures_before:
            checked.faults.append(UNANSWERED)
        return checked

    def unmatched(self, output: BaseModel, spans: Container[str], known: list[CheckFailure]) -> list[CheckFailure]:
        """The quotes that were not found, and that no check has reported. Without documents there is no telling."""
        if not self._caller.prefix.documents.documents:
            return []
        return unmatched_quotes(output, spans, self.citation_fields, known)

    async def _ask(
        self, query: Query[T], /, *, documents: bool = True, model: Model | str | None = None
    ) -> QueryResult[T]:
        require_argument(model is None or not documents, "Another model is asked with documents=False.")
        caller = self._caller if documents else self._caller.without_documents(query.output, model)
        [query] = named([query], caller.prefix, lambda: f"{self.query.id}:check:{next(self._numbers)}")
        result = await caller.ask(replace(query, round=self.query.round), self._scope)
        self._scope.hook_calls.append(result)
        if result.failure:
            self.failures.append(replace(result.failure, query_id=self.query.id))
        return result


@dataclass(frozen=True)
class _Context:
    """The `CheckContext` of one run of one check."""

    query: Query
    faults: Sequence[CheckFailure]
    sources: Sources
    citation_fields: Sequence[CitationFields]
    note: Callable[[str, str], None]
    ask: Callable[..., Awaitable[QueryResult]]


class Checking:
    """Takes one result through the plan's checks and repairs.

    `result` is current at every moment, so a hook that raises loses nothing that was paid for. Faults that `keeps`
    refuses are another's to report. The `repairer` is the caller that gave the result, where that is not the session's.
    """

    def __init__(
        self,
        caller: Caller,
        scope: RunScope,
        steps: Sequence[CheckStep],
        result: QueryResult,
        sources: Sources | None = None,
        keeps: Callable[[CheckFailure], bool] = lambda _: True,
        repairer: Caller | None = None,
    ) -> None:
        assert result.query is not None
        self._keeps = keeps
        self._repairer = repairer or caller
        self._caller = caller
        self._scope = scope
        self._steps = () if result.output is None else steps
        self._runner = CheckRunner(caller, scope, result.query, sources)
        self._checked: dict[int, Checked] = {}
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
        for number in range(len(self._steps)):
            await self._check_and_repair(number)
        checked = [await self._check(number) for number in range(len(self._steps))]
        was_repaired = bool(self._repairs) or self._output is not original
        self.result = replace(self.result, output=stamped(self._output, self.result.round))
        self.result.spans = await locate(self._caller, self._steps, self._output, self.result.output_type)
        self._conclude(checked, was_repaired)

    async def _check(self, number: int) -> Checked:
        """What this step makes of the output as it now is. A check runs again only if the output has changed."""
        known = self._checked.get(number)
        if known is None or (known.output is not self._output and known.output != self._output):
            earlier = [fault for before in range(number) for fault in (await self._check(before)).faults]
            known = self._checked[number] = await self._runner.run(self._steps[number], self._output, earlier)
            known.faults = list(filter(self._keeps, known.faults))
        return known

    async def _check_and_repair(self, number: int) -> None:
        repair = self._steps[number].repair
        checked = await self._check_and_mend(number)
        for _ in range(repair.max_rounds if repair else 0):
            told = self._revealed
            if not (repair and checked.repairable and await self._ask_for_repair(repair, checked.repairable)):
                return
            # The new answer may have slips that an earlier step mends for free.
            for step in range(number + 1):
                checked = await self._check_and_mend(step)
            checked.faults = [fault for fault in checked.faults if fault not in told] + self._revealed

    async def _check_and_mend(self, number: int) -> Checked:
        repair, checked = self._steps[number].mender, await self._check(number)
        if not checked.faults or repair is None:
            return checked
        mended = await resolved(repair.mend(self._output, checked.faults, documents=self._caller.prefix.documents))
        if mended != self._output:
            self.result = replace(self.result, output=mended)
        return await self._check(number)

    async def _ask_for_repair(self, repair: Repair, faults: list[CheckFailure]) -> bool:
        """False if the call, or taking its reply in, failed."""
        self._repairs += 1
        query_id = self.result.query_id
        faulty = replace(self.result, check_failures=faults)
        query = await resolved(repair.build_query(faulty, faults, round_index=self._repairs))
        self._repairer.prefix.require(query.output)
        query = replace(query, id=query.id or f"{query_id}:repair:{self._repairs}", round=self.result.round)
        if isinstance(repair, CitationRepair):
            query = abridgeable(query, self._repairer, faulty)
        reply = await self._repairer.ask(query, self._scope)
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

    def _conclude(self, checked: Sequence[Checked], was_repaired: bool) -> None:
        result = self.result
        result.notes = {code: message for each in checked for code, message in each.notes.items()}
        failing: list[tuple[OnFailure, CheckFailure]] = []
        for step, each in zip(self._steps, checked, strict=True):
            for fault in each.faults:
                if fault.code == WORKED_OUT and CONFIRMED in result.notes:
                    result.notes[WORKED_OUT] = f"{result.notes.get(WORKED_OUT, '')} {fault.message}".strip()
                else:
                    failing.append((step.on_failure, fault))
        faults = [fault for _, fault in failing] + self._inherited
        faults += filter(self._keeps, self._runner.unmatched(self._output, result.spans, faults))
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


async def locate(caller: Caller, steps: Sequence[CheckStep], output: BaseModel, kind: type) -> dict[str, list[Span]]:
    """Where the output's verified quotes stand, by the path of their entry. They are looked up even with no check."""
    locators = [step.locator for step in steps if step.locator and step.runs_on(kind)]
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
