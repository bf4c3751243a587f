"""Ending a workflow whose step keeps taking too long, or no longer replays. Temporal would try that step for ever."""

from __future__ import annotations

import asyncio
import itertools
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.bridge.proto.workflow_activation import RemoveFromCache, WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner

from ...core.errors import ForkReduceError
from ...core.scope import resolved
from .signals import MAIL, envelope

TOO_SLOW = "too_slow"

_TRIES = 4
"""A busy machine can make a quick step overrun once or twice."""
_TURN_SECONDS = 2.0
_SLOW_TURN = (
    "A follow-up, repair, policy or validator keeps blocking the workflow, which Temporal allows for 2 s. "
    "Make it quicker, or move its slow work into a check or a filter."
)

Activate = Callable[[WorkflowActivation], WorkflowActivationCompletion]


class Overruns:
    """How many times in a row each step has taken too long on this worker."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def gives_up(self, step: str, *, spare_tries: int = 0) -> bool:
        return self._counts[step] >= _TRIES + spare_tries

    @contextmanager
    def timing(self, step: str, seconds: float, *, is_progress: bool = True) -> Iterator[None]:
        # Counted first, as Temporal ends a long turn with an exception that can land anywhere.
        started = time.monotonic()
        self._counts[step] += 1
        yield
        if time.monotonic() - started < seconds:
            self._counts[step] -= 1
            if is_progress or not self._counts[step]:
                del self._counts[step]


class Fuse:
    """On a turn's last try, a workflow's hooks raise instead of running. So the run keeps what it has paid for."""

    def __init__(self, overruns: Overruns) -> None:
        self._overruns = overruns
        self._numbers = itertools.count()
        self._has_blown = False

    def around(self, hook: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
        async def fused(*arguments: Any, **keywords: Any) -> Any:
            self._check()
            value = await resolved(hook(*arguments, **keywords))
            self._check()
            return value

        return fused

    def _check(self) -> None:
        mark = f"{TOO_SLOW}:{next(self._numbers)}"
        is_last_try = self._overruns.gives_up(workflow.info().run_id, spare_tries=1)  # This try is counted already.
        # The marker in the history makes a replay blow at the same place, and nowhere else.
        if self._has_blown or ((is_last_try or workflow.unsafe.is_replaying()) and workflow.patched(mark)):
            self._has_blown = True
            raise ForkReduceError(_SLOW_TURN, code=TOO_SLOW)


@dataclass
class OverrunGuard(WorkflowRunner):
    """Runs workflows as `runner` does, and fails one with these names that overruns even without its hooks."""

    runner: WorkflowRunner
    names: Sequence[str]
    overruns: Overruns
    client: Client

    def prepare_workflow(self, defn: Any) -> None:
        self.runner.prepare_workflow(defn)

    def set_worker_level_failure_exception_types(self, types: Sequence[type[BaseException]]) -> None:
        self.runner.set_worker_level_failure_exception_types(types)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = self.runner.create_instance(det)
        if det.info.workflow_type in self.names:
            instance.activate = partial(self._turn, det.info, instance.activate)  # type: ignore[method-assign]
        return instance

    def _turn(self, info: workflow.Info, activate: Activate, act: WorkflowActivation) -> WorkflowActivationCompletion:
        if any(job.remove_from_cache.reason == RemoveFromCache.NONDETERMINISM for job in act.jobs):
            threading.Thread(target=asyncio.run, args=[self._nudge(info)], daemon=True).start()
        if all(job.WhichOneof("variant") in ("query_workflow", "remove_from_cache") for job in act.jobs):
            return activate(act)
        # In a replay Temporal takes this for a changed recipe, so that is the last resort.
        if self.overruns.gives_up(act.run_id, spare_tries=1 + _TRIES * act.is_replaying):
            return _failed(act)
        with self.overruns.timing(act.run_id, _TURN_SECONDS, is_progress=not act.is_replaying):
            return activate(act)

    async def _nudge(self, info: workflow.Info) -> None:
        """The SDK fails a workflow that does not replay only on a turn's first try. A new event makes the next one."""
        with suppress(RPCError):  # It has failed already.
            await self.client.get_workflow_handle(info.workflow_id, run_id=info.run_id).signal(MAIL, envelope("", []))


def _failed(act: WorkflowActivation) -> WorkflowActivationCompletion:
    completion = WorkflowActivationCompletion(run_id=act.run_id)
    failure = completion.successful.commands.add().fail_workflow_execution.failure
    failure.message, failure.application_failure_info.type = _SLOW_TURN, TOO_SLOW
    return completion
