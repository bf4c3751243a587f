"""Asking each part of documents that do not fit the window, and combining what the parts say."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model
from typing_extensions import TypeVar

from ..calls.caller import Caller, ModelCaller, OnAnswer
from ..calls.json_text import is_json
from ..calls.prefix import Prefix, closed
from ..calls.scope import RunScope
from ..calls.settings import CallSettings
from ..types.checks import CheckFailure
from ..types.citations import CitationFields, citations_in
from ..types.estimate import Estimate
from ..types.failures import Failure
from ..types.outputs import PlainText
from ..types.query import BatchQuery, Query, QueryResult
from ..types.schema_outputs import output_json
from .estimating import estimate_reduce, stand_in
from .prompts import combine_request, keep_quotes_hint
from .provenance import Input
from .scheduling import Scheduler, width_for
from .steps import ReduceStep
from .tree import Tree

T = TypeVar("T", bound=BaseModel)


class SplittingCaller:
    """Wraps the callers of a document's parts. `prefix` is the whole, which is checked against and never sent.

    Merges and continuations go to the bare caller, whose prefix holds no documents.
    """

    def __init__(self, prefix: Prefix, bare: ModelCaller, parts: Sequence[Caller], settings: CallSettings) -> None:
        assert settings.window is not None
        self.prefix = prefix
        self.policy = settings.policy
        self._bare = bare
        self._parts = parts
        self._settings = settings
        self._room = settings.window.size - bare.prefix.tokens_at_most

    def starts_with_prefix(self, messages: Sequence[ModelMessage]) -> bool:
        return self._bare.starts_with_prefix(messages)

    def without_documents(self, output: type[BaseModel], model: Model | str | None) -> Caller:
        return self._bare.without_documents(output, model)

    def room(self) -> int | None:
        return self._room

    def transcript(self, query: Query, output: BaseModel) -> list[ModelMessage]:
        return self._bare.transcript(query, output)

    def estimate(self, queries: Sequence[Query], reply_tokens: int, *, warm: bool = False) -> Estimate:
        total = self._bare.estimate([query for query in queries if not _needs_text(query)], reply_tokens, warm=warm)
        if not (plain := [query for query in queries if _needs_text(query)]):
            return total
        answers = [stand_in(f"part{number}", reply_tokens) for number in range(len(self._parts))]
        total = sum((part.estimate(plain, reply_tokens, warm=warm) for part in self._parts), total)
        total = sum((estimate_reduce(self, _combining(query), answers, reply_tokens) for query in plain), total)
        return total.assuming("a question is asked of each part of a split document, and then combined")

    async def is_stored(self, query: Query) -> bool:
        callers = self._parts if _needs_text(query) else [self._bare]
        return all([await caller.is_stored(query) for caller in callers])

    async def ask(self, query: Query[T], scope: RunScope) -> QueryResult[T]:
        if not _needs_text(query):
            return await self._bare.ask(query, scope)
        answers = await Scheduler(width_for(self._settings, 1)).map(lambda part: part.ask(query, scope), self._parts)
        return cast(QueryResult[T], await self._combined(query, answers, scope))

    async def ask_each(self, queries: Sequence[Query], scope: RunScope, then: OnAnswer) -> None:
        """Part by part, so that each is finished while it is cached. A query is combined as its last part answers."""
        plain = {query.id: query for query in queries if _needs_text(query)}
        found: dict[str | None, dict[Caller, QueryResult | None]] = {name: {} for name in plain}

        def has_failed(name: str | None) -> bool:
            return any(result and result.failure for result in found[name].values())

        async def ask_part(part: Caller) -> None:
            async def keep(result: QueryResult) -> None:
                by_part = found[result.query_id]
                by_part[part] = result
                if all(by_part.values()) and (len(by_part) == len(self._parts) or has_failed(result.query_id)):
                    answers = list(filter(None, found.pop(result.query_id).values()))
                    await then(await self._combined(plain[result.query_id], answers, scope))

            # Once a part has failed, so has the answer, and its later parts are not paid for.
            wanted = [plain[name] for name in found if not has_failed(name)]
            for query in wanted:
                found[query.id][part] = None
            await part.ask_each(wanted, scope, keep)

        scheduler = Scheduler(width_for(self._settings, len(plain)))
        others = [query for query in queries if not _needs_text(query)]
        await scope.gather([scheduler.map(ask_part, self._parts), self._bare.ask_each(others, scope, then)])

    async def _combined(self, query: Query, answers: Sequence[QueryResult], scope: RunScope) -> QueryResult:
        if failure := _first_cause(answers, len(self._parts)):
            return self._failed(query, failure, answers, answers)
        inputs = [Input(f"part{n}", answer.output, (f"part{n}",)) for n, answer in enumerate(answers, 1)]
        tree = Tree(self, scope, _combining(query), (), query.round, f"{query.id}:combine")
        merge = await tree.merge(inputs, (), 1)
        if merge is None or tree.failures:
            failure = _explained(tree.failures[0], "The answers of the parts could not be combined.")
            return self._failed(query, failure, answers, [*answers, *tree.calls])
        last = tree.calls[-1]
        if lost := _lost_quotes(answers, last.output, scope.citation_fields):
            await tree.merge(inputs, (), 2, keep_quotes_hint([fault.quote for fault in lost]))
            last = last if tree.failures else tree.calls[-1]
        earlier = [call for call in (*answers, *tree.calls) if call is not last]
        lost = _lost_quotes(answers, last.output, scope.citation_fields)
        last = replace(last, check_failures=lost, needs_review=bool(lost), spans={})
        messages = self._transcript(query, last)
        answer = replace(last, query_id=query.id or "", query=query, messages=messages, prefix_hash=self.prefix.hash)
        return answer.charged_with(earlier)

    def _transcript(self, query: Query, combining: QueryResult) -> list[ModelMessage]:
        """The question and the combined reply alone, so that a repair continues from something small."""
        reply = next(message for message in reversed(combining.messages) if isinstance(message, ModelResponse))
        payload = reply.tool_calls[0].args_as_json_str() if reply.tool_calls else reply.text or ""
        # The answer may have come inside prose, which cannot be a tool call's arguments.
        if combining.output is not None and query.output is not PlainText and not is_json(payload):
            payload = output_json(combining.output, by_alias=True)
        return [*self._bare.prefix.transcript(query), *closed(self._bare.prefix.response(query, payload))]

    def _failed(
        self, query: Query, failure: Failure, parts: Sequence[QueryResult], calls: Sequence[QueryResult]
    ) -> QueryResult:
        """What the parts said is paid for, so it stays on the failure."""
        said = [json.loads(output_json(part.output)) for part in parts]
        failure = replace(failure, detail={**failure.detail, "part_answers": said})
        return replace(self._bare.unsent(query, failure), prefix_hash=self.prefix.hash).charged_with(calls)


def _needs_text(query: Query) -> bool:
    return not (query.history or isinstance(query, BatchQuery))


def _combining(query: Query) -> ReduceStep:
    return ReduceStep(query.output, combine_request(query.tail), traced=False)


def _first_cause(answers: Sequence[QueryResult], parts: int) -> Failure | None:
    """The failure of a part that was asked comes before that of one which was then not sent."""
    failed = [(not answer.attempts, n, answer.failure) for n, answer in enumerate(answers, 1) if answer.failure]
    if not failed:
        return None
    _, number, failure = min(failed)
    return _explained(failure, f"Part {number} of {parts} gave no answer.")


def _explained(failure: Failure, context: str) -> Failure:
    return replace(failure, message=f"{context} {failure.message}")


def _lost_quotes(parts: Sequence[QueryResult], combined: object, kinds: Sequence[CitationFields]) -> list[CheckFailure]:
    """The quotes that a part gave and the combined answer lacks."""
    kept = "\0".join(_letters(quote) for quote in _listed_quotes(combined, kinds))
    found = _listed_quotes([part.output for part in parts], kinds, depth=1)
    return [
        CheckFailure("lost_in_combining", "A part found this passage, and the answer leaves it out.", "$", block, quote)
        for quote, block in found.items()
        if _letters(quote) not in kept
    ]


def _listed_quotes(output: object, kinds: Sequence[CitationFields], depth: int = 0) -> dict[str, str | None]:
    """Each quote with its block id. Only quotes in lists count, since a type with room for one has to choose."""
    return {
        cited.quote: cited.block_id
        for cited in citations_in(output, kinds)
        if cited.quote and any(isinstance(step, int) for step in cited.steps[depth:])
    }


def _letters(quote: str) -> str:
    return "".join(filter(str.isalnum, quote.casefold()))
