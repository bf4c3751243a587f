"""The reduce across documents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import BaseModel

from ..calls.prefix import Prefix
from ..calls.scope import RunScope
from ..citations.ask_again import AskAgain
from ..citations.claim_check import ClaimCheck
from ..results.corpus import DocumentResult, qualified
from ..results.run import RoundRecord, RunResult
from ..types.checks import FIGURES_CHECKED
from ..types.citations import USUAL_FIELDS, unmatched_quotes
from ..types.errors import ArgumentError
from ..types.failures import describe, permanent
from .groups import Groups
from .inputs import Inputs
from .reducing import Reducing
from .steps import CheckStep, ReduceStep

if TYPE_CHECKING:
    from ..session import Session

_IDS = "An id is the name of a document, two colons, and the id of a question that was asked of it."


def merge_step(output: type[BaseModel], instructions: str, prefix: Prefix) -> ReduceStep:
    """The step that merges the answers of all documents. A type that cannot be traced or checked is refused."""
    step = ReduceStep(output, f"{_IDS}\n{instructions}".strip()).validated(prefix)
    if USUAL_FIELDS.declared_by(output):
        message = (
            f"The quotes in {output.__name__} could not be checked, as the merge across documents sees none of them. "
            "Leave out quote and block_id: result.evidence(row) gives the passages behind a row."
        )
        raise ArgumentError(message, code="bad_outputs")
    return step


async def merge_documents(session: Session, step: ReduceStep, documents: Sequence[DocumentResult]) -> RunResult:
    """Merge on a session without documents. The result has no answers, since those stay with their documents."""
    inputs, scope = _inputs(documents), RunScope()
    # Where the recipe checks the claims of its answers, those of this merge are checked too.
    answers = (answer for each in documents if each.result for answer in each.result.answers.values())
    checks_claims = any(FIGURES_CHECKED in answer.notes for answer in answers)
    checks = [CheckStep(ClaimCheck(), AskAgain(), "needs_review")] if checks_claims else []
    reducing = Reducing(session.caller, scope, step, inputs, 1, Groups(session.caller, scope, step, checks, 1))
    failures = []
    with scope.active():
        try:
            if scope.abandoned and scope.stopped:
                failures.append(scope.stopped)
            elif inputs.by_id:
                await reducing.run()
        except Exception as error:
            failures.append(permanent("hook_error", describe(error)))
    report = reducing.report
    # Quotes in the fields that the recipe's checks name cannot be looked up here either, and must not pass unseen.
    kinds = tuple(dict.fromkeys(kind for each in documents if each.result for kind in each.result.citation_fields))
    report.check_failures += unmatched_quotes(reducing.output, (), kinds, report.check_failures)
    calls = [replace(call, messages=[]) for call in reducing.calls]
    record = RoundRecord(1, calls, [], reducing.output, report, failures + reducing.failures)
    model_name = session.model.model_name
    return RunResult.of(
        [record], sources=inputs.sources, model_name=model_name, citation_fields=kinds or (USUAL_FIELDS,)
    )


def _each_of(documents: Sequence[DocumentResult]) -> str | None:
    """The `each` of the recipe's own reduce, read from the paths of its inputs, so that entries keep their ids."""
    paths = (path for document in documents if document.result for _, path in document.result.sources.values())
    names = {path.partition("[")[0] for path in paths} - {"$"}
    return "items" if len(names) > 1 else next(iter(names), None)


def _inputs(documents: Sequence[DocumentResult]) -> Inputs:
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
