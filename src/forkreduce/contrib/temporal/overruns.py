"""Ending a workflow whose step keeps passing Temporal's time limit. Temporal would try that step for ever."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner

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

    def gives_up(self, step: str, *, patience: int = 1) -> bool:
        return self._counts[step] >= _TRIES * patience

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


@dataclass
class OverrunGuard(WorkflowRunner):
    """Runs workflows as `runner` does, and watches those with these names."""

    runner: WorkflowRunner
    names: Sequence[str]
    _overruns: Overruns = field(default_factory=Overruns)

    def prepare_workflow(self, defn: Any) -> None:
        self.runner.prepare_workflow(defn)

    def set_worker_level_failure_exception_types(self, types: Sequence[type[BaseException]]) -> None:
        self.runner.set_worker_level_failure_exception_types(types)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = self.runner.create_instance(det)
        if det.info.workflow_type in self.names:
            instance.activate = partial(self._turn, instance.activate)  # type: ignore[method-assign]
        return instance

    def _turn(self, activate: Activate, act: WorkflowActivation) -> WorkflowActivationCompletion:
        if all(job.WhichOneof("variant") in ("query_workflow", "remove_from_cache") for job in act.jobs):
            return activate(act)
        # In a replay Temporal takes this for a changed recipe, so that is the last resort.
        if self._overruns.gives_up(act.run_id, patience=1 + act.is_replaying):
            return _failed(act)
        with self._overruns.timing(act.run_id, _TURN_SECONDS, is_progress=not act.is_replaying):
            return activate(act)


def _failed(act: WorkflowActivation) -> WorkflowActivationCompletion:
    completion = WorkflowActivationCompletion(run_id=act.run_id)
    failure = completion.successful.commands.add().fail_workflow_execution.failure
    failure.message, failure.application_failure_info.type = _SLOW_TURN, TOO_SLOW
    return completion
