"""The reduce across documents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ..core.corpus_results import DocumentResult, qualified
from ..core.errors import ForkReduceError
from ..core.failures import describe, permanent
from ..core.prefix import Prefix
from ..core.results import RoundRecord, RunResult
from ..core.scope import RunScope
from ..core.usage import UsageSummary
from ..core.walk import declares
from ..pipeline.inputs import Inputs
from ..pipeline.reducing import Reducing
from ..pipeline.steps import ReduceStep
from ..pipeline.world import World

_IDS = "An id is the name of a document, two colons, and the id of a question that was asked of it."


def merge_step(output: type[BaseModel], instructions: str, prefix: Prefix) -> ReduceStep:
    step = ReduceStep(output, f"{_IDS}\n{instructions}".strip()).validated(prefix)
    if declares(output, "quote", "block_id"):
        message = (
            f"The quotes in {output.__name__} could not be checked, as the merge across documents sees none of them. "
            "Leave out quote and block_id: result.evidence(row) gives the passages behind a row."
        )
        raise ForkReduceError(message, code="bad_outputs")
    return step


async def merge_documents(
    world: World, step: ReduceStep, documents: Sequence[DocumentResult[Any, Any]]
) -> RunResult[Any, Any]:
    """A result without answers, since those stay with their documents."""
    inputs = _inputs(documents)
    reducing = Reducing(world, step, inputs, round=1)
    with RunScope().active() as scope:
        failures = [scope.stopped] if scope.abandoned and scope.stopped else []
        try:
            if inputs.by_id and not failures:
                await reducing.run()
        except Exception as error:
            failures.append(permanent("hook_error", describe(error)))
    calls, merged = [replace(call, messages=[]) for call in reducing.calls], reducing.output
    failures += reducing.failures
    record = RoundRecord(1, calls, [], merged, reducing.report, failures)
    usage = UsageSummary.of(calls)
    reports: list[Any] = [reducing.report]
    return RunResult(
        merged, [record], calls, usage, failures, reports, sources=inputs.sources, model_name=world.model_name
    )


def _each_of(documents: Sequence[DocumentResult[Any, Any]]) -> str | None:
    """The `each` of the recipe's own reduce, read from the paths of its inputs, so that entries keep their ids."""
    paths = (path for document in documents if document.result for _, path in document.result.sources.values())
    names = {path.partition("[")[0] for path in paths} - {"$"}
    return "items" if len(names) > 1 else next(iter(names), None)


def _inputs(documents: Sequence[DocumentResult[Any, Any]]) -> Inputs:
    inputs = Inputs(_each_of(documents))
    for document in documents:
        if document.failure:
            inputs.failed[document.name] = f"Any question about {document.name} that has no input here"
        for answer in document.result.answers.values() if document.result else ():
            source_id = qualified(document.name, answer.query_id)
            inputs.add_answer(replace(answer, query_id=source_id))
            if source_id in inputs.failed:
                inputs.failed[source_id] = f"{document.name}: {inputs.failed[source_id]}"
    return inputs
