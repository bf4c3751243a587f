"""A run's result as plain JSON data, and back.

What several parts of a result share stands once in a table, and is named elsewhere by its row number. Mappings whose
order matters are lists of pairs, so the data survives a writer that sorts keys.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ValidationError

from .checks import CheckReport
from .documents import Document, DocumentIndex, Span
from .errors import ForkReduceError
from .failures import Failure, describe
from .query import BatchQuery, ContextWarning, Query, QueryResult
from .reports import ReduceReport
from .results import RoundRecord, RunResult
from .saved_messages import TranscriptWriter, read_messages
from .saved_values import Json, OutputTypes, adapter, dump_output, tagged, untagged
from .usage import UsageSummary
from .walk import path_of

FORMAT = "forkreduce.result"
VERSION = 1

_Spans = list[tuple[str, list[Span]]]
_Sources = list[tuple[str, tuple[str, str]]]
_LINKED: Json = {"output": None, "messages": [], "failure": None, "query": None, "spans": {}}
"""The fields of a call that are written apart from the rest, with a stand-in for each."""


def result_to_data(result: RunResult[Any, Any]) -> Json:
    writer = Writer(result.documents)
    body = writer.result(result)
    return {"format": FORMAT, "version": VERSION, "result": body, **writer.tables()}


def result_from_data(data: Any, outputs: Sequence[type[BaseModel]]) -> RunResult[Any, Any]:
    require_format(data, FORMAT, VERSION)
    with reporting_damage():
        return Reader(data, outputs).result(data["result"])


def require_format(data: Any, name: str, version: int) -> None:
    if not isinstance(data, dict) or data.get("format") != name or not isinstance(data.get("version"), int):
        raise ForkReduceError(f'This is not a saved result of the format "{name}".', code="bad_saved_result")
    if data["version"] > version:
        message = f"The result was saved by a newer version of forkreduce, in format {data['version']}. Upgrade."
        raise ForkReduceError(message, code="bad_saved_result")


@contextmanager
def collector_paused() -> Iterator[None]:
    """Nothing made here is garbage, and looking for some takes most of the time that a large result needs."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        fault = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{path_of(fault['loc'])}: {fault['msg']}" if fault else describe(error)
        raise ForkReduceError(f"The saved result is damaged or cut short. {cause}", code="bad_saved_result") from None


class _Table:
    """Gives each object one row, however often it is added."""

    def __init__(self, dump: Callable[[Any], Json]) -> None:
        self.rows: list[Json] = []
        self._dump = dump
        self._seen: dict[int, tuple[int, object]] = {}  # The object is kept, so that its id is not used again.

    def __call__(self, value: object) -> int | None:
        if value is None:
            return None
        if id(value) not in self._seen:
            self.rows.append(self._dump(value))
            self._seen[id(value)] = len(self.rows) - 1, value
        return self._seen[id(value)][0]

    def each(self, values: Any) -> list[int | None]:
        return [self(value) for value in values]


class Writer:
    """`output`, `failure`, `report` and `call` each take a value and give its row. Call `tables` last."""

    def __init__(self, documents: DocumentIndex) -> None:
        self._documents = documents
        self._transcripts = TranscriptWriter(documents)
        self.output = _Table(dump_output)
        self.failure = _Table(_dump_failure)
        self.report = _Table(_dump_report)
        self.call = _Table(self._call)

    def tables(self) -> Json:
        return {
            "outputs": self.output.rows,
            "failures": self.failure.rows,
            "reports": self.report.rows,
            "calls": self.call.rows,
            **self._transcripts.tables(),
            "documents": _dump(list[Document], self._documents.documents),
            "show_meta": list(self._documents.show_meta),
        }

    def result(self, result: RunResult[Any, Any]) -> Json:
        return {
            "model_name": result.model_name,
            "merged": self.output(result.merged),
            "answers": [[name, self.call(answer)] for name, answer in result.answers.items()],
            "results": self.call.each(result.results),
            "rounds": [self._round(record) for record in result.rounds],
            "usage": _dump(UsageSummary, result.usage),
            "failures": self.failure.each(result.failures),
            "reports": self.report.each(result.reports),
            "context_warning": _dump(ContextWarning | None, result.context_warning),
            "sources": _dump(_Sources, list(result.sources.items())),
        }

    def _round(self, record: RoundRecord) -> Json:
        return {
            "round": record.round,
            "results": self.call.each(record.results),
            "outputs": self.output.each(record.outputs),
            "merged": self.output(record.merged),
            "report": self.report(record.report),
            "failures": self.failure.each(record.failures),
            "check_reports": self.report.each(record.check_reports),
            "merged_spans": _dump(_Spans, list(record.merged_spans.items())),
        }

    def _call(self, call: QueryResult[Any]) -> Json:
        return {
            **_dump(QueryResult, call, exclude=set(_LINKED)),
            "output": self.output(call.output),
            "messages": self._transcripts.add(call.messages),
            "failure": self.failure(call.failure),
            "query": call.query and self._query(call.query),
            "spans": _dump(_Spans, list(call.spans.items())),
        }

    def _query(self, query: Query[Any]) -> Json:
        return {
            "tail": query.tail,
            "output": query.output.__name__,
            "id": query.id,
            "history": None if query.history is None else self._transcripts.add(query.history),
            "meta": tagged(query.meta),
            "round": query.round,
            "batch": isinstance(query, BatchQuery),
        }


