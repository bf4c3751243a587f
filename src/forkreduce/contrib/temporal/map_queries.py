"""A workflow that fans queries out over registered sessions."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import timedelta
from typing import cast

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from ...calls.warmup import WarmupGate
from ...results.values import load_failure
from ...types.failures import Failure, FailureKind
from ...types.policy import Policy
from .heartbeat import HEARTBEAT_TIMEOUT
from .query_activity import (
    QueryActivityInput,
    QueryActivityOutput,
    activity_id,
    run_query_activity,
    temporal_retry_policy,
)

_MARGIN_SECONDS = 60.0
_MOST_PENDING = 1000
"""Half of the activities that Temporal lets one workflow have pending."""


# No sandbox: it runs none of a caller's code, and Pydantic AI cannot be imported inside one.
@workflow.defn(name="forkreduce.map_queries", sandboxed=False, failure_exception_types=[Exception])
class MapQueriesWorkflow:
    """Asks single queries of registered sessions: one first to warm the cache, and then a bounded number at once."""

    def __init__(self) -> None:
        self._gates: dict[str, WarmupGate] = defaultdict(WarmupGate)

    @workflow.run
    async def run(self, payloads: list[QueryActivityInput]) -> list[QueryActivityOutput]:
        """The outputs are in the same order. A query that fails has a `failure` in place of an answer."""
        _refuse_duplicates(payloads)
        outputs: dict[int, QueryActivityOutput] = {}
        waiting = enumerate(payloads)

        async def work() -> None:
            for number, payload in waiting:
                outputs[number] = await self._through_gate(payload)

        width = min([_MOST_PENDING, len(payloads), *(max(1, payload.concurrency) for payload in payloads)])
        await asyncio.gather(*(work() for _ in range(width)))
        return [outputs[number] for number in range(len(payloads))]

    async def _through_gate(self, payload: QueryActivityInput) -> QueryActivityOutput:
        gate = self._gates[payload.prefix_hash]
        leads = payload.warmup and await gate.enter()
        output = await _ask(payload)
        if output.attempts and (output.failure is None or output.failure.kind == FailureKind.VALIDATION):
            gate.open()
        if leads:
            gate.hand_over()
        return output


def _refuse_duplicates(payloads: list[QueryActivityInput]) -> None:
    uses = Counter((payload.prefix_hash, payload.query_id) for payload in payloads)
    if repeated := [query_id for (_, query_id), count in uses.items() if count > 1]:
        message = f"The query id {repeated[0]!r} is used twice."
        raise ApplicationError(message, type=FailureKind.PERMANENT.value, non_retryable=True)


async def _ask(payload: QueryActivityInput) -> QueryActivityOutput:
    retries = max(0, payload.max_attempts - 1)
    policy = Policy(
        retries=retries, retry_backoff=payload.retry_backoff_seconds, max_backoff=payload.max_backoff_seconds
    )
    try:
        return await workflow.execute_activity(
            run_query_activity,
            payload,
            activity_id=activity_id(payload.prefix_hash, payload.query_id),
            start_to_close_timeout=timedelta(seconds=payload.timeout_seconds + _MARGIN_SECONDS),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=temporal_retry_policy(policy),
        )
    except ActivityError as error:
        if is_cancelled_exception(error):
            raise asyncio.CancelledError from None
        failure = replace(_failure_in(error), query_id=payload.query_id)
        return QueryActivityOutput(
            payload.query_id, payload.prefix_hash, None, None, 0, failure.attempts, failure=failure
        )


def _failure_in(error: ActivityError) -> Failure:
    cause = error.cause
    if isinstance(cause, ApplicationError) and cause.type in list(FailureKind) and cause.details:
        return cast(Failure, load_failure(cause.details[0]))
    return Failure(FailureKind.TRANSPORT, f"The activity did not finish. {cause}", True, "worker_lost")
