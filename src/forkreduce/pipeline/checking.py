"""Check and repair for one output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.checks import Check, CheckFailure, CheckReport, Locating, Mending, OnFailure, Repair, Revising, Selective
from ..core.documents import Span
from ..core.failures import Failure, describe, permanent
from ..core.query import QueryResult
from ..core.scope import resolved
from .steps import CheckStep
from .world import World

_BY_SEVERITY: tuple[OnFailure, ...] = ("fail", "drop", "needs_review")


class Checking:
    """`result` is current at every moment, so a hook that raises loses nothing that was paid for."""

    def __init__(self, world: World, steps: Sequence[CheckStep], result: QueryResult[Any]) -> None:
        self._world = world
        self._steps = () if result.output is None else steps
        self._repairs = 0
        self._revealed: Sequence[CheckFailure] = ()
        self._original = result.output
        self._inherited = result.check_failures
        self.result = replace(result, needs_review=True) if self._steps else result
        self.failures: list[Failure] = []
        self.report: CheckReport | None = None

    async def run(self) -> None:
        if not self._steps:
            return
        checked = [(step, await self._repaired(step), self.result.output) for step in self._steps]
        # A later repair may have undone what an earlier check passed.
        faults = [
            (step, failures if output is self.result.output else await self._check(step))
            for step, failures, output in checked
        ]
        self._conclude([(step, failures) for step, failures in faults if failures])

    async def _check(self, step: CheckStep) -> list[CheckFailure]:
        return await run_check(self._world, step.check, self.result.output)

    async def _repaired(self, step: CheckStep) -> list[CheckFailure]:
        failures = await self._check_and_mend(step)
        for _ in range(step.repair.max_rounds if step.repair else 0):
            if not (failures and step.repair and await self._ask_for_repair(step.repair, failures)):
                break
            failures = [*await self._check_and_mend(step), *self._revealed]
        return failures

    async def _check_and_mend(self, step: CheckStep) -> list[CheckFailure]:
        failures = await self._check(step)
        if not failures or not isinstance(step.repair, Mending):
            return failures
        mended = await resolved(step.repair.mend(self.result.output, failures, documents=self._world.prefix.documents))
        if mended == self.result.output:
            return failures
        self.result = replace(self.result, output=mended)
        return await self._check(step)

    async def _ask_for_repair(self, repair: Repair, failures: list[CheckFailure]) -> bool:
        self._repairs += 1
        query_id = self.result.query_id
        query = await resolved(repair.build_query(self.result, failures, round_index=self._repairs))
        self._world.prefix.require(query.output)
        query = replace(query, id=query.id or f"{query_id}:repair:{self._repairs}", round=self.result.round)
        reply = await self._world.ask(query)
        self.result = self.result.charged_with([reply])
        if reply.failure:
            self.failures.append(replace(reply.failure, query_id=query_id))
            return False
        try:
            if isinstance(repair, Revising):
                output, self._revealed = repair.revise(self.result.output, reply.output, failures)
            else:
                output, self._revealed = await resolved(repair.apply(self.result.output, reply.output, failures)), ()
        except Exception as error:
            self.failures.append(permanent("repair_apply", describe(error), query_id=query_id))
            return False
        self.result = replace(self.result, output=output, messages=reply.messages)
        return True

    def _conclude(self, failing: list[tuple[CheckStep, list[CheckFailure]]]) -> None:
        result = self.result
        left = [*(failure for _, failures in failing for failure in failures), *self._inherited]
        action = min((step.on_failure for step, _ in failing), key=_BY_SEVERITY.index, default=None)
        action = action or ("needs_review" if left else None)
        self.result = replace(
            result, check_failures=left, needs_review=action == "needs_review", dropped=action == "drop"
        )
        if action == "fail":
            message = f"{result.query_id} still fails its check: {left[0].message}"
            self.result.failure = permanent("check_failed", message, query_id=result.query_id)
            self.failures.append(self.result.failure)
        changed = self._repairs or result.output is not self._original
        self.report = CheckReport(
            result.query_id, result.round, left, self._repairs, action or ("repaired" if changed else "ok")
        )


async def run_check(world: World, check: Check, output: Any) -> list[CheckFailure]:
    return list(await resolved(check(output, documents=world.prefix.documents)) or ())


async def locate(world: World, steps: Sequence[CheckStep], output: Any) -> dict[str, list[Span]]:
    """Where the output's verified quotes stand, by the path of their entry."""
    spans: dict[str, list[Span]] = {}
    checks = [s.check for s in steps if not isinstance(s.check, Selective) or s.check.applies_to(type(output))]
    locators: list[Locating] = [check for check in checks if isinstance(check, Locating)]
    for locator in locators or [world.locator]:
        located: dict[str, list[Span]] = await resolved(locator.locate(output, documents=world.prefix.documents))
        for path, found in located.items():
            spans.setdefault(path, []).extend(found)
    return spans
