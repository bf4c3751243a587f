"""The estimate for a whole corpus."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.corpus_results import qualified
from ..core.errors import ForkReduceError
from ..core.estimate import Estimate
from ..core.failures import Failure
from ..pipeline.estimating import estimate_reduce, stand_in
from ..pipeline.steps import ReduceStep
from ..session.setup import Setup
from .entries import Entry
from .one_document import DocumentRunner, failure_of

_NAMED = 5


def estimate_corpus(
    setup: Setup, entries: Sequence[Entry], runner: DocumentRunner, step: ReduceStep | None, answer_tokens: int
) -> Estimate:
    total, answers = Estimate(), []
    left_out: dict[str, Failure] = {}
    for entry in entries:
        try:
            plan = runner.plan(runner.read(entry))
        except Exception as error:
            left_out[entry.name] = failure_of(error)
            continue
        total += plan.estimate(answer_tokens=answer_tokens)
        if step:
            answers += [stand_in(qualified(entry.name, q.id or ""), answer_tokens, q.tail) for q in plan._queries]
    runner.raise_if_recipe_is_broken()
    if len(left_out) == len(entries):
        cause = left_out[entries[0].name]
        raise ForkReduceError(f"No document can be read. {cause.message}", code=cause.code)
    if step and answers:
        total += estimate_reduce(setup.bare_session()._world, step, answers, answer_tokens)
    return total.assuming(_nothing_for(list(left_out))) if left_out else total


def _nothing_for(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return f"nothing is spent on documents that fail before their first call ({', '.join(names[:_NAMED])}{more})"
