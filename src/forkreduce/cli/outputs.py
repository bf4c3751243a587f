"""The output folder. A file there is replaced only if an earlier run wrote it and nobody has changed it since."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from .. import CorpusResult, ForkReduceError
from ..report.overview import Overview
from ..report.writing import write_files

STORE = "calls.db"
_WRITTEN = ("report.html", "answers.csv", "answers.xlsx", "run.json")
OWN_FILES = (*_WRITTEN, STORE, f"{STORE}-shm", f"{STORE}-wal")

_MANIFEST = ".forkreduce.json"
_VERSION = 1


def is_output_folder(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def claim(folder: Path) -> None:
    """Refuse a folder that could not take the results, before anything is spent."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _record(folder, _checked_digests(folder))
    except FileExistsError as error:
        raise ForkReduceError(f"{folder} is a file. --out takes a folder.") from error
    except OSError as error:
        raise ForkReduceError(f"Cannot write to {folder}: {error.strerror}.") from error


def write(result: CorpusResult[Any, Any, Any], overview: Overview, folder: Path) -> Path:
    """Returns the page's path."""
    with tempfile.TemporaryDirectory(prefix=".forkreduce-", dir=folder) as name:
        drafts = Path(name)
        page = write_files(overview, drafts)
        result.save(drafts / "run.json")
        # Both the old and the new digests stand, so a crash between two files leaves none that looks edited.
        _record(folder, [*_checked_digests(folder), *(_digest(drafts / name) for name in _WRITTEN)])
        for name in _WRITTEN:
            os.replace(drafts / name, folder / name)
    return folder / page.name


def _checked_digests(folder: Path) -> list[str]:
    known, digests = _recorded(folder), []
    for path in filter(os.path.lexists, (folder / name for name in _WRITTEN)):
        if not path.is_file() or (digest := _digest(path)) not in known:
            raise ForkReduceError(
                f"{path} was edited, or not written by this command. Move or rename it, or choose another --out."
            )
        digests.append(digest)
    return digests


def _recorded(folder: Path) -> list[str]:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        return list(manifest["sha256"]) if manifest["version"] == _VERSION else []
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []


def _record(folder: Path, digests: list[str]) -> None:
    (folder / _MANIFEST).write_text(json.dumps({"version": _VERSION, "sha256": digests}))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
