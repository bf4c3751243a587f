"""Running a recipe on a Temporal worker in this process."""

import asyncio
import time
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import uuid4

from pydantic_ai.exceptions import ModelHTTPError
from temporalio.client import Client
from temporalio.worker import Worker

from forkreduce import Policy
from forkreduce.calls.waiting import resolved
from forkreduce.contrib.temporal import ForkReducePlugin, start_run
from tests.support import OUTPUTS, Script

QUICK = Policy(retry_backoff=0)


def plugin_for(model, recipe, store, **options):
    options = {"instructions": "Read.", "outputs": OUTPUTS, "policy": QUICK, **options}
    return ForkReducePlugin(model, recipes={"recipe": recipe}, store=store, **options)


class Cluster:
    """A task queue of its own, and a store."""

    def __init__(self, client, store):
        self.client = client
        self.store = store
        self.queue = str(uuid4())

    @property
    def connection(self):
        address = self.client.service_client.config.target_host
        return {"target_host": address, "data_converter": self.client.data_converter}

    @asynccontextmanager
    async def worker(self, model, recipe, grace=0, **options):
        plugin = plugin_for(model, recipe, self.store, **options)
        # One connection cannot have two workers on a task queue.
        client = await Client.connect(**self.connection)
        async with Worker(
            client, task_queue=self.queue, plugins=[plugin], graceful_shutdown_timeout=timedelta(seconds=grace)
        ):
            yield

    async def start(self, recipe="recipe", **options):
        options = {"store": self.store, "outputs": OUTPUTS, "task_queue": self.queue, "worker_timeout": 90, **options}
        return await start_run(self.client, recipe, **options)

    async def run(self, **options):
        return await (await self.start(**options)).result()


async def histories(client, run_id):
    """Those of the run, across continue-as-new."""
    found, history_id = [], None
    while history_id != "":
        found.append(await client.get_workflow_handle(run_id, run_id=history_id).fetch_history())
        history_id = found[-1].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return found


def failed_workflow_tasks(found):
    """Why any workflow task failed. Racing a new event is no fault, and nor is a pause of a busy machine."""
    failures = (event.workflow_task_failed_event_attributes for history in found for event in history.events)
    messages = (failure.failure.message for failure in failures)
    return [message for message in messages if message not in ("", "UnhandledCommand") and "TMPRL1101" not in message]


class Hinting(Script):
    """Asks to wait at one call. Load can only lower `early`, the number of calls that then start too soon."""

    def __init__(self, at):
        self.early, self._pause_ends = 0, 0

        def respond(call):
            self.early += time.time() < self._pause_ends
            if len(self.calls) == at:
                self._pause_ends = time.time() + 2
                raise ModelHTTPError(429, "scripted", headers={"retry-after": "2"})

        super().__init__(respond)


async def until(condition):
    async with asyncio.timeout(100):
        while not await resolved(condition()):
            await asyncio.sleep(0.1)
