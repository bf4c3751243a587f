"""Which files of a folder are documents."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from .. import ForkReduceError
from ..corpus.entries import entries_of
from .outputs import OWN_FILES, is_output_folder
from .terminal import complain, some_of

# Any other type that cannot be read, such as .doc or .tiff, may be a contract, and is reported as not reviewed.
_DATA_SUFFIXES = (".csv", ".db", ".db-shm", ".db-wal", ".ini", ".json", ".jsonl", ".log", ".tsv", ".yaml", ".yml")


def files_to_read(paths: Sequence[Path], checklist: Path, out: Path | None = None) -> list[Path]:
    """A file that is named is always read."""
    files = [file for path in paths for file in _files_at(path.expanduser(), checklist.expanduser().resolve(), out)]
    if not files:
        raise ForkReduceError(f"There is no document in {some_of(list(map(str, paths)))}.")
    return files


def _files_at(path: Path, checklist: Path, out: Path | None) -> list[Path]:
    if not path.exists():
        raise ForkReduceError(f"There is no file or folder {path}.")
    if not path.is_dir():
        return [path]
    kept, skipped = [], []
    for entry in entries_of(path):
        file = Path(str(entry.source))
        output = _output_folder_around(file, path, out)
        if os.path.realpath(file) == str(checklist) or (output and file.name in OWN_FILES):
            continue
        if file.suffix.lower() in _DATA_SUFFIXES or output not in (None, path):
            skipped.append(entry.name)
        else:
            kept.append(file)
    if skipped:
        complain(f"Passed over as data, or as part of an output folder: {some_of(skipped)}.")
    return kept


def _output_folder_around(file: Path, top: Path, out: Path | None) -> Path | None:
    """Earlier runs' folders count too, but only for their own files."""
    for folder in file.parents[: len(file.relative_to(top).parts)]:
        if (out and folder.resolve() == out.resolve()) or (file.name in OWN_FILES and is_output_folder(folder)):
            return folder
    return None
