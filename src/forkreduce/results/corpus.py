"""What a run over many documents gives back."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Generic, Literal

from pydantic import BaseModel
from typing_extensions import TypeVar

from ..types.citations import USUAL_FIELDS
from ..types.documents import Block, Document, DocumentIndex, Span
from ..types.failures import Failure, Issue
from ..types.query import QueryResult
from ..types.reports import FAILED_INPUT, UNVERIFIED_INPUT, ReduceReport
from ..types.schema_outputs import Output
from ..types.usage import UsageSummary
from ..types.walk import fields_of, walk
from .issues import issue_of
from .marking import attach
from .marks import Mark
from .private_files import folder_of, read_saved, write_private
from .records import Record, answer_records
from .reviews import document_review
from .run import RunResult
from .values import adapter

T = TypeVar("T", bound=BaseModel, covariant=True, default=BaseModel)
R = TypeVar("R", covariant=True, default=object)
M = TypeVar("M", covariant=True, default=object)


def qualified(document: str, source_id: str) -> str:
    """The id under which the merge across documents cites an answer."""
    return f"{document}::{source_id}"


@dataclass(frozen=True)
class DocumentResult(Generic[T, R]):
    """What became of one document of a corpus."""

    name: str
    result: RunResult[T, R] | None
    """None if the document could not be read, or was not started. Its answers hold no `messages`."""
    failure: Failure | None = None
    """Why it has no answers, or why its run ended early. A single query's failure is on the result."""

    @staticmethod
    def of(name: str, result: RunResult, failure: Failure | None = None) -> DocumentResult:
        """Keep a finished run in little memory. One without a single answer is a failure of the whole document."""
        has_answers = any(answer.output is not None for answer in result.answers.values())
        if failure is None and result.failures and not has_answers:
            failure = replace(result.failures[0], query_id=None)
            if not (result.usage.requests or result.usage.replayed):
                return DocumentResult(name, None, failure)
        for call in result.results:
            call.messages = []
            if call.query and call.query.history:
                call.query = replace(call.query, history=None)
        result.documents = _CompressedIndex(result.documents)
        return DocumentResult(name, result, failure)

    @cached_property
    def issues(self) -> list[Issue]:
        """Every reason why the document's review is not complete, each with the document's name."""
        issues = self.result.issues if self.result else []
        if self.failure and self.failure.code not in (issue.code for issue in issues):
            issues.insert(0, issue_of(self.failure, "run"))
        return [replace(issue, document=self.name) for issue in issues]

    @property
    def complete(self) -> bool:
        """There is no issue."""
        return not self.issues


class _CompressedIndex(DocumentIndex):
    """Holds its documents compressed, and decompresses them when they are read."""

    def __init__(self, index: DocumentIndex) -> None:
        self.show_meta = index.show_meta
        self._data = zlib.compress(adapter(list[Document]).dump_json(index.documents), level=1)

    @property
    def documents(self) -> list[Document]:  # type: ignore[override]
        return _decompressed(self._data).documents

    @property
    def blocks(self) -> dict[str, Block]:  # type: ignore[override]
        return _decompressed(self._data).blocks

    def neighbours(self, block_id: str, step: int) -> Iterator[Block]:
        return _decompressed(self._data).neighbours(block_id, step)


@lru_cache(maxsize=8)
def _decompressed(data: bytes) -> DocumentIndex:
    return DocumentIndex(adapter(list[Document]).validate_json(zlib.decompress(data)))


