"""Which files of a folder are documents."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from ..files.folders import MANIFEST_FILE, OUTPUT_FILES, STORE_FILE, DocumentOrPath, entries_of
from ..types.documents import Document
from ..types.errors import ArgumentError, ForkReduceError
from ..types.text import some_of

# Any other type that cannot be read, such as .doc or .tiff, may be a contract, and is reported as not reviewed.
_DATA_SUFFIXES = (".csv", ".db", ".db-shm", ".db-wal", ".ini", ".json", ".jsonl", ".log", ".tsv", ".yaml", ".yml")


_OWN_FILES = (*OUTPUT_FILES, STORE_FILE, f"{STORE_FILE}-shm", f"{STORE_FILE}-wal")


def documents_at(
    paths: DocumentOrPath | Iterable[DocumentOrPath], checklist: Path | None, out: Path | None
) -> list[Path | Document]:
    """Folders are replaced by the documents in them. A file that is named is always read."""
    is_single = isinstance(paths, str | bytes | os.PathLike | Document) or not isinstance(paths, Iterable)
    given = cast(list[object], [paths] if is_single else list(cast(Iterable[object], paths)))
    documents: list[Path | Document] = []
    for item in given:
        if isinstance(item, Document):
            documents.append(item)
        elif isinstance(item, str | os.PathLike):
            documents += _files_at(Path(item).expanduser(), checklist and checklist.resolve(), out)
        else:
            raise ArgumentError(f"Expected a path or a Document, not {item!r:.80}.", code="bad_documents")
    if not documents:
        raise ForkReduceError(f"There is no document in {some_of(list(map(str, given)))}.", code="no_documents")
    return documents


def _files_at(path: Path, checklist: Path | None, out: Path | None) -> list[Path]:
    if not path.exists():
        raise ForkReduceError(f"There is no file or folder {path}.", code="missing_file")
    if not path.is_dir():
        return [path]
    kept, skipped = [], []
    for entry in entries_of(path):
        file = Path(str(entry.source))
        output = _output_folder_around(file, path, out)
        if os.path.realpath(file) == str(checklist) or (output and file.name in _OWN_FILES):
            continue
        if file.suffix.lower() in _DATA_SUFFIXES or output not in (None, path):
            skipped.append(entry.name)
        else:
            kept.append(file)
    if skipped:
        warnings.warn(f"Passed over as data, or as part of an output folder: {some_of(skipped)}.", stacklevel=4)
    return kept


def _output_folder_around(file: Path, top: Path, out: Path | None) -> Path | None:
    """Earlier runs' folders count too, but only for their own files."""
    for folder in file.parents[: len(file.relative_to(top).parts)]:
        if (out and folder.resolve() == out.resolve()) or (
            file.name in _OWN_FILES and (folder / MANIFEST_FILE).is_file()
        ):
            return folder
    return None
