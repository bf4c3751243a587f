"""Which files of a folder are documents."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from ..files.entries import DocumentList, Entry, File
from ..files.folders import MANIFEST_FILE, MARKS_FILE, OUTPUT_FILES, STORE_FILE, Grouping, Paths, list_documents
from ..types.errors import ForkReduceError

# Any other type that cannot be read may be a contract, and is reported as not reviewed.
_DATA_SUFFIXES = (".db", ".db-shm", ".db-wal", ".ini", ".json", ".jsonl", ".log", ".yaml", ".yml")
_OWN_FILES = (*OUTPUT_FILES, MARKS_FILE, STORE_FILE, f"{STORE_FILE}-shm", f"{STORE_FILE}-wal")


def documents_at(paths: Paths, checklist: Path | None, out: Path | None, group: Grouping | None) -> DocumentList:
    """The documents at these paths. A path that does not exist is refused."""
    documents = list_documents(paths, partial(_select, checklist=checklist, out=out), group)
    for path in documents.paths:
        if not os.path.lexists(path):
            raise ForkReduceError(f"There is no file or folder {path}.", code="missing_file")
    return documents


def _select(top: Path, entries: list[Entry], checklist: Path | None, out: Path | None) -> tuple[list[Entry], list[str]]:
    """The documents, and the names of the data files and of what else an output folder holds."""
    kept, passed_over = [], []
    own_checklist = checklist and os.path.realpath(checklist)
    for entry in entries:
        assert isinstance(entry.source, File)
        file = entry.source.path
        output = _output_folder_around(file, top, out)
        if os.path.realpath(file) == own_checklist or (output and file.name in _OWN_FILES):
            continue
        if entry.name.lower().endswith(_DATA_SUFFIXES) or output not in (None, top):
            passed_over.append(entry.name)
        else:
            kept.append(entry)
    return kept, passed_over


def _output_folder_around(file: Path, top: Path, out: Path | None) -> Path | None:
    """Earlier runs' folders count too, but only for their own files."""
    for folder in file.parents[: len(file.relative_to(top).parts)]:
        if (out and folder.resolve() == out.resolve()) or (
            file.name in _OWN_FILES and (folder / MANIFEST_FILE).is_file()
        ):
            return folder
    return None
