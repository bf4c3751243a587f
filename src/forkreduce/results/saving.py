"""A result as JSON, and back. Pydantic does both from one description of the format.

What several parts of a result share stands once in a table, and is named elsewhere by its row number. Mappings whose
order matters are lists of pairs, so the data survives a writer that sorts keys.
"""

import gc
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, BaseModel, GetCoreSchemaHandler, PlainSerializer, ValidationError
from pydantic_ai.messages import ModelMessage
from pydantic_ai.usage import RunUsage
from pydantic_core import core_schema
from typing_extensions import TypedDict

from ..types.checks import CheckFailure, CheckReport
from ..types.citations import CitationFields
from ..types.documents import Document, DocumentIndex, Span
from ..types.errors import ForkReduceError
from ..types.failures import Failure, FailureKind, describe
from ..types.query import BatchQuery, ContextWarning, Query, QueryResult, Stretch
from ..types.reports import ReduceReport
from ..types.schema_outputs import Output
from ..types.usage import UsageSummary
from ..types.walk import path_of
from .corpus import CorpusResult, DocumentResult
from .messages import TranscriptWriter, read_messages
from .migrations import upgrade_document, upgrade_result
from .private_files import folder_of, read_saved
from .run import RoundRecord, RunResult
from .values import Json, OutputTypes, adapter, dump_failure, dump_output, json_bytes, load_failure, tagged, untagged

_RESULT, _CORPUS = "forkreduce.result", "forkreduce.corpus"
_VERSION = 2


@dataclass(frozen=True)
class _SavedAs:
    """Marks a field that the `_Writer` and the `_Reader` convert, each with its method of this name."""

    method: Literal["row", "transcript", "free_form"]
    table: str = ""

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        def convert(value: object, info: core_schema.ValidationInfo | core_schema.SerializationInfo) -> object:
            return None if value is None else getattr(info.context, self.method)(value, self.table)

        serialization = core_schema.plain_serializer_function_ser_schema(convert, info_arg=True)
        return core_schema.with_info_plain_validator_function(convert, serialization=serialization)


_Output = Annotated[BaseModel, _SavedAs("row", "outputs")]
_Call = Annotated[QueryResult, _SavedAs("row", "calls")]
_Failure = Annotated[Failure, _SavedAs("row", "failures")]
_Report = Annotated[CheckReport | ReduceReport, _SavedAs("row", "reports")]
_Transcript = Annotated[list[ModelMessage], _SavedAs("transcript")]
_FreeForm = Annotated[dict[str, object], _SavedAs("free_form")]
_Files = dict[str, dict[str, tuple[str, str]]]
_Spans = Annotated[list[tuple[str, list[Span]]], AfterValidator(dict)]


class _SavedFailure(TypedDict):
    kind: FailureKind
    message: str
    retryable: bool
    code: str
    attempts: int
    detail: _FreeForm
    query_id: str | None


class _SavedQuery(TypedDict):
    tail: str
    output: Annotated[str, PlainSerializer(lambda output: output.__name__)]
    id: str | None
    history: _Transcript
    meta: _FreeForm
    round: int
    batch: bool
    sweep: NotRequired[str | None]


class _SavedStretch(TypedDict):
    first: str
    last: str
    count: int
    failure: _Failure


class _SavedCall(TypedDict):
    query_id: str
    output: _Output
    messages: _Transcript
    prefix_hash: str
    usage: RunUsage
    cache_hit_tokens: int
    attempts: int
    failure: _Failure
    round: int
    elapsed_ms: float
    needs_review: bool
    dropped: bool
    check_failures: list[CheckFailure]
    context_warning: ContextWarning | None
    filtered: bool
    replayed: bool
    query: _SavedQuery | None
    spans: _Spans
    warmup_ms: float
    warmup_cost: float
    notes: NotRequired[dict[str, str]]
    """Version 1 lacks it, and the rest."""
    stretches: NotRequired[list[_SavedStretch]]
    skipped: NotRequired[bool]
    correction: NotRequired[_Output]
    receipts: NotRequired[dict[str, float | None]]


class _SavedRound(TypedDict):
    round: int
    results: list[_Call]
    outputs: list[_Output]
    merged: _Output
    report: _Report
    failures: list[_Failure]
    check_reports: list[_Report]
    merged_spans: _Spans