@dataclass(repr=False)
class CorpusResult(Generic[T, R, M]):
    """All that a run over many documents gave: a result for each, and the merge across them."""

    documents: dict[str, DocumentResult[T, R]]
    """Every document by name, in the order given, whatever became of it."""
    usage: UsageSummary
    merge: RunResult[BaseModel, M] | None = None
    """The calls, failures and report of the reduce across documents, if one was asked for."""
    model_name: str = ""
    passed_over: list[str] = field(default_factory=list)
    """The files in the folders that were not taken for documents, such as hidden ones."""
    files: dict[str, dict[str, tuple[str, str]]] = field(default_factory=dict, compare=False)
    """By a document's name and then its `doc_id`: its file's path, and its name inside that if it is an archive."""

    @staticmethod
    def of(
        documents: Iterable[DocumentResult], merge: RunResult | None, model_name: str, seconds: float
    ) -> CorpusResult:
        """The result of these documents. Its usage is the sum of their calls."""
        result = CorpusResult({document.name: document for document in documents}, UsageSummary(), merge, model_name)
        result.usage = UsageSummary.of(call for run in result.runs for call in run.results)
        result.usage.wall_ms = seconds * 1000
        return result

    def __repr__(self) -> str:
        cost = "unknown" if self.usage.cost is None else f"${self.usage.cost:.4f}"
        done = sum(document.complete for document in self.documents.values())
        return (
            f"CorpusResult(complete={self.complete}, documents={done}/{len(self.documents)} complete, "
            f"failed={len(self.failures)}, merged={'None' if self.merged is None else type(self.merged).__name__}, "
            f"requests={self.usage.requests}, cache_hit_rate={self.usage.cache_hit_rate:.2f}, cost={cost})"
        )

    @property
    def issues(self) -> list[Issue]:
        """Every reason why the result is not complete: those of each document, then those of the merge across them."""
        issues = [issue for document in self.documents.values() for issue in document.issues]
        for issue in self.merge.issues if self.merge else ():
            if issue.code not in (FAILED_INPUT, UNVERIFIED_INPUT):  # Its document has said so.
                document, query_id = self.sources.get(issue.query_id or "", (None, issue.query_id))
                issues.append(replace(issue, document=document, query_id=query_id))
        return issues

    @property
    def complete(self) -> bool:
        """There is no issue: every document is complete, and so is the merge across them."""
        return not self.issues

    @property
    def runs(self) -> list[RunResult]:
        """Every run that was paid for: those of the documents, then the merge across them."""
        return [*self._runs.values(), *([self.merge] if self.merge else [])]

    @property
    def failures(self) -> dict[str, Failure]:
        """The documents that failed as a whole, by name."""
        return {name: document.failure for name, document in self.documents.items() if document.failure}

    @property
    def merged(self) -> M | None:
        """The merge across documents."""
        return self.merge.merged if self.merge else None

    @property
    def report(self) -> ReduceReport | None:
        """The report on that merge."""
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

    def records(self, *, marks: Iterable[Mark] = ()) -> list[Record]:
        """The rows of `answers.csv` as dicts, one for each document and question, for `pandas.DataFrame`."""
        reviews = list(map(document_review, self.documents.values()))
        attach(marks, reviews)
        return list(answer_records(reviews, self.model_name))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result, documents included, as JSON, to a file that only its owner can read."""
        from .saving import corpus_to_json  # That module imports this one.

        write_private(path, corpus_to_json(self, folder_of(path)))

    @staticmethod
    def load(path: str | os.PathLike[str], *, outputs: Sequence[Output]) -> CorpusResult[Any, Any, Any]:
        """The result that `save` wrote. `outputs` gives the types that it holds."""
        from .saving import corpus_from_json

        return read_saved(path, lambda content: corpus_from_json(content, outputs, folder_of(path)))

    @property
    def _runs(self) -> dict[str, RunResult[T, R]]:
        return {name: document.result for name, document in self.documents.items() if document.result}

    @cached_property
    def as_one_run(self) -> RunResult:
        """The merge across documents, with the answers of them all under the ids that it cites."""
        answers: dict[str, QueryResult] = {
            qualified(name, id): replace(answer, query_id=qualified(name, id))
            for name, run in self._runs.items()
            for id, answer in run.answers.items()
        }
        kinds = dict.fromkeys([USUAL_FIELDS, *(kind for run in self.runs for kind in run.citation_fields)])
        return replace(self.merge or RunResult.of([]), answers=answers, citation_fields=tuple(kinds))

    @cached_property
    def _merge_owners(self) -> dict[int, RunResult[T, R]]:
        merges = [(run, record.merged) for run in self._runs.values() for record in run.rounds]
        parts = ((run, part) for run, merged in merges for _, part in walk(merged))
        return {id(part): run for run, part in parts if fields_of(part) or isinstance(part, list)}

    def _holder(self, claim: object) -> RunResult:
        """A document's own merge cites ids that mean something only in that document."""
        return self._merge_owners.get(id(claim), self.as_one_run)


@dataclass(frozen=True)
class DocumentReady(Generic[T, R]):
    """A document has finished or failed, or will not be started."""

    document: DocumentResult[T, R]
    kind: Literal["document_ready"] = "document_ready"


@dataclass(frozen=True)
class CorpusFinished(Generic[T, R, M]):
    """The last event of `corpus.stream()`, which holds the result."""

    result: CorpusResult[T, R, M]
    kind: Literal["corpus_finished"] = "corpus_finished"
