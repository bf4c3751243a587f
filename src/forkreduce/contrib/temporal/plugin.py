"""All that a worker needs to run whole plans."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Unpack

from pydantic import BaseModel
from pydantic_ai.models import Model
from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, WorkerConfig

from ...core.errors import ForkReduceError
from ...session.setup import Options
from . import parcels
from .activities import Activities
from .document_workflow import DOCUMENT, DocumentRun, DocumentWorkflow
from .overruns import OverrunGuard
from .recipe_host import Host, Recipes
from .records import Job, Ref, fetch
from .run_workflow import RUN, Run, RunWorkflow

ADMIT = "forkreduce.admit"

_SOON = timedelta(seconds=3)


@workflow.defn(name=ADMIT, sandboxed=False, failure_exception_types=[Exception])
class AdmitWorkflow:
    """Gives the message and the code of a worker's objection to a job, or nothing."""

    @workflow.run
    async def run(self, parcel: RawValue) -> list[str]:
        return list(parcels.unwrap(parcel))


class ForkReducePlugin(SimplePlugin):
    """Give it to each `Worker` of a task queue, with the same arguments.

    Args:
        model: A Pydantic AI model, or a model string. It and its key never leave the worker.
        recipes: By name, functions from a session, and any arguments of the run, to a plan.
        outputs: Every type that a recipe or a reduce across documents will ask for.
        options: The other options of `build`. `store` is required. The policy's limits hold for each run.
    """

    def __init__(
        self, model: Model | str, *, recipes: Recipes, outputs: Sequence[type[BaseModel]], **options: Unpack[Options]
    ) -> None:
        self._host = Host(model, recipes, outputs, options)
        activities = Activities(self._host)
        workflows = [AdmitWorkflow, RunWorkflow, DocumentWorkflow]
        super().__init__("forkreduce", activities=[activities.send, activities.chores], workflows=workflows)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        config = super().configure_worker(config)
        settings = config["client"].config(active_config=True)
        settings["data_converter"], settings["plugins"] = self._with_parcels(settings["data_converter"]), []
        config["client"] = Client(**settings)
        config["unsandboxed_workflow_runner"] = OverrunGuard(
            config["unsandboxed_workflow_runner"], [RUN, DOCUMENT], self._host.overruns, config["client"]
        )
        # So that a busy worker is not taken for dead, and a dead one's workflows move soon.
        config["max_heartbeat_throttle_interval"] = min(_SOON, config["max_heartbeat_throttle_interval"])
        config["sticky_queue_schedule_to_start_timeout"] = min(_SOON, config["sticky_queue_schedule_to_start_timeout"])
        return config

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        config = super().configure_replayer(config)
        config["data_converter"] = self._with_parcels(config["data_converter"])
        return config

    def _with_parcels(self, converter: DataConverter) -> DataConverter:
        return replace(
            converter, payload_codec=parcels.Parcels(self._host.store, self._prepare, converter.payload_codec)
        )

    async def _prepare(self, workflow_name: str, ref: Ref) -> object:
        if workflow_name == RUN:
            return await Run.prepare(self._host, ref)
        if workflow_name == DOCUMENT:
            return await DocumentRun.prepare(self._host, ref)
        try:
            await asyncio.to_thread(self._admit, await fetch(self._host.store, Job, ref))
        except ForkReduceError as error:
            return error.message, error.code
        return ()

    def _admit(self, job: Job) -> None:
        self._host.admit(job)