class _SavedResult(TypedDict):
    model_name: str
    merged: _Output
    answers: Annotated[list[tuple[str, _Call]], AfterValidator(dict)]
    results: list[_Call]
    rounds: list[_SavedRound]
    usage: UsageSummary
    failures: list[_Failure]
    reports: list[_Report]
    context_warning: ContextWarning | None
    sources: Annotated[list[tuple[str, tuple[str, str]]], AfterValidator(dict)]
    citation_fields: NotRequired[tuple[CitationFields, ...]]
    """Version 1 lacks it."""


class _Writer:
    """Gives each shared object one row in its table, however often it is met."""

    def __init__(self, documents: DocumentIndex) -> None:
        self.tables: dict[str, list[object]] = {"outputs": [], "failures": [], "reports": [], "calls": []}
        self.transcripts = TranscriptWriter(documents)
        self._rows: dict[int, tuple[int, object]] = {}  # The object is kept, so that its id is not used again.

    def dump(self, form: object, value: object) -> object:
        return adapter(form).dump_python(value, mode="json", context=self, warnings=False, fallback=repr)

    def row(self, value: object, table: str) -> int:
        if id(value) not in self._rows:
            self.tables[table].append(self._content(value))
            self._rows[id(value)] = len(self.tables[table]) - 1, value
        return self._rows[id(value)][0]

    def transcript(self, messages: Sequence[ModelMessage], _: str) -> list[int]:
        return self.transcripts.add(messages)

    def free_form(self, value: object, _: str) -> object:
        return tagged(value)

    def _content(self, value: Any) -> object:
        if isinstance(value, QueryResult):
            query = value.query and _fields(_SavedQuery, value.query, batch=isinstance(value.query, BatchQuery))
            spans, stretches = list(value.spans.items()), [_fields(_SavedStretch, each) for each in value.stretches]
            return self.dump(_SavedCall, _fields(_SavedCall, value, query=query, spans=spans, stretches=stretches))
        if isinstance(value, Failure):
            return self.dump(_SavedFailure, _fields(_SavedFailure, value))
        if isinstance(value, CheckReport):
            return {"check": self.dump(CheckReport, value)}
        if isinstance(value, ReduceReport):
            return self.dump(ReduceReport, value)
        return dump_output(value)


def _fields(form: type, value: object, **converted: object) -> dict[str, object]:
    """The value's attributes that the form lists."""
    return {name: converted[name] if name in converted else getattr(value, name) for name in form.__annotations__}


class _Reader:
    """Reads the tables, in an order in which each row refers only to those before it."""

    def __init__(self, data: Json, outputs: Sequence[Output]) -> None:
        self._types = OutputTypes(outputs)
        self.documents = DocumentIndex(self.load(list[Document], data["documents"]), data["show_meta"])
        self._messages = dict(enumerate(read_messages(data, self.documents)))
        self._tables: dict[str, dict[int, object]] = {}
        self._read_table(data, "outputs", self._types.load)
        self._read_table(data, "failures", lambda row: Failure(**self.load(_SavedFailure, row)))
        self._read_table(data, "reports", self._report)
        self._read_table(data, "calls", self._call)

    def load(self, form: object, data: object) -> Any:
        return adapter(form).validate_python(data, context=self)

    def row(self, number: int, table: str) -> object:
        return self._tables[table][number]

    def transcript(self, numbers: list[int], _: str) -> list[ModelMessage]:
        return [self._messages[number] for number in numbers]

    def free_form(self, data: object, _: str) -> object:
        return untagged(data, self._types.inner)

    def _read_table(self, data: Json, name: str, read_row: Callable[[Json], object]) -> None:
        self._tables[name] = dict(enumerate(map(read_row, data[name])))

    def _report(self, row: Json) -> object:
        return self.load(CheckReport, row["check"]) if "check" in row else self.load(ReduceReport, row)

    def _call(self, row: Json) -> QueryResult:
        fields = self.load(_SavedCall, row)
        if query := fields["query"]:
            kind = BatchQuery if query.pop("batch") else Query
            fields["query"] = kind(**query | {"output": self._types.named(query["output"])})
        fields["stretches"] = [Stretch(**each) for each in fields.get("stretches", ())]
        return QueryResult(**fields)


def result_to_data(result: RunResult) -> Json:
    """The result as plain JSON data."""
    # Saving renders the documents. A copy of the index takes that second text away with it.
    writer = _Writer(copy(result.documents))
    rounds = [_fields(_SavedRound, each, merged_spans=list(each.merged_spans.items())) for each in result.rounds]
    pairs = {"answers": list(result.answers.items()), "sources": list(result.sources.items())}
    return {
        "format": _RESULT,
        "version": _VERSION,
        "result": writer.dump(_SavedResult, _fields(_SavedResult, result, rounds=rounds, **pairs)),
        **writer.tables,
        **writer.transcripts.tables(),
        "documents": writer.dump(list[Document], result.documents.documents),
        "show_meta": list(result.documents.show_meta),
    }


