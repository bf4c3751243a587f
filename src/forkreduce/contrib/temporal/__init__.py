"""Running on Temporal: whole plans and corpora through a worker plugin, or single queries as activities."""

from ...types.errors import needs_extra

with needs_extra("temporal", "forkreduce.contrib.temporal"):
    import temporalio  # noqa: F401

from .client import RunHandle, start_run
from .map_queries import MapQueriesWorkflow
from .plugin import ForkReducePlugin
from .query_activity import (
    QueryActivityInput,
    QueryActivityOutput,
    activity_id,
    query_activity_input,
    run_query_activity,
    temporal_retry_policy,
)
from .records import RunProgress
from .registry import InMemoryMessageStore, MessageStore, register_session, set_message_store, unregister_session

__all__ = [
    "ForkReducePlugin",
    "InMemoryMessageStore",
    "MapQueriesWorkflow",
    "MessageStore",
    "QueryActivityInput",
    "QueryActivityOutput",
    "RunHandle",
    "RunProgress",
    "activity_id",
    "query_activity_input",
    "register_session",
    "run_query_activity",
    "set_message_store",
    "start_run",
    "temporal_retry_policy",
    "unregister_session",
]
