"""`ForkReducePlugin`: a worker's model, recipes and store, and the activities that use them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Unpack

from pydantic_ai.models import Model
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.plugin import SimplePlugin
from temporalio.worker import WorkerConfig

from ...calls.limits import Limits
from ...plan.plan import Plan
from ...session import Options, SessionFactory
from ...types.errors import ArgumentError, ForkReduceError, require_argument, require_hook
from ...types.policy import lowest_budget
from ...types.schema_outputs import Output
from .heartbeat import with_heartbeats
from .records import CANCELLED, Admission, DocumentDone, RunEntries
from .worker import WorkerRun
from .workflow import ADMIT_ACTIVITY, CANCEL_ACTIVITY, DOCUMENT_ACTIVITY, AdmitWorkflow, RunWorkflow

Recipes = Mapping[str, Callable[..., Plan]]

logger = logging.getLogger("forkreduce.store")

_MOST_CONCURRENCY = 1000
_RUNS_KEPT = 32
_SOON = timedelta(seconds=2)


class ForkReducePlugin(SimplePlugin):
    """Lets a Temporal `Worker` run whole plans. Give it to each worker of a task queue, with the same arguments.

    Args:
        model: A Pydantic AI model, or a model string. It and its key never leave the worker.
        recipes: By name, functions from a session, and any arguments of the run, to a plan.
        outputs: Every type that a recipe or a reduce across documents will ask for.
        options: The other options of `build`. `store` is required. The policy's limits hold for each run.
    """

    def __init__(
        self, model: Model | str, *, recipes: Recipes, outputs: Sequence[Output], **options: Unpack[Options]
    ) -> None:
        if not isinstance(recipes, Mapping) or not recipes:
            raise ArgumentError('recipes must map names to functions, as in {"review": review}.', code="bad_recipe")
        for recipe in recipes.values():
            require_hook(recipe, "A recipe", "__call__")
        has_own_limits = options.get("executor") or options.get("limits")
        require_argument(
            not has_own_limits, "On Temporal, each run has limits of its own. Leave out executor and limits."
        )
        self._base = SessionFactory(model, outputs=outputs, **options)
        if self._base.settings.store is None:
            raise ForkReduceError("A worker needs a store, and the same one as its clients.", code="bad_store")
        fits = self._base.settings.concurrency <= _MOST_CONCURRENCY
        require_argument(fits, f"One run can have {_MOST_CONCURRENCY} calls in flight at most.")
        self._store = self._base.settings.store
        self._recipes = dict(recipes)
        self._options = options
        self._runs: dict[str, WorkerRun] = {}
        activities: list[Callable[..., object]] = [self._admit, self._run_document, self._cancel]
        super().__init__("forkreduce", activities=activities, workflows=[AdmitWorkflow, RunWorkflow])

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        """Shorten two waits, so that a busy worker is not taken for dead, and a dead one's workflows move soon."""
        config = super().configure_worker(config)
        config["max_heartbeat_throttle_interval"] = min(_SOON, config["max_heartbeat_throttle_interval"])
        config["sticky_queue_schedule_to_start_timeout"] = min(_SOON, config["sticky_queue_schedule_to_start_timeout"])
        return config

    @activity.defn(name=ADMIT_ACTIVITY)
    async def _admit(self, key: str) -> Admission:
        with self._reporting_store_faults(key):
            try:
                return (await self._load(key)).admission()
            except ForkReduceError as error:
                return Admission(error.message, error.code)

    @activity.defn(name=DOCUMENT_ACTIVITY)
    async def _run_document(self, key: str, number: int) -> DocumentDone:
        with self._reporting_store_faults(key):
            return await with_heartbeats(self._review(key, number))

    @activity.defn(name=CANCEL_ACTIVITY)
    async def _cancel(self, key: str) -> None:
        with self._reporting_store_faults(key):
            await RunEntries(self._store, key).put_stop_unless_cancelled(CANCELLED)

    @contextmanager
    def _reporting_store_faults(self, key: str) -> Iterator[None]:
        """A plan's own faults are in its result, so what is raised is the store's. Its text may hold a password."""
        try:
            yield
        except ApplicationError:
            raise
        except Exception as error:
            cause = error.message if isinstance(error, ForkReduceError) else type(error).__name__
            logger.warning("The store failed, so the work will be tried again. %s", cause)
            self._runs.pop(key, None)
            delay = timedelta(seconds=min(60, 2 ** min(activity.info().attempt, 10) / 4))
            raise ApplicationError(f"The store failed: {type(error).__name__}", next_retry_delay=delay) from None

    async def _review(self, key: str, number: int) -> DocumentDone:
        if key not in self._runs:
            self._runs.setdefault(key, await self._load(key))
        run = self._runs[key] = self._runs.pop(key)
        if len(self._runs) > _RUNS_KEPT:
            del self._runs[next(iter(self._runs))]
        return await run.review(number)

    async def _load(self, key: str) -> WorkerRun:
        entries = RunEntries(self._store, key)
        job = await entries.job()
        policy = self._base.settings.policy
        if job.budget:
            policy = replace(policy, budget=lowest_budget([policy.budget, job.budget]))
        options: Options = {
            **self._options,
            "instructions": "\n\n".join(filter(None, [self._base.instructions, job.instructions])),
            "policy": policy,
            "limits": Limits(policy, shared=entries.ledger),
            "store": self._store,
        }
        factory = SessionFactory(self._base.model, outputs=self._base.outputs, **options)
        return WorkerRun(entries, job, factory, self._recipes)
