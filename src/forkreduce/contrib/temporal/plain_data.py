"""Queries, transcripts, replies and errors as plain data that leaves the documents out."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage, ModelRequestAttempt

from ...core.errors import ForkReduceError, UnregisteredOutputError
from ...core.prefix import Prefix
from ...core.query import BatchQuery, Query
from ...core.reply import Reply
from ...core.saved import require_format
from ...core.saved_messages import dump_messages, load_messages
from ...core.saved_values import Json, dump_failure, load_failure

_FORMAT = "forkreduce.branch"
_VERSION = 1


def dump_branch(prefix: Prefix, messages: Sequence[ModelMessage]) -> Json:
    follows = prefix.hash if prefix.starts(messages) else None
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "follows": follows,
        "messages": dump_messages(prefix.strip(messages)),
    }


def load_branch(prefix: Prefix, data: Any) -> list[ModelMessage]:
    """A plain list is a whole transcript, as Pydantic AI writes one."""
    if isinstance(data, list):
        return load_messages(data)
    require_format(data, _FORMAT, _VERSION)
    if data["follows"] not in (None, prefix.hash):
        raise ValueError("it continues the documents of another session")
    messages = load_messages(data["messages"])
    return prefix.restore(messages) if data["follows"] else messages


def output_named(prefix: Prefix, name: str) -> type[BaseModel]:
    for output in (*prefix.outputs, *prefix.packs.values()):
        if output.__name__ == name:
            return output
    raise UnregisteredOutputError(f"{name} is not one of the worker's outputs.", code="unregistered_output")


def dump_query(prefix: Prefix, query: Query[Any]) -> Json:
    return {
        "prefix": prefix.hash,
        "id": query.id,
        "tail": query.tail,
        "output": query.output.__name__,
        "history": dump_branch(prefix, query.history) if query.history else None,
        "batch": isinstance(query, BatchQuery),
    }


def load_query(prefix: Prefix, data: Json) -> Query[Any]:
    history = data["history"] and load_branch(prefix, data["history"])
    kind = BatchQuery if data["batch"] else Query
    return kind(data["tail"], output_named(prefix, data["output"]), data["id"], history)


def dump_reply(reply: Reply) -> Json:
    response = dump_messages([reply.response])[0] if reply.response else None
    fallbacks = len(reply.response.failed_attempts or ()) if reply.response else 0
    return {**vars(reply), "response": response, "failure": dump_failure(reply.failure), "fallbacks": fallbacks}


def load_reply(data: Json) -> Reply:
    response: Any = data["response"] and load_messages([data["response"]])[0]
    if data["fallbacks"]:  # They count as requests. Their errors stay behind, as one can hold a key.
        attempt = ModelRequestAttempt(
            model_name="", outcome="error", timestamp=response.timestamp, duration=timedelta()
        )
        response.failed_attempts = [attempt] * data["fallbacks"]
    return Reply(response, load_failure(data["failure"]), data["elapsed_ms"], data["replayed"])


def dump_error(error: Exception) -> list[Any]:
    return [type(error).__name__, str(error), error.code if isinstance(error, ForkReduceError) else None]


def load_error(data: list[Any]) -> Exception:
    """It has the name, the message and the code of the one that was raised."""
    name, message, code = data
    kind = type(name, (Exception if code is None else ForkReduceError,), {})
    error: Exception = kind(message) if code is None else kind(message, code=code)
    return error
