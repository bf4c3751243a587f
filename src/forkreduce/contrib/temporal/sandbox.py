"""Letting a caller's own workflow use this package inside Temporal's default sandbox."""

from typing import get_type_hints

from temporalio.worker.workflow_sandbox import SandboxRestrictions


def admit_to_sandbox(*payload_types: type) -> None:
    # Pydantic AI cannot be imported inside the sandbox, so a workflow gets the worker's own modules.
    SandboxRestrictions.passthrough_modules_default.update(["forkreduce", "pydantic_ai"])
    # The converter looks postponed annotations up in `sys.modules`, where the sandbox hides these types' modules.
    for kind in payload_types:
        kind.__annotations__ = get_type_hints(kind)
