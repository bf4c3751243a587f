"""Holding boto to one request an attempt, and to our timeout. Pydantic AI passes neither setting on to it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from pydantic_ai.models import Model

# The client may be the user's, with other work to do. Its hooks get no argument of ours, so this marks our requests.
_timeout: ContextVar[float | None] = ContextVar("forkreduce_bedrock_timeout", default=None)

_LONGEST_READ = 86_400.0
"""A socket takes no infinite timeout."""


@contextmanager
def one_boto_request(models: Iterable[Model], timeout: float) -> Iterator[None]:
    """Within this, the boto clients of these models do not retry, and wait `timeout` seconds for a reply."""
    for model in models:
        client_meta = getattr(getattr(model, "client", None), "meta", None)
        if events := getattr(client_meta, "events", None):
            for operation in ("Converse", "ConverseStream"):
                event = f"bedrock-runtime.{operation}"
                events.register(f"before-call.{event}", _set_timeout, unique_id=f"forkreduce-timeout-{operation}")
                events.register_first(f"needs-retry.{event}", _refuse_retry, unique_id=f"forkreduce-retry-{operation}")
    token = _timeout.set(timeout)
    try:
        yield
    finally:
        _timeout.reset(token)


def _set_timeout(context: dict[str, object], **_: object) -> None:
    timeout = _timeout.get()
    if timeout is not None:
        # A second later than our own deadline, so that the failure is reported as ours.
        context["read_timeout"] = timeout + 1 if math.isfinite(timeout) else _LONGEST_READ


def _refuse_retry(**_: object) -> Literal[False] | None:
    """boto follows the first answer that is not None."""
    return None if _timeout.get() is None else False
