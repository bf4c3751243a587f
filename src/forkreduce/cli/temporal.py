"""`forkreduce worker`, and `forkreduce run --temporal`."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

# First, as it names the missing extra where Temporal's SDK is not installed.
from ..contrib.temporal import ForkReducePlugin, RunHandle, start_run

# isort: split
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from .. import CorpusResult, ForkReduceError, __version__
from ..checklist import Checklist, DocumentList
from ..report import OutputFolder
from ..testing import KeywordModel
from .closing import publish
from .job import NOT_AN_LLM, Job, Settings, in_option_terms
from .models import model_for
from .recipe import WorkerRecipe, digest, recipe_arguments
from .signals import WAITING, on_signals
from .terminal import complain, say

_RECIPE = "review"
_GRACE = timedelta(minutes=2)
_PATIENCE = timedelta(seconds=10)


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
        with on_signals(stop.set):
            say(f"Working on the task queue {cluster.task_queue}. Ctrl-C stops, once the calls in flight are done.")
            await stop.wait()


def run_on_workers(job: Job, given: Sequence[str], out: Path, cluster: Cluster) -> tuple[bool, bool]:
    """Whether the review is complete, and whether it was interrupted. `given` names the options that were typed."""
    checklist, folder = job.checklist(), OutputFolder(out)
    files = checklist.find_documents(job.paths, folder.path, group=job.group)
    job.budget()
    arguments = recipe_arguments(checklist.with_marks(folder.marks(), files), job, given)
    with folder.claim():
        try:
            with in_option_terms():
                result, was_interrupted = asyncio.run(_run(job, arguments, files, cluster, folder))
        except RPCError as error:
            raise ForkReduceError(f"Temporal at {cluster.address} failed. {error}", code="no_server") from error
        if result.model_name == KeywordModel().model_name:
            complain(NOT_AN_LLM)
        publish(result, folder)
    return result.complete, was_interrupted


async def _run(
    job: Job, arguments: dict[str, object], files: DocumentList, cluster: Cluster, folder: OutputFolder
) -> tuple[CorpusResult, bool]:
    """The folder names the run for as long as it may be under way, because the run outlives this process."""
    client = await _connect(cluster.address)
    server = f"Temporal at {cluster.address}, namespace {client.namespace}"
    run_id = _run_id(job, arguments, files, cluster)
    await _refuse_another_run(client, server, run_id, folder)
    folder.remote_run = (server, run_id)
    try:
        return await _follow(await _start(client, run_id, job, arguments, files, cluster))
    finally:
        with suppress(RPCError):
            if await _status(client, run_id) != WorkflowExecutionStatus.RUNNING:
                folder.remote_run = None


def _run_id(job: Job, arguments: dict[str, object], files: DocumentList, cluster: Cluster) -> str:
    """The same command has the same id. So if it lost its connection, it finds its run and does not start a second."""
    paths = filter(Path.exists, files.paths)
    stamps = [[str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns] for file in paths]
    same = [socket.gethostname(), cluster.task_queue, stamps, arguments["questions"], job.instructions]
    if job.group:
        same.append(files.names)
    return f"forkreduce-{digest([*same, job.max_cost, job.second_look, job.summary, __version__])[:24]}"


async def _refuse_another_run(client: Client, server: str, run_id: str, folder: OutputFolder) -> None:
    """Only the server that the command names is asked, so a run on any other counts as under way."""
    if folder.remote_run is None:
        return
    earlier_server, earlier_id = folder.remote_run
    status = await _status(client, earlier_id)
    is_another = status == WorkflowExecutionStatus.RUNNING and earlier_id != run_id
    is_elsewhere = status is None and earlier_server != server
    if is_another or is_elsewhere:
        folder.require_no_remote_run()


async def _status(client: Client, run_id: str) -> WorkflowExecutionStatus | None:
    """None if the server knows no such run."""
    try:
        return (await client.get_workflow_handle(run_id).describe(rpc_timeout=_PATIENCE)).status
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


async def _follow(handle: RunHandle[CorpusResult]) -> tuple[CorpusResult, bool]:
    first, second = asyncio.Event(), asyncio.Event()

    async def cancel() -> None:
        await first.wait()
        await handle.cancel(wait=True)
        complain(WAITING)
        await second.wait()
        await handle.cancel()

    with on_signals(first.set, second.set) as signals:
        cancelling = asyncio.ensure_future(cancel())
        try:
            return await handle.result(progress=True), bool(signals)
        finally:
            cancelling.cancel()


async def _start(
    client: Client, run_id: str, job: Job, arguments: dict[str, object], files: DocumentList, cluster: Cluster
) -> RunHandle[CorpusResult]:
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
            partial=True,
            task_queue=cluster.task_queue,
            id=run_id,
            **job.checklist().across,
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
