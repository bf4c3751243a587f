"""A client and a worker for the command, which does not import Temporal's SDK itself."""

from __future__ import annotations

from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError
from temporalio.worker import Worker

from ...core.errors import ForkReduceError
from .plugin import ForkReducePlugin

SERVER_ERRORS = (RPCError, WorkflowQueryFailedError)


async def connect(address: str) -> Client:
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


def working(client: Client, task_queue: str, plugin: ForkReducePlugin, grace: timedelta) -> Worker:
    return Worker(client, task_queue=task_queue, plugins=[plugin], graceful_shutdown_timeout=grace)
