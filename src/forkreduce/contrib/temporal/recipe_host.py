"""A worker's recipes, model and store, from which it builds whatever a run needs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_ai.models import Model

from ...core.documents import Document
from ...core.errors import ForkReduceError, require_argument
from ...core.policy import Budget, Policy
from ...core.saved_values import adapter
from ...corpus.merging import merge_step
from ...corpus.one_document import DocumentRunner
from ...pipeline.plan import Plan
from ...pipeline.steps import ReduceStep, require_hook
from ...session.setup import Options, Setup
from .overruns import Overruns
from .plain_data import output_named
from .records import Job

S = TypeVar("S", bound=Setup)

Recipes = Mapping[str, Callable[..., Plan[Any, Any]]]

DOCUMENTS = adapter(list[Document])
_MOST_CONCURRENCY = 1000
_MOST_QUERIES = 10_000
"""A result is saved within one workflow task, whose time Temporal limits."""


class Host:
    def __init__(
        self, model: Model | str, recipes: Recipes, outputs: Sequence[type[BaseModel]], options: Options
    ) -> None:
        if not isinstance(recipes, Mapping) or not recipes:
            raise ForkReduceError('recipes must map names to functions, as in {"review": review}.', code="bad_recipe")
        for recipe in recipes.values():
            require_hook(recipe, "A recipe", "__call__")
        require_argument(not options.get("executor"), "On Temporal, calls are activities. Leave executor out.")
        self._base = Setup(model, outputs=outputs, **options)
        if self._base.store is None:
            raise ForkReduceError("A worker needs a store, and the same one as its clients.", code="bad_store")
        fits = self._base.policy.concurrency <= _MOST_CONCURRENCY
        require_argument(fits, f"One run can have {_MOST_CONCURRENCY} calls in flight at most.")
        self.store = self._base.store
        self.pack = self._base.pack
        self.model_name = self._base.model.model_name
        self.overruns = Overruns()
        self._recipes = dict(recipes)
        self._options = options

    def policy(self, job: Job) -> Policy:
        """Where the worker and the job both set a ceiling, the lower one holds."""
        policy = self._base.policy
        ceilings = [asdict(budget or Budget()) for budget in (policy.budget, job.budget)]
        lowest = {name: min((c[name] for c in ceilings if c[name] is not None), default=None) for name in ceilings[0]}
        return replace(policy, budget=Budget(**lowest)) if job.budget else policy

    def setup(self, kind: type[S], job: Job) -> S:
        base = self._base
        instructions = "\n\n".join(filter(None, [base.instructions, job.instructions]))
        options: Options = {
            **self._options,
            "instructions": instructions,
            "policy": self.policy(job),
            "store": self.store,
        }
        return kind(base.model, outputs=base.outputs, **options)

    def plan(self, setup: Setup, job: Job, documents: bytes) -> Plan[Any, Any]:
        plan = DocumentRunner(setup, self._recipe(job), partial=False).plan(*DOCUMENTS.validate_json(documents))
        if len(plan._queries) > _MOST_QUERIES:
            message = f"On Temporal a plan may start with {_MOST_QUERIES:,} queries. Divide them among several runs."
            raise ForkReduceError(message, code="too_many_queries")
        return plan

    def merge_step(self, setup: Setup, job: Job) -> ReduceStep:
        prefix = setup.prefix([])
        return merge_step(output_named(prefix, job.reduce or ""), job.reduce_instructions, prefix)

    def admit(self, job: Job) -> None:
        """Refuse a job that could not run, or whose result its client could not read."""
        try:
            inspect.signature(self._recipe(job)).bind(None)
        except (TypeError, ValueError) as error:
            cause = error.__cause__ or error
            raise ForkReduceError(f"The arguments do not fit {job.recipe!r}: {cause}", code="bad_argument") from None
        setup = self.setup(Setup, job)
        if missing := [output.__name__ for output in setup.outputs if output.__name__ not in job.outputs]:
            raise ForkReduceError(
                f"The worker's outputs include {missing[0]}. Add it to outputs.", code="missing_output"
            )
        if job.reduce:
            self.merge_step(setup, job)

    def _recipe(self, job: Job) -> Callable[..., Plan[Any, Any]]:
        if job.recipe not in self._recipes:
            message = f"The worker has no recipe {job.recipe!r}. It has {', '.join(map(repr, self._recipes))}."
            raise ForkReduceError(message, code="unknown_recipe")
        return partial(self._recipes[job.recipe], **job.arguments)
