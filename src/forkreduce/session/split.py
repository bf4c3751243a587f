"""Asking each part of documents that do not fit the window, and combining what the parts say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic_ai.messages import ModelMessage, ModelResponse

from ..core.estimate import Estimate
from ..core.failures import Failure
from ..core.policy import Policy
from ..core.prefix import Prefix
from ..core.query import BatchQuery, ContextWarning, Query, QueryResult
from ..core.scope import settle_all
from ..core.transcripts import closed
from ..pipeline.estimating import estimate_reduce, stand_in
from ..pipeline.prompts import combine_request, keep_quotes_hint
from ..pipeline.provenance import Input
from ..pipeline.steps import ReduceStep
from ..pipeline.tree import Tree
from ..pipeline.world import OnAnswer
from .answering import Answering
from .progress import Progress
from .split_losses import lost_quotes
from .split_window import Window, prefix_tokens
from .turns import Turns

if TYPE_CHECKING:
    from .session import Session


class SplitAnswering:
    """The pipeline's `World` for several prefixes. `prefix` is the whole, which is checked against and never sent.

    Merges and continuations go to `bare`, whose prefix holds no documents.
    """

    session: Session

    def __init__(
        self, prefix: Prefix, bare: Answering, parts: Sequence[Answering], window: Window, policy: Policy
    ) -> None:
        self.prefix = prefix
        self.bare = bare
        self.parts = parts
        self.policy = policy
        self.model_name = bare.model_name
        self.locator = bare.locator
        self.context_warning: ContextWarning | None = None
        self._room = window.size - prefix_tokens(bare.prefix)

    def room(self) -> int | None:
        return self._room

    def progress(self) -> Progress:
        return self.bare.progress()

    def estimate(self, queries: Sequence[Query[Any]], reply_tokens: int, *, warm: bool = False) -> Estimate:
        total = self.bare.estimate([query for query in queries if not _needs_text(query)], reply_tokens, warm=warm)
        if not (plain := [query for query in queries if _needs_text(query)]):
            return total
        answers = [stand_in(f"part{number}", reply_tokens) for number in range(len(self.parts))]
        total = sum((part.estimate(plain, reply_tokens, warm=warm) for part in self.parts), total)
        total = sum((estimate_reduce(self, _combining(query), answers, reply_tokens) for query in plain), total)
        return total.assuming("a question is asked of each part of a split document, and then combined")

    async def ask(self, query: Query[Any]) -> QueryResult[Any]:
        if not _needs_text(query):
            return await self.bare.ask(query)
        return await self._combined(query, await self._turns(1).map(lambda part: part.ask(query), self.parts))

    async def ask_each(self, queries: Sequence[Query[Any]], then: OnAnswer) -> None:
        """Part by part, so that each is finished while it is cached. A query is combined as its last part answers."""
        plain = {query.id: query for query in queries if _needs_text(query)}
        found: dict[str | None, dict[Answering, QueryResult[Any] | None]] = {name: {} for name in plain}

        def has_failed(name: str | None) -> bool:
            return any(result and result.failure for result in found[name].values())

        async def ask_part(part: Answering) -> None:
            async def keep(result: QueryResult[Any]) -> None:
                by_part = found[result.query_id]
                by_part[part] = result
                if all(by_part.values()) and (len(by_part) == len(self.parts) or has_failed(result.query_id)):
                    answers = list(filter(None, found.pop(result.query_id).values()))
                    await then(await self._combined(plain[result.query_id], answers))

            # Once a part has failed, so has the answer, and its later parts are not paid for.
            wanted = [plain[name] for name in found if not has_failed(name)]
            for query in wanted:
                found[query.id][part] = None
            await part.ask_each(wanted, keep)

        others = [query for query in queries if not _needs_text(query)]
        await settle_all([self._turns(len(plain)).map(ask_part, self.parts), self.bare.ask_each(others, then)])

    def _turns(self, queries: int) -> Turns:
        turns = Turns()
        turns.fit(self.policy.concurrency, calls=queries / self.parts[0].pack)
        return turns

    async def _combined(self, query: Query[Any], answers: Sequence[QueryResult[Any]]) -> QueryResult[Any]:
        if failure := _first_cause(answers, len(self.parts)):
            return self._failed(query, failure, answers, answers)
        inputs = [Input(f"part{n}", answer.output, (f"part{n}",)) for n, answer in enumerate(answers, 1)]
        tree = Tree(self, _combining(query), (), query.round, f"{query.id}:combine")
        merge = await tree.merge(inputs, (), 1)
        if merge is None or tree.failures:
            failure = _explained(tree.failures[0], "The answers of the parts could not be combined.")
            return self._failed(query, failure, answers, [*answers, *tree.calls])
        last = tree.calls[-1]
        if lost := lost_quotes(answers, last.output):
            await tree.merge(inputs, (), 2, keep_quotes_hint([fault.quote for fault in lost]))
            last = last if tree.failures else tree.calls[-1]
        earlier, lost = (
            [call for call in (*answers, *tree.calls) if call is not last],
            lost_quotes(answers, last.output),
        )
        last = replace(last, check_failures=lost, needs_review=bool(lost))
        messages = self._transcript(query, last)
        answer = replace(last, query_id=query.id or "", query=query, messages=messages, prefix_hash=self.prefix.hash)
        return answer.charged_with(earlier)

    def _transcript(self, query: Query[Any], combining: QueryResult[Any]) -> list[ModelMessage]:
        """The question and the combined reply alone, so that a repair continues from something small."""
        reply = next(message for message in reversed(combining.messages) if isinstance(message, ModelResponse))
        payload = reply.tool_calls[0].args_as_json_str() if reply.tool_calls else reply.text or ""
        return [*self.bare.prefix.transcript(query), *closed(self.bare.prefix.response(query, payload))]

    def _failed(
        self, query: Query[Any], failure: Failure, parts: Sequence[QueryResult[Any]], calls: Sequence[QueryResult[Any]]
    ) -> QueryResult[Any]:
        """What the parts said is paid for, so it stays on the failure."""
        said = [part.output and part.output.model_dump(mode="json") for part in parts]
        failure = replace(failure, detail={**failure.detail, "part_answers": said})
        return replace(self.bare.calls.unsent(query, failure), prefix_hash=self.prefix.hash).charged_with(calls)


def _needs_text(query: Query[Any]) -> bool:
    return not (query.history or isinstance(query, BatchQuery))


def _combining(query: Query[Any]) -> ReduceStep:
    return ReduceStep(query.output, combine_request(query.tail), traced=False)


def _first_cause(answers: Sequence[QueryResult[Any]], parts: int) -> Failure | None:
    """The failure of a part that was asked comes before that of one which was then not sent."""
    failed = [(not answer.attempts, n, answer.failure) for n, answer in enumerate(answers, 1) if answer.failure]
    if not failed:
        return None
    _, number, failure = min(failed)
    return _explained(failure, f"Part {number} of {parts} gave no answer.")


def _explained(failure: Failure, context: str) -> Failure:
    return replace(failure, message=f"{context} {failure.message}")
