"""A corpus's result as one JSON object, which holds each document's result in its own saved form."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from .corpus_results import CorpusResult, DocumentResult
from .results import RunResult
from .saved import reporting_damage, require_format, result_from_data, result_to_data
from .saved_values import Json, adapter, dump_failure, json_bytes, load_failure
from .usage import UsageSummary

FORMAT = "forkreduce.corpus"
VERSION = 1


def corpus_to_json(result: CorpusResult[Any, Any, Any]) -> Iterator[bytes]:
    """Documents are encoded one at a time, as plain data takes many times the memory of its JSON."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "model_name": result.model_name,
        "usage": adapter(UsageSummary).dump_python(result.usage, mode="json"),
        "merge": _dump_run(result.merge),
        "documents": [],
    }
    yield json_bytes(head).removesuffix(b"]}")
    for number, document in enumerate(result.documents.values()):
        yield (b",\n" if number else b"\n") + json_bytes(_dump_document(document))
    yield b"]}"


def corpus_from_json(text: str | bytes, outputs: Sequence[type[BaseModel]]) -> CorpusResult[Any, Any, Any]:
    with reporting_damage():
        data = json.loads(text)
        require_format(data, FORMAT, VERSION)
        return CorpusResult(
            documents={row["name"]: _load_document(row, outputs) for row in data["documents"]},
            usage=adapter(UsageSummary).validate_python(data["usage"]),
            merge=_load_run(data["merge"], outputs),
            model_name=data["model_name"],
        )


def _dump_document(document: DocumentResult[Any, Any]) -> Json:
    return {"name": document.name, "failure": dump_failure(document.failure), "result": _dump_run(document.result)}


def _load_document(row: Json, outputs: Sequence[type[BaseModel]]) -> DocumentResult[Any, Any]:
    return DocumentResult(row["name"], _load_run(row["result"], outputs), load_failure(row["failure"]))


def _dump_run(run: RunResult[Any, Any] | None) -> Json | None:
    # Saving renders the documents. A copy of the index takes that second text away with it.
    return None if run is None else result_to_data(replace(run, documents=copy(run.documents)))


def _load_run(data: Json | None, outputs: Sequence[type[BaseModel]]) -> RunResult[Any, Any] | None:
    return None if data is None else result_from_data(data, outputs)
