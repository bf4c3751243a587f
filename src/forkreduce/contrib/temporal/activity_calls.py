"""How a document's workflow has work done: each call as an activity, and the smaller chores in batches."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

from ...core.errors import ForkReduceError
from ...core.prefix import digest
from ...core.saved_values import Json
from .heartbeat import HEARTBEAT_TIMEOUT, call_timeout
from .parcels import unwrap, wrap
from .plain_data import dump_error, load_error
from .records import Ref

SEND, CHORES = "forkreduce.send", "forkreduce.chores"

_CHORES_TIMEOUT = timedelta(hours=1)
_CHORES_RETRIES = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(minutes=1), maximum_attempts=20)
# The executor retries, since each attempt needs room in the budget.
_ONCE = RetryPolicy(maximum_attempts=1)


class Errands:
    def __init__(self, job: Ref, documents: Ref | None) -> None:
        self._desk = [job, documents]
        self._numbers = itertools.count(1)
        self._chores: list[tuple[str, list[Any], asyncio.Future[Json]]] = []
        self._first_tokens: dict[str, Callable[[], None]] = {}
        self.unfinished_chores = 0

    async def send(self, query: Json, timeout: float, on_first_token: Callable[[], None] | None) -> Any:
        name = self._name(query["key"])
        if on_first_token:
            self._first_tokens[name] = on_first_token
        return await self._run(SEND, name, [query, bool(on_first_token)], call_timeout(timeout), _ONCE)

    def hear_first_token(self, name: str) -> None:
        self._first_tokens.pop(name, bool)()

    async def chore(self, label: str, *chore: object) -> Json:
        """An exception that the chore raised is raised here, under the same name."""
        done: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._chores.append((label, list(chore), done))
        self.unfinished_chores += 1
        try:
            outcome = await done
        finally:
            self.unfinished_chores -= 1
        if "error" in outcome:
            raise load_error(outcome["error"])
        return outcome

    async def next_turn(self) -> None:
        await self.chore("", "nothing")

    async def do_chores(self) -> None:
        """Runs until it is cancelled. Chores that come up while one batch is out make the next."""
        while True:
            await workflow.wait_condition(lambda: bool(self._chores))
            labels, chores, futures = zip(*self._chores, strict=True)
            self._chores = []
            try:
                outcomes = await self._run(CHORES, self._name(labels), chores, _CHORES_TIMEOUT, _CHORES_RETRIES)
            except ActivityError as error:
                outcomes = [{"error": dump_error(ForkReduceError(f"No worker could do it. {error.cause}"))}] * len(
                    chores
                )
            for future, outcome in zip(futures, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)

    def _name(self, content: object) -> str:
        """A replay compares ids and not inputs. With the content in the id, an edited prompt gets no old answer."""
        return f"{next(self._numbers)}:{digest(content)[:32]}"

    async def _run(self, activity: str, name: str, work: object, timeout: timedelta, retries: RetryPolicy) -> Any:
        try:
            parcel = await workflow.execute_activity(
                activity,
                wrap([self._desk, work]),
                result_type=RawValue,
                activity_id=name,
                start_to_close_timeout=timeout,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=retries,
            )
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise asyncio.CancelledError from None
            raise
        return unwrap(parcel)
