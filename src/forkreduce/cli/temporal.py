"""`forkreduce worker`, and `forkreduce run --temporal`."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

# First, as it names the missing extra where Temporal's SDK is not installed.
from ..contrib.temporal import ForkReducePlugin, RunHandle, start_run

# isort: split
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError
from temporalio.worker import Worker

from .. import CorpusResult, ForkReduceError, __version__
from ..checklist import Checklist
from ..report import OutputFolder
from ..testing import KeywordModel
from .job import NOT_AN_LLM, Job, Settings, in_option_terms
from .models import model_for
from .recipe import WorkerRecipe, digest, recipe_arguments
from .running import publish, stopping
from .terminal import complain, say

_RECIPE = "review"
_GRACE = timedelta(minutes=2)


@dataclass(frozen=True)
class Cluster:
    """Where the workers are: their server, their task queue and their store."""

    address: str
    task_queue: str
    store: str


def serve(settings: Settings, cluster: Cluster) -> None:
    """Work until Ctrl-C or SIGTERM."""
    model = model_for(settings.model, settings.base_url)
    with in_option_terms():
        options = Checklist.options(model, **settings.options())
        options["store"] = cluster.store
        recipe = WorkerRecipe(settings, options["model_settings"] or {})
        plugin = ForkReducePlugin(model, recipes={_RECIPE: recipe}, outputs=Checklist.outputs, **options)
    settings.warn_if_offline()
    asyncio.run(_serve(plugin, cluster))


async def _serve(plugin: ForkReducePlugin, cluster: Cluster) -> None:
    client, stop = await _connect(cluster.address), asyncio.Event()
    async with Worker(client, task_queue=cluster.task_queue, plugins=[plugin], graceful_shutdown_timeout=_GRACE):
        with stopping(stop.set):
            say(f"Working on the task queue {cluster.task_queue}. Ctrl-C stops, once the calls in flight are done.")
            await stop.wait()


def run_on_workers(job: Job, given: Sequence[str], out: Path, cluster: Cluster) -> tuple[bool, bool]:
    """Whether the review is complete, and whether it was interrupted. `given` names the options that were typed."""
    checklist, folder = job.checklist(), OutputFolder(out)
    files = [Path(str(file)) for file in checklist.find_documents(job.paths, folder.path)]
    job.budget()
    folder.claim()
    try:
        with in_option_terms():
            result, was_interrupted = asyncio.run(_run(job, recipe_arguments(checklist, job, given), files, cluster))
    except RPCError as error:
        raise ForkReduceError(f"Temporal at {cluster.address} failed. {error}", code="no_server") from error
    if result.model_name == KeywordModel().model_name:
        complain(NOT_AN_LLM)
    publish(result, folder)
    return result.complete, was_interrupted


async def _run(
    job: Job, arguments: dict[str, object], files: list[Path], cluster: Cluster
) -> tuple[CorpusResult, bool]:
    handle, stop = await _start(job, arguments, files, cluster), asyncio.Event()

    async def cancel() -> None:
        await stop.wait()
        await handle.cancel()

    with stopping(stop.set) as signals:
        cancelling = asyncio.ensure_future(cancel())
        try:
            return await handle.result(progress=True), bool(signals)
        finally:
            cancelling.cancel()


async def _start(
    job: Job, arguments: dict[str, object], files: list[Path], cluster: Cluster
) -> RunHandle[CorpusResult]:
    """The same command has the same id. So if it lost its connection, it finds its run and does not start a second."""
    client = await _connect(cluster.address)
    stamps = [[str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns] for file in files if file.exists()]
    same = [socket.gethostname(), cluster.task_queue, stamps, arguments["questions"], job.instructions, job.partial]
    run_id = f"forkreduce-{digest([*same, job.max_cost, job.second_look, __version__])[:24]}"
    try:
        return await start_run(
            client,
            _RECIPE,
            corpus=files,
            store=cluster.store,
            outputs=Checklist.outputs,
            arguments=arguments,
            instructions=job.instructions.strip(),
            budget=job.budget(),
            partial=job.partial,
            task_queue=cluster.task_queue,
            id=run_id,
        )
    except ForkReduceError as error:
        if error.code != "run_exists":
            raise
    complain(f"This review is already under way, as {run_id}. Waiting for it.")
    return RunHandle(client, run_id, store=cluster.store, outputs=Checklist.outputs)


async def _connect(address: str) -> Client:
    """The namespace, TLS and the API key come from Temporal's own variables and profile file."""
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = address
        if "api_key" in config:  # The SDK silently leaves out a key that ends in a line break.
            config["api_key"] = config["api_key"].strip()
        client = await Client.connect(**config)
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except (RuntimeError, ValueError, RPCError) as error:
        raise ForkReduceError(f"Cannot use Temporal at {address}. {str(error)[:300]}", code="no_server") from None
    return client
