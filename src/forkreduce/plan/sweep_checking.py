"""The plan's checks and repairs for a sweep, which go through its list item by item."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from pydantic import BaseModel
from pydantic_ai.usage import RunUsage

from ..calls.caller import Caller
from ..calls.scope import RunScope
from ..citations.second_look import SecondLook
from ..types.checks import NOT_CHECKED, WORKED_OUT, CheckFailure, CheckReport
from ..types.citations import unmatched_quotes
from ..types.failures import Failure
from ..types.query import QueryResult
from ..types.walk import fields_of, is_within
from .checking import Checking, locate
from .prompts import item_tail
from .steps import CheckStep
from .sweep_items import Item, Places, items_of, with_items

_BY_GRAVITY = ("ok", "repaired", "needs_review", "drop", "fail")
_WITHDRAWN = CheckFailure("withdrawn", "The item failed its check, and the model then left it out.", "$")


class SweepChecking:
    """As `Checking`. Each item is checked as a list of one, so a repair pays for that item and can change no other."""

    def __init__(self, caller: Caller, scope: RunScope, steps: Sequence[CheckStep], result: QueryResult) -> None:
        assert result.query is not None and result.query.sweep and result.output is not None
        self._caller = caller
        self._scope = scope
        self._steps = steps
        self._swept = result
        self._output = result.output
        self._query = replace(result.query, sweep=None)
        self._field = result.query.sweep
        self._places = Places(caller.prefix.documents, scope.citation_fields)
        self.result = replace(result, needs_review=True, check_failures=[*result.check_failures, NOT_CHECKED])
        self.failures: list[Failure] = [stretch.failure for stretch in result.stretches if stretch.failure]
        self.report: CheckReport | None = None

    async def run(self) -> None:
        items = self._items(self._output)
        checkings = [self._of_item(number, item) for number, item in enumerate(items if self._steps else ())]
        rest = self._of_rest(has_items=bool(items))
        try:
            await self._scope.gather(checking.run() for checking in (*checkings, rest))
        finally:
            self.result = self.result.charged_with([checking.result for checking in checkings])
            failures = (failure for checking in (*checkings, rest) for failure in checking.failures)
            self.failures += [replace(failure, query_id=self._swept.query_id) for failure in failures]
        entries: list[tuple[Item, list[CheckFailure]]] = [(item, []) for item in items if not checkings]
        for item, checking in zip(items, checkings, strict=False):
            entries += self._after_repair(item, checking.result, items)
        await self._conclude(entries, checkings, rest)

    def _items(self, output: object) -> list[Item]:
        return self._places.items(items_of(output, self._field), range(len(self._places.blocks)))

    def _unpaid(self, name: str, output: BaseModel, tail: str) -> QueryResult:
        """A result to check, as if the model had given just this output."""
        return QueryResult(
            query_id=name,
            output=output,
            messages=self._caller.transcript(replace(self._query, tail=tail), output),
            prefix_hash=self._swept.prefix_hash,
            usage=RunUsage(cost=Decimal(0)),
            cache_hit_tokens=0,
            attempts=0,
            failure=None,
            round=self._swept.round,
            query=replace(self._query, id=name),
        )

    def _of_item(self, number: int, item: Item) -> Checking:
        output = with_items(self._output, self._field, [item.value])
        block = None if item.block is None else self._places.blocks[item.block].block_id
        result = self._unpaid(f"{self._swept.query_id}[{number}]", output, item_tail(self._query.tail, block))
        return Checking(self._caller, self._scope, self._steps, result, keeps=self._is_of_items)

    def _of_rest(self, has_items: bool) -> Checking:
        """The output's other fields, or an empty list. No one reply stands behind them, so nothing is repaired."""
        steps = [replace(step, repair=None) for step in self._steps]
        if has_items:
            has_more = len(fields_of(self._output)) > 1
            steps = [step for step in steps if has_more and not isinstance(step.check, SecondLook)]
        result = replace(self._swept, query=self._query, check_failures=[])
        return Checking(
            self._caller, self._scope, steps, result, keeps=lambda f: not (has_items and self._is_of_items(f))
        )

    def _is_of_items(self, fault: CheckFailure) -> bool:
        return fault.path == "$" or is_within(fault.path, self._field)

    def _after_repair(
        self, item: Item, checked: QueryResult, everything: Sequence[Item]
    ) -> list[tuple[Item, list[CheckFailure]]]:
        """The item as it now is, with its faults. A repair's reply may have added its neighbours, or left it out."""
        given = self._items(checked.output)
        entries = []
        for number, new in enumerate(given):
            is_neighbour = len(given) > 1 and any(new.overlaps(other) for other in everything if other is not item)
            if not is_neighbour:
                elsewhere = (f"{self._field}[{other}]" for other in range(len(given)) if other != number)
                of_others = {f for path in elsewhere for f in checked.check_failures if is_within(f.path, path)}
                entries.append((new, [fault for fault in checked.check_failures if fault not in of_others]))
        return entries or [(item, [_WITHDRAWN])]

    async def _conclude(
        self, entries: list[tuple[Item, list[CheckFailure]]], checkings: Sequence[Checking], rest: Checking
    ) -> None:
        # A repair can move an item to another block, or make it the same as another.
        entries = list({repr(item.value): (item, faults) for item, faults in entries}.values())
        if all(item.block is not None for item, _ in entries):
            entries.sort(key=lambda entry: entry[0].start)
        output = with_items(self._output, self._field, [item.value for item, _ in entries])
        faults = [self._moved(fault, number) for number, (_, own) in enumerate(entries) for fault in own]
        faults += [*rest.result.check_failures, *self._swept.check_failures]
        spans = await locate(self._caller, self._steps, output, self.result.output_type)
        faults += unmatched_quotes(output, spans, self._scope.citation_fields, faults)
        results = [checking.result for checking in checkings or [rest]]
        notes = {code: note for code, note in results[0].notes.items() if all(code in each.notes for each in results)}
        if any(WORKED_OUT in each.notes for each in results):
            notes[WORKED_OUT] = "An item states a figure that is worked out from its quotes."
        failure = next((each.failure for each in (*results, rest.result) if each.failure), None)
        dropped = any(each.dropped for each in (*results, rest.result))
        self.result = replace(
            self.result,
            output=output,
            messages=self._caller.transcript(self._query, output),
            spans=spans,
            notes=notes,
            check_failures=faults,
            needs_review=bool(faults) and not (dropped or failure),
            dropped=dropped,
            failure=failure and replace(failure, query_id=self._swept.query_id),
        )
        reports = [checking.report for checking in (*checkings, rest) if checking.report]
        if reports:
            action = max((report.action for report in reports), key=_BY_GRAVITY.index)
            repairs = sum(report.repair_rounds for report in reports)
            if faults and action in ("ok", "repaired"):
                action = "needs_review"
            self.report = CheckReport(self._swept.query_id, self._swept.round, faults, repairs, action)

    def _moved(self, fault: CheckFailure, number: int) -> CheckFailure:
        """The fault, at its item's place in the whole list."""
        inside = re.sub(rf"^(?:\$|{re.escape(self._field)}(?:\[\d+\])?)", "", fault.path)
        return replace(fault, path=f"{self._field}[{number}]{inside}")
