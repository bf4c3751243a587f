"""One attempt at one query, as an activity."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, get_type_hints

from pydantic_ai.messages import ModelMessage
from temporalio import activity
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError
from temporalio.worker.workflow_sandbox import SandboxRestrictions

from ...calls.prefix import Prefix, digest
from ...calls.scope import RunScope
from ...plan.steps import named
from ...results.messages import dump_messages, load_messages
from ...results.saving import require_format
from ...results.values import Json, dump_failure, json_bytes
from ...session import Session
from ...types.errors import ForkReduceError
from ...types.failures import Failure, describe, permanent
from ...types.policy import USUAL_WIDTH, Policy
from ...types.query import Query, QueryResult
from ...types.schema_outputs import output_json
from . import registry
from .heartbeat import with_heartbeats
from .retry_hints import SharedPause

logger = logging.getLogger("forkreduce.store")

_BRANCH_FORMAT, _BRANCH_VERSION = "forkreduce.branch", 1
_SHORTEST_DELAY = 0.001
_LONGEST_CALL = timedelta(days=30).total_seconds()
_own_pauses = registry.InMemoryMessageStore()
"""For sessions that have no store."""


@dataclass
class QueryActivityInput:
    """One query for `run_query_activity`. `query_activity_input` fills it in from a session."""

    prefix_hash: str
    query_id: str
    tail: str
    output_name: str
    round: int = 0
    history_ref: str | None = None
    """An earlier output's `messages_ref`, to continue that branch."""
    history_json: str | None = None
    """Or its `messages_json`."""
    meta: dict[str, Any] = field(default_factory=dict)
    max_attempts: int = 1
    retry_backoff_seconds: float = 0.0
    max_backoff_seconds: float = 0.0
    concurrency: int = USUAL_WIDTH
    warmup: bool = True
    timeout_seconds: float = Policy.timeout + Policy.max_wait


@dataclass
class QueryActivityOutput:
    """The answer to one query as JSON, with its transcript or a reference to it."""

    query_id: str
    prefix_hash: str
    output_json: str | None
    output_type: str | None
    cache_hit_tokens: int
    attempts: int
    messages_ref: str | None = None
    messages_json: str | None = None
    """The transcript without the documents, where there is no message store."""
    failure: Failure | None = None
    """Set by `MapQueriesWorkflow` for a query that has no answer."""


# Pydantic AI cannot be imported inside Temporal's sandbox, so a user's own workflow gets the worker's modules.
SandboxRestrictions.passthrough_modules_default.update(["forkreduce", "pydantic_ai"])
# The converter looks postponed annotations up in `sys.modules`, where the sandbox hides these types' modules.
for _payload in (QueryActivityInput, QueryActivityOutput, Failure):
    _payload.__annotations__ = get_type_hints(_payload)


def activity_id(prefix_hash: str, query_id: str) -> str:
    """The id to give a query's activity."""
    return f"forkreduce:{prefix_hash}:{query_id}"


def query_activity_input(
    session: Session,
    *,
    query_id: str,
    tail: str,
    output_name: str,
    round: int = 0,
    history_ref: str | None = None,
    history_json: str | None = None,
    meta: dict[str, Any] | None = None,
) -> QueryActivityInput:
    """A payload that carries the session's retries and limits."""
    policy = session.policy
    return QueryActivityInput(
        *(session.prefix_hash, query_id, tail, output_name, round, history_ref, history_json, dict(meta or {})),
        max_attempts=policy.retries + 1,
        retry_backoff_seconds=policy.retry_backoff,
        max_backoff_seconds=policy.max_backoff,
        concurrency=USUAL_WIDTH if policy.concurrency == "auto" else policy.concurrency,
        warmup=session.model_caller.warming.gate is not None,
        timeout_seconds=min(policy.timeout + policy.max_wait, _LONGEST_CALL),
    )


def temporal_retry_policy(policy: Policy) -> RetryPolicy:
    """Temporal's form of the policy's retries and backoff."""
    longest = max(policy.max_backoff, _SHORTEST_DELAY)
    first = min(max(policy.retry_backoff, _SHORTEST_DELAY), longest)
    return RetryPolicy(timedelta(seconds=first), 2.0, timedelta(seconds=longest), policy.retries + 1)


@activity.defn(name="forkreduce.run_query")
async def run_query_activity(payload: QueryActivityInput) -> QueryActivityOutput:
    """One attempt. A failure is raised as an ApplicationError whose type is the failure's kind."""
    try:
        session = _session(payload.prefix_hash)
        result = await with_heartbeats(_attempt(session, payload))
    except ForkReduceError as error:
        raise _raised(permanent(error.code, error.message), Policy()) from None
    if result.failure:
        raise _raised(result.failure, session.policy)
    return await _output(session, payload, result)


