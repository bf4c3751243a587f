"""What a run over many documents gives back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from .documents import Span
from .failures import Failure
from .reports import ReduceReport
from .results import RunResult
from .saved_files import read_saved, write_private
from .usage import UsageSummary
from .walk import fields_of, walk

T = TypeVar("T", bound=BaseModel, covariant=True)
R = TypeVar("R", covariant=True)
M = TypeVar("M", covariant=True)


def qualified(document: str, source_id: str) -> str:
    """The id under which the merge across documents cites an answer."""
    return f"{document}::{source_id}"


@dataclass(frozen=True)
class DocumentResult(Generic[T, R]):
    name: str
    result: RunResult[T, R] | None
    """None if the document could not be read, or was not started. Its answers hold no `messages`."""
    failure: Failure | None = None
    """Why it has no answers, or why its run ended early. A single query's failure is on the result."""

    @cached_property
    def complete(self) -> bool:
        return self.failure is None and self.result is not None and self.result.complete


def runs_of(
    documents: Iterable[DocumentResult[Any, Any]], merge: RunResult[Any, Any] | None
) -> list[RunResult[Any, Any]]:
    """Every run that a corpus paid for: those of its documents, then the merge across them."""
    return [run for run in (*(document.result for document in documents), merge) if run]


@dataclass(repr=False)
class CorpusResult(Generic[T, R, M]):
    documents: dict[str, DocumentResult[T, R]]
    """Every document by name, in the order given, whatever became of it."""
    usage: UsageSummary
    merge: RunResult[Any, M] | None = None
    """The calls, failures and report of the reduce across documents, if one was asked for."""
    model_name: str = ""

    def __repr__(self) -> str:
        cost = "unknown" if self.usage.cost is None else f"${self.usage.cost:.4f}"
        done = sum(document.complete for document in self.documents.values())
        return (
            f"CorpusResult(complete={self.complete}, documents={done}/{len(self.documents)} complete, "
            f"failed={len(self.failures)}, merged={'None' if self.merged is None else type(self.merged).__name__}, "
            f"requests={self.usage.requests}, cache_hit_rate={self.usage.cache_hit_rate:.2f}, cost={cost})"
        )

    @property
    def complete(self) -> bool:
        """Every document is complete, and so is the merge across them."""
        merge_is_complete = self.merge is None or self.merge.complete
        return merge_is_complete and all(document.complete for document in self.documents.values())

    @property
    def failures(self) -> dict[str, Failure]:
        """The documents that failed as a whole, by name."""
        return {name: document.failure for name, document in self.documents.items() if document.failure}

    @property
    def merged(self) -> M | None:
        return self.merge.merged if self.merge else None

    @property
    def report(self) -> ReduceReport | None:
        return self.merge.report if self.merge else None

    @cached_property
    def sources(self) -> dict[str, tuple[str, str]]:
        """For each id that the merge can cite: the document's name, and the query's id."""
        answers = {qualified(name, id): (name, id) for name, run in self._runs.items() for id in run.answers}
        entries = self.merge.sources if self.merge else {}
        return answers | {source_id: answers[answer] for source_id, (answer, _) in entries.items()}

    def evidence(self, claim: object) -> list[Span]:
        """The source text behind a merged row or an answer, of the corpus or of one document, or behind an id."""
        return self._holder(claim).evidence(claim)

    def verified(self, claim: object) -> bool:
        """As `RunResult.verified`, for the same claims as `evidence`."""
        return self._holder(claim).verified(claim)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result, documents included, as JSON, to a file that only its owner can read."""
        from .corpus_saved import corpus_to_json  # That module imports this one.

        write_private(path, corpus_to_json(self))

    @staticmethod
    def load(path: str | os.PathLike[str], *, outputs: Sequence[type[BaseModel]]) -> CorpusResult[Any, Any, Any]:
        """The result that `save` wrote. `outputs` gives the types that it holds."""
        from .corpus_saved import corpus_from_json

        return read_saved(path, lambda content: corpus_from_json(content, outputs))

    @property
    def _runs(self) -> dict[str, RunResult[T, R]]:
        return {name: document.result for name, document in self.documents.items() if document.result}

    @cached_property
    def _as_one_run(self) -> RunResult[Any, Any]:
        return as_one_run(self)

    @cached_property
    def _merge_owners(self) -> dict[int, RunResult[T, R]]:
        merges = [(run, record.merged) for run in self._runs.values() for record in run.rounds]
        parts = ((run, part) for run, merged in merges for _, part in walk(merged))
        return {id(part): run for run, part in parts if fields_of(part) or isinstance(part, list)}

    def _holder(self, claim: object) -> RunResult[Any, Any]:
        """A document's own merge cites ids that mean something only in that document."""
        return self._merge_owners.get(id(claim), self._as_one_run)


def as_one_run(corpus: CorpusResult[Any, Any, Any]) -> RunResult[Any, Any]:
    """The merge across documents, with the answers of them all under the ids that it cites."""
    answers = {
        qualified(name, id): replace(answer, query_id=qualified(name, id))
        for name, run in corpus._runs.items()
        for id, answer in run.answers.items()
    }
    return replace(corpus.merge or RunResult(None, [], [], corpus.usage, [], []), answers=answers)


@dataclass(frozen=True)
class DocumentReady(Generic[T, R]):
    """A document has finished or failed, or will not be started."""

    document: DocumentResult[T, R]
    kind: Literal["document_ready"] = "document_ready"


@dataclass(frozen=True)
class CorpusFinished(Generic[T, R, M]):
    result: CorpusResult[T, R, M]
    kind: Literal["corpus_finished"] = "corpus_finished"
