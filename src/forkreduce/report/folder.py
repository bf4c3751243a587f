"""The page, the tables and the saved result as files in a folder."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import tempfile
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ..files.folders import MANIFEST_FILE, MARKS_FILE, OUTPUT_FILES, STORE_FILE
from ..results.corpus import CorpusResult
from ..results.marks import Mark, read_marks
from ..results.private_files import write_private
from ..results.run import RunResult
from ..results.saving import corpus_to_json
from ..types.errors import ForkReduceError
from .lock import FolderLock
from .losses import would_lose
from .originals import link_from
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
        self.marks_file = self.path / MARKS_FILE
        self.earlier: Path | None = None
        """The subfolder to which the last `write` moved the earlier outputs, if they held what the new ones lack."""

    def marks(self) -> list[Mark]:
        """Every mark that reviewers have saved here, the oldest first."""
        return read_marks(self.marks_file)

    def claim(self) -> AbstractContextManager[object]:
        """Make the folder and hold it for a `with` block. Call it before anything is spent.

        It refuses a folder that could not take the results, or that another review holds.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                stack.enter_context(closing(FolderLock(self.path)))
                _record(self.path, self._checked_digests())
                self.marks()  # Marks that cannot be read would stop the writing.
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
        """Write the page, the tables and `run.json`, with the folder's marks. Returns the page's path.

        After a run that paid for nothing and changed nothing, the page and the tables stay as they are.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        self.earlier = None
        overview = self.as_shown(overview)
        with tempfile.TemporaryDirectory(prefix=".forkreduce-", dir=self.path) as name:
            drafts = Path(name)
            self._save(overview.result, drafts / "run.json")
            is_current = not overview.usage.requests and self._shows(overview)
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

    def update(self, overview: Overview, stamp: str) -> None:
        """Write the page and the tables again with the folder's marks, if `run.json` still has this `stamp`.

        The folder is held only while the files are swapped, so that a run can start at any time.
        """
        overview = self.as_shown(overview)
        try:
            if self._shows(overview):
                return
            with tempfile.TemporaryDirectory(prefix=".forkreduce-", dir=self.path) as name:
                drafts = Path(name)
                write_files(overview, drafts)
                with closing(FolderLock(self.path)):
                    if stamp_of(self.path / "run.json") != stamp:
                        raise ForkReduceError(f"A run has just written to {self.path}.", code="folder_in_use")
                    self._swap_unedited(drafts)
        except OSError as error:
            raise ForkReduceError(f"Cannot write to {self.path}: {error.strerror}.", code="bad_path") from error

    def as_shown(self, overview: Overview) -> Overview:
        """The overview as this folder's page shows it: with the folder's marks, and links to the original files."""
        link_from(self.path, overview)
        if marks := self.marks():
            return overview.with_marks(marks)
        return replace(overview)  # Its fingerprint covers the links.

    def _save(self, result: RunResult | CorpusResult, draft: Path) -> None:
        if isinstance(result, CorpusResult):  # Its paths start from the place that the draft is moved to.
            write_private(draft, corpus_to_json(result, self.path.resolve()))
        else:
            result.save(draft)

    def _swap_unedited(self, drafts: Path) -> None:
        known = self._recorded()
        names = [name for name in reversed(OUTPUT_FILES) if (drafts / name).exists()]
        edited = [name for name in names if _is_edited(self.path / name, known)]
        _record(self.path, [*known, *(_digest(drafts / name) for name in names)])
        for name in names:
            if name not in edited:
                os.replace(drafts / name, self.path / name)
        if edited:
            raise _edited(self.path / edited[0])

    def _shows(self, overview: Overview) -> bool:
        if not all((self.path / name).is_file() for name in OUTPUT_FILES):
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
                raise _edited(path)
            digests.append(digest)
        return digests

    def _recorded(self) -> list[str]:
        try:
            manifest = json.loads((self.path / MANIFEST_FILE).read_bytes())
            return list(manifest["sha256"]) if manifest["version"] == _VERSION else []
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return []


def stamp_of(path: Path) -> str:
    """Something that changes when the file is replaced. It is "" where there is none."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"


def _edited(path: Path) -> ForkReduceError:
    message = f"{path} was edited, or not written by forkreduce. Move or rename it, or choose another folder."
    return ForkReduceError(message, code="edited_output")


def _is_edited(path: Path, known: list[str]) -> bool:
    return os.path.lexists(path) and not (path.is_file() and _digest(path) in known)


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