class Reader:
    """`output`, `failure`, `report` and `call` each map a row number to its value. Use it in `reporting_damage`."""

    def __init__(self, data: Json, outputs: Sequence[type[BaseModel]]) -> None:
        self._types = OutputTypes(outputs)
        self.documents = DocumentIndex(_load(list[Document], data["documents"]), data["show_meta"])
        self._message = dict(enumerate(read_messages(data, self.documents)))
        self.output = _rows(self._types.load, data["outputs"])
        self.failure = _rows(self._failure, data["failures"])
        self.report = _rows(_load_report, data["reports"])
        self.call = _rows(self._call, data["calls"])

    def result(self, data: Json) -> RunResult[Any, Any]:
        return RunResult(
            model_name=_load(str, data["model_name"]),
            merged=self.output[data["merged"]],
            answers={name: self.call[int(number)] for name, number in data["answers"]},
            results=_pick(self.call, data["results"]),
            rounds=[self._round(record) for record in data["rounds"]],
            usage=_load(UsageSummary, data["usage"]),
            failures=_pick(self.failure, data["failures"]),
            reports=_pick(self.report, data["reports"]),
            context_warning=_load(ContextWarning | None, data["context_warning"]),
            documents=self.documents,
            sources=dict(_load(_Sources, data["sources"])),
        )

    def _round(self, data: Json) -> RoundRecord:
        return RoundRecord(
            round=_load(int, data["round"]),
            results=_pick(self.call, data["results"]),
            outputs=_pick(self.output, data["outputs"]),
            merged=self.output[data["merged"]],
            report=self.report[data["report"]],
            failures=_pick(self.failure, data["failures"]),
            check_reports=_pick(self.report, data["check_reports"]),
            merged_spans=dict(_load(_Spans, data["merged_spans"])),
        )

    def _call(self, data: Json) -> QueryResult[Any]:
        call: QueryResult[Any] = _load(QueryResult, data | _LINKED)
        call.output = self.output[data["output"]]
        call.messages = _pick(self._message, data["messages"])
        call.failure = self.failure[data["failure"]]
        call.query = None if data["query"] is None else self._query(data["query"])
        call.spans = dict(_load(_Spans, data["spans"]))
        return call

    def _query(self, data: Json) -> Query[Any]:
        history = None if data["history"] is None else _pick(self._message, data["history"])
        output, meta = self._types.named(data["output"]), untagged(data["meta"], self._types.inner)
        return (BatchQuery if data["batch"] else Query)(data["tail"], output, data["id"], history, meta, data["round"])

    def _failure(self, data: Json) -> Any:
        return _load(Failure, data | {"detail": untagged(data["detail"], self._types.inner)})


def _dump(kind: Any, value: object, exclude: set[str] | None = None) -> Any:
    return adapter(kind).dump_python(value, mode="json", exclude=exclude, warnings=False, fallback=repr)


def _load(kind: Any, data: object) -> Any:
    return adapter(kind).validate_python(data)


def _dump_failure(failure: Failure) -> Json:
    return {**_dump(Failure, failure, exclude={"detail"}), "detail": tagged(failure.detail)}


def _dump_report(report: CheckReport | ReduceReport) -> Json:
    return {"check": _dump(CheckReport, report)} if isinstance(report, CheckReport) else _dump(ReduceReport, report)


def _load_report(data: Json) -> Any:
    return _load(CheckReport, data["check"]) if "check" in data else _load(ReduceReport, data)


def _rows(load: Callable[[Json], Any], rows: Sequence[Json]) -> dict[int | None, Any]:
    return {None: None, **dict(enumerate(map(load, rows)))}


def _pick(table: Mapping[Any, Any], numbers: Any) -> list[Any]:
    return [table[int(number)] for number in numbers]
