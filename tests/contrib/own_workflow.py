"""A caller's workflow, in a module that the sandbox imports with no passthrough of its own."""

from dataclasses import replace
from datetime import timedelta

from temporalio import workflow

from forkreduce import Policy
from forkreduce.contrib.temporal import (
    MapQueriesWorkflow,
    QueryActivityInput,
    run_query_activity,
    temporal_retry_policy,
)


@workflow.defn(failure_exception_types=[Exception])
class OwnWorkflow:
    @workflow.run
    async def run(self, payload: QueryActivityInput) -> list[str]:
        options = {"start_to_close_timeout": timedelta(minutes=2), "retry_policy": temporal_retry_policy(Policy())}
        first = await workflow.execute_activity(run_query_activity, payload, **options)
        more = replace(payload, tail="more", history_ref=first.messages_ref, history_json=first.messages_json)
        unknown = replace(payload, query_id="unknown", output_name="Unknown")
        second, third = await workflow.execute_child_workflow(MapQueriesWorkflow.run, [more, unknown])
        return [first.output_json, second.output_json, third.failure.kind.value]
