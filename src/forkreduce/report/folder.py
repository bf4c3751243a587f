"""The page, the tables and the saved result as files in a folder."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from pathlib import Path

from ..files.folders import MANIFEST_FILE, OUTPUT_FILES, STORE_FILE
from ..types.errors import ForkReduceError
from .overview import Overview
from .page import render
from .tables import write_csv, write_xlsx

_VERSION = 1


def write_files(overview: Overview, folder: Path) -> Path:
    """Returns the page's path."""
    folder.mkdir(parents=True, exist_ok=True)
    page = folder / "report.html"
    page.write_bytes(render(overview).encode())
    write_csv(overview, folder / "answers.csv")
    write_xlsx(overview, folder / "answers.xlsx")
    return page


class OutputFolder:
    """The folder of a review. A file there is replaced only if an earlier run wrote it, and nobody has changed it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.store = self.path / STORE_FILE
        """Where the command keeps paid replies, unless it is told another place."""

    def claim(self) -> None:
        """Make the folder, or refuse one that could not take the results. Call it before anything is spent."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._record(self._checked_digests())
        except FileExistsError as error:
            raise ForkReduceError(f"{self.path} is a file. The outputs need a folder.", code="bad_path") from error
        except OSError as error:
            raise ForkReduceError(f"Cannot write to {self.path}: {error.strerror}.", code="bad_path") from error

    def write(self, overview: Overview) -> Path:
        """Write the page, the tables and `run.json`. Returns the page's path."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".forkreduce-", dir=self.path) as name:
            drafts = Path(name)
            page = write_files(overview, drafts)
            overview.result.save(drafts / "run.json")
            # Both the old and the new digests stand, so a crash between two files leaves none that looks edited.
            self._record([*self._checked_digests(), *(_digest(drafts / name) for name in OUTPUT_FILES)])
            for name in OUTPUT_FILES:
                os.replace(drafts / name, self.path / name)
        return self.path / page.name

    def _checked_digests(self) -> list[str]:
        known, digests = self._recorded(), []
        for path in filter(os.path.lexists, (self.path / name for name in OUTPUT_FILES)):
            if not path.is_file() or (digest := _digest(path)) not in known:
                message = (
                    f"{path} was edited, or not written by forkreduce. Move or rename it, or choose another folder."
                )
                raise ForkReduceError(message, code="edited_output")
            digests.append(digest)
        return digests

    def _recorded(self) -> list[str]:
        try:
            manifest = json.loads((self.path / MANIFEST_FILE).read_bytes())
            return list(manifest["sha256"]) if manifest["version"] == _VERSION else []
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return []

    def _record(self, digests: list[str]) -> None:
        (self.path / MANIFEST_FILE).write_text(json.dumps({"version": _VERSION, "sha256": digests}))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
