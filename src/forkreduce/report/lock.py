"""The lock that keeps two reviews out of one folder."""

from __future__ import annotations

import os
import socket
import sqlite3
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ..types.errors import ForkReduceError

_LOCK_FILE = ".forkreduce.lock"
_HOLDER_FILE = ".forkreduce.holder"
_WAIT_SECONDS = 0.5
"""Two processes that start together can block each other for a moment, and one of them must still win."""


class FolderLock:
    """Holds a folder until `close`, or until the process ends in any way.

    It is an open SQLite transaction, which is the standard library's one file lock that works on every system.
    """

    def __init__(self, folder: Path) -> None:
        self._holder = folder / _HOLDER_FILE
        try:
            self._connection = _locked(folder / _LOCK_FILE)
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise ForkReduceError(f"Cannot lock {folder / _LOCK_FILE}: {error}.", code="bad_path") from error
            message = f"Another review is running in {folder}{self._who()}. Wait for it, or choose another folder."
            raise ForkReduceError(message, code="folder_in_use") from None
        # The command line is left out, as it can hold a password.
        holder = f"process {os.getpid()} on {socket.gethostname()}, started {datetime.now():%Y-%m-%d %H:%M}"
        with suppress(OSError):  # The lock holds without it.
            self._holder.write_text(holder, encoding="utf-8")

    def close(self) -> None:
        """Let go. The lock's file stays, since another process may have opened it already."""
        with suppress(OSError):
            self._holder.unlink()
        self._connection.close()

    def _who(self) -> str:
        try:
            return f" ({self._holder.read_text(encoding='utf-8', errors='replace')})"
        except OSError:
            return ""


def _locked(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        connection.close()
        raise
    return connection