def result_from_data(data: Json, outputs: Sequence[Output]) -> RunResult:
    """The result that `result_to_data` gave, in this release or an earlier one."""
    require_format(data, _RESULT, _VERSION)
    with _reporting_damage():
        reader = _Reader(data, outputs)
        fields = reader.load(_SavedResult, data["result"])
        fields["rounds"] = [RoundRecord(**each) for each in fields["rounds"]]
        result: RunResult = RunResult(**fields, documents=reader.documents)
        if data["version"] == 1:
            upgrade_result(result)
        return result


def result_to_json(result: RunResult) -> bytes:
    with _collector_paused():
        return json_bytes(result_to_data(result))


def result_from_json(text: str | bytes, outputs: Sequence[Output]) -> RunResult:
    with _collector_paused(), _reporting_damage():
        return result_from_data(json.loads(text), outputs)


def document_to_data(document: DocumentResult) -> Json:
    result = document.result and result_to_data(document.result)
    return {"name": document.name, "failure": dump_failure(document.failure), "result": result}


def document_from_data(data: Json, outputs: Sequence[Output]) -> DocumentResult:
    result = None if data["result"] is None else result_from_data(data["result"], outputs)
    return DocumentResult(data["name"], result, load_failure(data["failure"]))


def corpus_to_json(result: CorpusResult, folder: Path) -> Iterator[bytes]:
    """Documents are encoded one at a time, as plain data takes many times the memory of its JSON.

    Their files' paths are saved relative to `folder`, so that a review can be moved together with its documents.
    """
    head = {
        "format": _CORPUS,
        "version": _VERSION,
        "model_name": result.model_name,
        "usage": adapter(UsageSummary).dump_python(result.usage, mode="json"),
        "merge": result.merge and result_to_data(result.merge),
        "passed_over": result.passed_over,
        "files": _with_paths(result.files, lambda path: _relative(path, folder)),
        "documents": [],
    }
    yield json_bytes(head).removesuffix(b"]}")
    for number, document in enumerate(result.documents.values()):
        yield (b",\n" if number else b"\n") + json_bytes(document_to_data(document))
    yield b"]}"


def corpus_from_json(text: str | bytes, outputs: Sequence[Output], folder: Path) -> CorpusResult:
    with _reporting_damage():
        data = json.loads(text)
        require_format(data, _CORPUS, _VERSION)
        documents = [document_from_data(row, outputs) for row in data["documents"]]
        if data["version"] == 1:
            documents = list(map(upgrade_document, documents))
        return CorpusResult(
            documents={document.name: document for document in documents},
            usage=adapter(UsageSummary).validate_python(data["usage"]),
            merge=None if data["merge"] is None else result_from_data(data["merge"], outputs),
            model_name=data["model_name"],
            passed_over=data.get("passed_over", []),
            files=_with_paths(data.get("files", {}), lambda path: os.path.normpath(folder / path)),
        )


def load_any(path: str | os.PathLike[str], outputs: Sequence[Output]) -> RunResult | CorpusResult:
    """The result that either `save` wrote."""

    def parse(content: bytes) -> RunResult | CorpusResult:
        if content.startswith(json_bytes({"format": _RESULT}).removesuffix(b"}")):
            return result_from_json(content, outputs)
        return corpus_from_json(content, outputs, folder_of(path))

    return read_saved(path, parse)


def _with_paths(files: _Files, change: Callable[[str], str]) -> _Files:
    return {
        name: {doc_id: (change(path), member) for doc_id, (path, member) in own.items()} for name, own in files.items()
    }


def _relative(path: str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # It lies on another drive.
        return path


def require_format(data: object, name: str, version: int) -> None:
    """Refuse data of another format, or of a later version of this one."""
    if not isinstance(data, dict) or data.get("format") != name or not isinstance(data.get("version"), int):
        raise ForkReduceError(f'This is not a saved result of the format "{name}".', code="bad_saved_result")
    if data["version"] > version:
        message = f"The result was saved by a newer version of forkreduce, in format {data['version']}. Upgrade."
        raise ForkReduceError(message, code="bad_saved_result")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nothing made here is garbage, and looking for some takes most of the time that a large result needs."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        fault = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{path_of(fault['loc'])}: {fault['msg']}" if fault else describe(error)
        raise ForkReduceError(f"The saved result is damaged or cut short. {cause}", code="bad_saved_result") from None
