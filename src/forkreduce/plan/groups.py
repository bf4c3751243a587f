"""A reduce with `by`: a tree for each key, and their rows joined in the order of the keys."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence

from ..calls.caller import Caller
from ..calls.scope import RunScope
from ..types.failures import Failure
from ..types.query import QueryResult
from .inputs import Inputs
from .joining import can_join, joined, with_rows_sorted
from .prompts import unanswered_note
from .provenance import Input, Merge, rows_of
from .steps import CheckStep, ReduceStep
from .tree import Tree


class Groups:
    """Makes the merge calls of one round, and keeps every one of them. Without keys, all inputs are one group.

    `keys` has the key of each query, and `sources` the query behind each input.
    """

    def __init__(
        self,
        caller: Caller,
        scope: RunScope,
        step: ReduceStep,
        checks: Sequence[CheckStep],
        round: int,
        keys: Mapping[str, Hashable] | None = None,
        sources: Mapping[str, tuple[str, str]] | None = None,
    ) -> None:
        self._scope = scope
        self._step = step
        self._sources = {} if sources is None else sources
        numbers = {key: number for number, key in enumerate(dict.fromkeys((keys or {}).values()))}
        self._groups = {query_id: numbers[key] for query_id, key in (keys or {}).items()}
        self._whole = Tree(caller, scope, step, checks, round)
        self._trees = [self._whole]
        if len(numbers) > 1:
            self._trees = [
                Tree(caller, scope, step, checks, round, f"reduce-r{round}-k{n + 1}") for n in numbers.values()
            ]
        self._answers: dict[int, dict[str, QueryResult | None]] = {}
        for query_id, group in self._groups.items():
            self._answers.setdefault(group, {})[query_id] = None
        self._waiting = {group: len(answers) for group, answers in self._answers.items()}
        self._early: dict[int, Merge | None] = {}
        self.checks = self._whole.checks
        self.batches = self._whole.batches

    @property
    def _all(self) -> list[Tree]:
        return list(dict.fromkeys([*self._trees, self._whole]))

    @property
    def calls(self) -> list[QueryResult]:
        return [call for tree in self._all for call in tree.calls]

    @property
    def failures(self) -> list[Failure]:
        return [failure for tree in self._all for failure in tree.failures]

    def invalid_refs(self, pass_number: int) -> list[str]:
        return [ref for tree in self._all for ref in tree.invalid_refs(pass_number)]

    def completes_group(self, answer: QueryResult) -> bool:
        """Take a checked answer. True if it is the last of one group among several."""
        if len(self._trees) == 1:
            return False
        group = self._groups[answer.query_id]
        self._answers[group][answer.query_id] = answer
        self._waiting[group] -= 1
        return not self._waiting[group]

    async def merge_group_of(self, answer: QueryResult) -> None:
        """Make the group's first pass now, while other answers are still on their way."""
        group = self._groups[answer.query_id]
        inputs = Inputs(self._step.each)
        for each in filter(None, self._answers[group].values()):
            inputs.add_answer(each)
        if inputs.by_id:
            gaps = unanswered_note(list(inputs.failed.values()))
            self._early[group] = await self._trees[group].merge(list(inputs.by_id.values()), inputs.by_id, 1, gaps, "")

    async def merge(
        self, inputs: Sequence[Input], taken: Collection[str], pass_number: int, *guidance: str
    ) -> Merge | None:
        """The merge of the inputs or, after a failure, the best that there is."""
        if len(self._trees) == 1:
            return await self._whole.merge(inputs, taken, pass_number, *guidance)
        by_group: dict[int, list[Input]] = {}
        for item in inputs:
            by_group.setdefault(self._group_of(item.origins), []).append(item)

        async def merge_group(group: int) -> Merge | None:
            if pass_number == 1 and group in self._early:
                return self._early[group]
            return await self._trees[group].merge(by_group[group], taken, pass_number, *guidance)

        merges = list(filter(None, await self._scope.gather(map(merge_group, sorted(by_group)))))
        if len(merges) <= 1:
            return merges[0] if merges else None
        rows = rows_of(merges, taken, traced=self._step.traced)
        if can_join(merges) or not rows:
            return joined(merges)
        # The output has more than rows, such as one conclusion, which only the model can draw from them all.
        return await self._whole.merge(rows, taken, pass_number, *guidance) or joined(merges)

    def in_order(self, merge: Merge) -> Merge:
        """Rows that a retry added go to their own group's place."""
        return with_rows_sorted(merge, self._group_of) if len(self._trees) > 1 else merge

    def _group_of(self, origins: Sequence[str]) -> int:
        return next((self._groups[self._sources[name][0]] for name in origins if name in self._sources), 0)