def _session(prefix_hash: str) -> Session:
    if prefix_hash not in registry.sessions:
        message = f"This worker has no session with the prefix {prefix_hash[:12]}. Call register_session on it."
        raise ForkReduceError(message, code="unknown_session")
    return registry.sessions[prefix_hash]


async def _query(session: Session, payload: QueryActivityInput) -> Query:
    output = session.caller.prefix.output_named(payload.output_name)
    try:
        text = await _history_text(payload)
        history = None if text is None else _load_branch(session.caller.prefix, json.loads(text))
    except (ValueError, LookupError, TypeError) as error:
        raise ForkReduceError(f"The history cannot be used. {describe(error)}", code="bad_history") from None
    query = Query(payload.tail, output, payload.query_id, history, payload.meta, payload.round)
    return named([query], session.caller.prefix, lambda: "q1")[0]


async def _history_text(payload: QueryActivityInput) -> str | bytes | None:
    if payload.history_ref is None:
        return payload.history_json
    if payload.history_json is not None:
        raise ForkReduceError("Give history_ref or history_json, not both.", code="bad_history")
    if registry.message_store is None:
        raise ForkReduceError("history_ref needs a store. Call set_message_store on the worker.", code="bad_history")
    return await registry.message_store.get(payload.history_ref)


async def _attempt(session: Session, payload: QueryActivityInput) -> QueryResult:
    """The session's store comes first, as an earlier attempt may have died after it was paid for."""
    query = await _query(session, payload)
    with RunScope().active() as scope:
        stored = await session.model_caller.recall(query, scope)
        if scope.stopped:
            return session.model_caller.unsent(query, replace(scope.stopped, retryable=True))
        return stored if isinstance(stored, QueryResult) else await _send(session, stored)


async def _send(session: Session, query: Query) -> QueryResult:
    """A retry hint holds back the other queries of the same workflow."""
    if not activity.in_activity():
        return await session.run_once(query)
    store = session.model_caller.settings.store
    pause = SharedPause(_own_pauses if store is None else store, activity.info().workflow_run_id or "", session.policy)
    await pause.wait()
    result = await session.run_once(query)
    await pause.note(result.failure)
    return result


def _raised(failure: Failure, policy: Policy) -> ApplicationError:
    hint = failure.detail.get("retry_after", 0)
    return ApplicationError(
        failure.message,
        dump_failure(failure),
        type=failure.kind.value,
        non_retryable=not failure.retryable or hint > policy.max_wait,
        next_retry_delay=timedelta(seconds=hint) if 0 < hint <= policy.max_wait else None,
    )


async def _output(session: Session, payload: QueryActivityInput, result: QueryResult) -> QueryActivityOutput:
    assert result.output is not None
    transcript = json_bytes(_dump_branch(session.caller.prefix, result.messages)).decode()
    ref = await _stored(f"{activity_id(payload.prefix_hash, payload.query_id)}:{digest(transcript)[:16]}", transcript)
    return QueryActivityOutput(
        *(payload.query_id, payload.prefix_hash, output_json(result.output), payload.output_name),
        *(result.cache_hit_tokens, result.attempts, ref, transcript if ref is None else None),
    )


async def _stored(key: str, transcript: str) -> str | None:
    try:
        return None if registry.message_store is None else await registry.message_store.put(key, transcript.encode())
    except Exception as error:  # To raise would be to pay for the reply again.
        logger.warning("A transcript was not stored, and travels inline. %s", describe(error))
        return None


def _dump_branch(prefix: Prefix, messages: Sequence[ModelMessage]) -> Json:
    """A transcript without the documents."""
    follows = prefix.hash if prefix.starts(messages) else None
    return {
        "format": _BRANCH_FORMAT,
        "version": _BRANCH_VERSION,
        "follows": follows,
        "messages": dump_messages(prefix.strip(messages)),
    }


def _load_branch(prefix: Prefix, data: Json | list[Json]) -> list[ModelMessage]:
    """A plain list is a whole transcript, as Pydantic AI writes one."""
    if isinstance(data, list):
        return load_messages(data)
    require_format(data, _BRANCH_FORMAT, _BRANCH_VERSION)
    if data["follows"] not in (None, prefix.hash):
        raise ValueError("it continues the documents of another session")
    messages = load_messages(data["messages"])
    return prefix.restore(messages) if data["follows"] else messages
