"""The page, the tables and the saved result as files in a folder."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import tempfile
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path

from ..files.folders import MANIFEST_FILE, OUTPUT_FILES, STORE_FILE
from ..results.private_files import write_private
from ..types.errors import ForkReduceError
from .lock import FolderLock
from .losses import would_lose
from .overview import Overview
from .page import render
from .tables import write_csv, write_xlsx

_VERSION = 1
_HEAD_BYTES = 1000
_REMOTE_FILE = ".forkreduce.remote"


def write_files(overview: Overview, folder: Path) -> Path:
    """Write the page and the tables, which only their owner can read. Returns the page's path."""
    folder.mkdir(parents=True, exist_ok=True)
    page = _private(folder / "report.html")
    page.write_bytes(render(overview).encode())
    write_csv(overview, _private(folder / "answers.csv"))
    write_xlsx(overview, _private(folder / "answers.xlsx"))
    return page


class OutputFolder:
    """The folder of a review. A file there is replaced only if an earlier run wrote it, and nobody has changed it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.store = self.path / STORE_FILE
        """Where the command keeps paid replies, unless it is told another place."""
        self.earlier: Path | None = None
        """The subfolder to which the last `write` moved the earlier outputs, if they held what the new ones lack."""

    def claim(self) -> AbstractContextManager[object]:
        """Make the folder and hold it for a `with` block. Call it before anything is spent.

        It refuses a folder that could not take the results, or that another review holds.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                stack.enter_context(closing(FolderLock(self.path)))
                _record(self.path, self._checked_digests())
                return stack.pop_all()
        except FileExistsError as error:
            raise ForkReduceError(f"{self.path} is a file. The outputs need a folder.", code="bad_path") from error
        except OSError as error:
            raise ForkReduceError(f"Cannot write to {self.path}: {error.strerror}.", code="bad_path") from error

    @property
    def remote_run(self) -> tuple[str, str] | None:
        """The server and the id of a run for this folder that can outlive its client. Set it to None when it ends."""
        try:
            note = json.loads((self.path / _REMOTE_FILE).read_bytes())
            return str(note["server"]), str(note["id"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    @remote_run.setter
    def remote_run(self, run: tuple[str, str] | None) -> None:
        if run is None:
            (self.path / _REMOTE_FILE).unlink(missing_ok=True)
            return
        server, run_id = run
        write_private(self.path / _REMOTE_FILE, [json.dumps({"server": server, "id": run_id}).encode()])

    def require_no_remote_run(self) -> None:
        """Refuse a folder that has a `remote_run`."""
        if self.remote_run is None:
            return
        server, run_id = self.remote_run
        message = (
            f"The review {run_id} was left running for {self.path} on {server}. Repeat its command to wait for it, "
            f"or choose another folder. If it has ended, you can delete {self.path / _REMOTE_FILE}."
        )
        raise ForkReduceError(message, code="folder_in_use")

    def write(self, overview: Overview) -> Path:
        """Write the page, the tables and `run.json`. Returns the page's path.

        After a run that paid for nothing and changed nothing, the page and the tables stay as they are.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        self.earlier = None
        with tempfile.TemporaryDirectory(prefix=".forkreduce-", dir=self.path) as name:
            drafts = Path(name)
            overview.result.save(drafts / "run.json")
            is_current = self._is_current(overview)
            if not is_current:
                write_files(overview, drafts)
            digests = self._checked_digests()
            if digests and not is_current and would_lose(self.path, drafts):
                self.earlier = self._move_aside(digests)
            written = [name for name in OUTPUT_FILES if (drafts / name).exists()]
            # Both the old and the new digests stand, so a crash between two files leaves none that looks edited.
            _record(self.path, [*digests, *(_digest(drafts / name) for name in written)])
            # The page is last, since it vouches for the others.
            for name in reversed(written):
                os.replace(drafts / name, self.path / name)
        return self.path / "report.html"

    def _is_current(self, overview: Overview) -> bool:
        if overview.usage.requests or not all((self.path / name).is_file() for name in OUTPUT_FILES):
            return False
        with (self.path / "report.html").open("rb") as page:
            return overview.fingerprint.encode() in page.read(_HEAD_BYTES)

    def _move_aside(self, digests: list[str]) -> Path:
        """Move the outputs to a new subfolder, which is named for the time when they were written."""
        files = [self.path / name for name in OUTPUT_FILES if (self.path / name).exists()]
        stem = f"earlier-{datetime.fromtimestamp(files[0].stat().st_mtime):%Y-%m-%d-%H%M%S}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        folder = next(self.path / name for name in names if not os.path.lexists(self.path / name))
        folder.mkdir(mode=0o700)
        _record(folder, digests)  # This marks it as an output folder, whose files are not read as documents.
        for file in files:
            os.replace(file, folder / file.name)
        return folder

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


def _record(folder: Path, digests: list[str]) -> None:
    write_private(folder / MANIFEST_FILE, [json.dumps({"version": _VERSION, "sha256": digests}).encode()])


def _private(path: Path) -> Path:
    """Give the file its mode before it has any content."""
    path.touch(mode=0o600)
    with suppress(PermissionError):  # Some shared drives have no modes.
        path.chmod(0o600)
    return path


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
