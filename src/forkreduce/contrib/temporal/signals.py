"""Signals between a run and its documents. Those of one turn go as one, and they keep their order."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import FailureError

from ...core.failures import Failure
from ...core.saved_values import dump_failure, load_failure
from ...core.scope import RunScope
from . import parcels

MAIL = "mail"

Letter = list[Any]
"""Its kind, and then the arguments of that kind's handler."""
Post = Callable[..., None]


class Outbox:
    def __init__(self) -> None:
        self._letters: list[Letter] = []
        self._sending: asyncio.Future[None] | None = None

    def post(self, *letter: object) -> None:
        self._letters.append(list(letter))

    def take(self) -> list[Letter]:
        letters, self._letters = self._letters, []
        return letters

    async def deliver(
        self, workflow_id: str, news: Callable[[], bool] = bool, write: Callable[[], object] = bool
    ) -> None:
        """Runs until it is cancelled. While there is `news`, `write` posts it at the last moment."""
        sender, receiver = workflow.info().workflow_id, workflow.get_external_workflow_handle(workflow_id)
        while True:
            await workflow.wait_condition(lambda: bool(self._letters) or news())
            write()
            if letters := self.take():
                self._sending = asyncio.ensure_future(_signal(receiver, envelope(sender, letters)))
                await self.last_signal()

    async def last_signal(self) -> None:
        if self._sending:
            await workflow.wait_condition(self._sending.done)


async def _signal(receiver: workflow.ExternalWorkflowHandle[Any], mail: RawValue) -> None:
    with suppress(FailureError):  # The receiver has ended.
        await receiver.signal(MAIL, mail)


def envelope(sender: str, letters: list[Letter]) -> RawValue:
    """The cause of a stop goes through the store, as a provider's error can quote the prompt."""
    if any(kind in ("stop", "refusal") for kind, *_ in letters):
        return parcels.wrap([sender, letters], must_arrive=True)
    return parcels.in_history([sender, letters])


def handle(letters: list[Letter], handlers: Mapping[str, Callable[..., object]]) -> None:
    for kind, *arguments in letters:
        handlers[kind](*arguments)


class SharedScope(RunScope):
    """The root of a workflow's scopes. Its stop is passed on, so that it reaches the whole run."""

    def __init__(self, post: Post, stopped: Failure | None, abandoned: bool) -> None:
        super().__init__()
        self._post = post
        self.stopped, self.abandoned = stopped, abandoned

    def stop(self, cause: Failure, *, interrupt: bool = False) -> None:
        if not self.stopped or (interrupt and not self.abandoned):
            self._post("stop", dump_failure(self.stopped or cause), interrupt)
        super().stop(cause, interrupt=interrupt)

    def hear_stop(self, cause: Any, interrupt: bool) -> None:
        self.stop(load_failure(cause), interrupt=interrupt)
