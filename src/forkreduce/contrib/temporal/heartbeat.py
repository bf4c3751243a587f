"""Heartbeats, without which a killed worker holds its activities until they time out."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio import activity

from ...core.policy import Policy

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
_MARGIN = 60.0
_LONGEST = timedelta(days=30).total_seconds()


def call_seconds(policy: Policy) -> float:
    """The longest that a request can take, with the wait for a retry hint before it."""
    return min(policy.timeout + policy.max_wait, _LONGEST)


def call_timeout(seconds: float) -> timedelta:
    return timedelta(seconds=seconds + _MARGIN)


@contextmanager
def heartbeats() -> Iterator[None]:
    beating = asyncio.ensure_future(_beat())
    try:
        yield
    finally:
        beating.cancel()


async def _beat() -> None:
    while activity.in_activity():
        await asyncio.sleep(1)
        activity.heartbeat()
