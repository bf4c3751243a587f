"""Many documents under one budget, one set of limits and one store."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar, Unpack

from pydantic import BaseModel
from pydantic_ai.models import Model

from ..core.corpus_results import CorpusFinished, CorpusResult, DocumentReady, DocumentResult, runs_of
from ..core.estimate import Estimate
from ..core.scope import RunScope, report_to_enclosing_run, require_no_loop
from ..core.stream import Stream
from ..core.usage import UsageSummary
from ..execution.waiting import now
from ..pipeline.steps import ReduceStep, require_hook
from ..session.progress import Progress
from ..session.setup import Options, Setup
from .entries import Entry, Item, entries_of
from .estimating import estimate_corpus
from .merging import merge_documents, merge_step
from .one_document import DocumentRunner, Recipe
from .scheduling import run_in_order

T = TypeVar("T", bound=BaseModel)
R = TypeVar("R")
M = TypeVar("M", bound=BaseModel)

OnDocument = Callable[[DocumentReady[Any, Any]], None]


class Corpus:
    """Runs a recipe, which is a function from a session to a plan, on each document. No file is read before that.

    Args:
        model: A Pydantic AI model, or a model string.
        paths: A file, a folder or a Document, or a list of those. Folders are read at any depth.
        outputs: Every type that the recipe or the reduce across documents will ask for.
        partial: Read files that have some scanned pages, as `load` does.
        options: The other options of `build`. The budget, the limits and the store are shared by all documents.
    """

    def __init__(
        self,
        model: Model | str,
        paths: Item | Iterable[Item],
        *,
        outputs: Sequence[type[BaseModel]],
        partial: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self._entries = entries_of(paths)
        self._setup = Setup(model, outputs=outputs, **options)
        self._partial = partial
        self.names = [entry.name for entry in self._entries]
        """The documents' names, in the order in which they are started."""

    def __repr__(self) -> str:
        return f"Corpus({self._setup.model.model_name}, {len(self.names)} documents)"

    async def run(
        self,
        recipe: Recipe[T, R],
        *,
        reduce: type[M] | None = None,
        reduce_instructions: str = "",
        progress: bool = False,
    ) -> CorpusResult[T, R, M]:
        """Run the recipe on every document. With `reduce`, merge the answers of them all into that type."""
        runner, step = self._runner(recipe), self._step(reduce, reduce_instructions)
        return await self._run_in(runner, step, progress, RunScope(), lambda _: None)

    def run_sync(
        self,
        recipe: Recipe[T, R],
        *,
        reduce: type[M] | None = None,
        reduce_instructions: str = "",
        progress: bool = False,
    ) -> CorpusResult[T, R, M]:
        """`run`, for code that has no event loop."""
        require_no_loop()
        return asyncio.run(self.run(recipe, reduce=reduce, reduce_instructions=reduce_instructions, progress=progress))

    def stream(
        self,
        recipe: Recipe[T, R],
        *,
        reduce: type[M] | None = None,
        reduce_instructions: str = "",
        progress: bool = False,
    ) -> Stream[DocumentReady[T, R] | CorpusFinished[T, R, M]]:
        """Events to read with `async for`: each document as it ends, and the result last."""
        runner, step = self._runner(recipe), self._step(reduce, reduce_instructions)

        async def run(scope: RunScope, emit: OnDocument) -> CorpusFinished[T, R, M]:
            return CorpusFinished(await self._run_in(runner, step, progress, scope, emit))

        return Stream(run)

    def estimate(
        self, recipe: Recipe[Any, Any], *, reduce: type[BaseModel] | None = None, answer_tokens: int = 150
    ) -> Estimate:
        """Calls, tokens and dollars for the whole. Every file is read, and no model call is made."""
        runner, step = self._runner(recipe), self._step(reduce, "")
        return estimate_corpus(self._setup, self._entries, runner, step, answer_tokens)

    def _runner(self, recipe: Recipe[Any, Any]) -> DocumentRunner:
        require_hook(recipe, "A recipe", "__call__")
        return DocumentRunner(self._setup, recipe, self._partial)

    def _step(self, output: type[BaseModel] | None, instructions: str) -> ReduceStep | None:
        return None if output is None else merge_step(output, instructions, self._setup.prefix([]))

    async def _run_in(
        self, runner: DocumentRunner, step: ReduceStep | None, shows_progress: bool, scope: RunScope, then: OnDocument
    ) -> CorpusResult[Any, Any, Any]:
        setup, started = self._setup, now()

        async def run_one(entry: Entry) -> DocumentResult[Any, Any]:
            document = await runner.run(entry)
            if progress:
                progress.count(failed=not document.result or bool(document.failure or document.result.failures))
            then(DocumentReady(document))
            return document

        with Progress(len(self.names), "documents") if shows_progress else nullcontext() as progress, scope.active():
            scope.listeners += [progress] if progress else []
            documents = await run_in_order(self._entries, run_one, setup.policy.concurrency, setup.pack)
            runner.raise_if_recipe_is_broken()
            merge = await merge_documents(setup.bare_session()._world, step, documents) if step else None
        runs = runs_of(documents, merge)
        calls = [call for run in runs for call in run.results]
        report_to_enclosing_run(calls, [failure for run in runs for failure in run.failures])
        usage = UsageSummary.of(calls)
        usage.wall_ms = (now() - started) * 1000
        return CorpusResult({document.name: document for document in documents}, usage, merge, setup.model.model_name)
