"""A store in one file, which several processes can share."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, ClassVar

from .database import Database

_APPLICATION_ID = int.from_bytes(b"FkRd")
_LOCK_WAIT = 30.0
_OWNER_ONLY = 0o600
_FOREIGN = "is not a forkreduce store, and was left as it is. Choose another path"


class SqliteStore(Database):
    """The entries in one table of an owner-only file, with a view of the replies for users' own queries."""

    MIGRATIONS: ClassVar = {
        "0001_entries": (
            f"PRAGMA application_id = {_APPLICATION_ID}",
            "PRAGMA user_version = 1",
            "CREATE TABLE migrations (name TEXT PRIMARY KEY, applied_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)",
            """CREATE TABLE entries (
                key TEXT PRIMARY KEY, stored_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, payload BLOB NOT NULL
            )""",
            """CREATE VIEW replies AS SELECT
                key, stored_at,
                json_extract(entry, '$.query_id') AS query_id,
                json_extract(entry, '$.tail') AS tail,
                json_extract(entry, '$.response.model_name') AS model,
                json_extract(entry, '$.response.usage.input_tokens') AS input_tokens,
                json_extract(entry, '$.response.usage.output_tokens') AS output_tokens,
                CAST(json_extract(entry, '$.response.usage.cost') AS REAL) AS cost,
                json_extract(entry, '$.response.parts') AS parts
            FROM (SELECT key, stored_at, CAST(payload AS TEXT) AS entry FROM entries WHERE key GLOB 'reply:*')
            WHERE json_valid(entry)""",
        ),
    }
    PUT = """INSERT INTO entries (key, payload) VALUES (?, ?) ON CONFLICT (key) DO UPDATE
        SET payload = excluded.payload, stored_at = excluded.stored_at WHERE payload != excluded.payload"""
    GET = "SELECT payload FROM entries WHERE key = ?"
    SWAP = "UPDATE entries SET payload = ? WHERE key = ? AND payload = ?"
    NOTE_MIGRATION = "INSERT INTO migrations (name) VALUES (?)"
    ERROR = sqlite3.Error
    THREADS = 1

    def __init__(self, path: str) -> None:
        self._path = Path(os.path.realpath(os.path.expanduser(path)))
        super().__init__(str(self._path))
        try:
            self._claim_file()
            self._retrying(self._inspect, "is damaged or is not a forkreduce store, and was left as it is")
            self._retrying(self._prepare, "cannot be used")
        except OSError as error:
            raise self._error(f"cannot be written: {error.strerror}") from None

    def _connect(self, mode: str = "rw") -> sqlite3.Connection:
        address = f"{self._path.as_uri()}?mode={mode}"
        return sqlite3.connect(address, timeout=_LOCK_WAIT, isolation_level=None, check_same_thread=False, uri=True)

    def _write(self, key: str, payload: bytes) -> None:
        # An open connection would go on writing to a file that no later run can find.
        if not self._path.exists():
            raise self._error("has been deleted or moved")
        super()._write(key, payload)

    def _can_pass(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL"))

    def _claim_file(self) -> None:
        path = self._path
        if not path.parent.is_dir():
            raise self._error(f"cannot be made, because there is no folder {path.parent}")
        with suppress(FileExistsError):
            path.touch(_OWNER_ONLY, exist_ok=False)
        if not path.is_file():
            raise self._error(f"is a {'folder' if path.is_dir() else 'device'}. Give the path of a file")
        if not (os.access(path, os.R_OK | os.W_OK) and os.access(path.parent, os.W_OK)):
            raise self._error("cannot be written: both the file and its folder must be writable")
        if path.stat().st_size == 1:  # SQLite takes such a file for an empty one, and writes over it.
            raise self._error(_FOREIGN)

    def _inspect(self) -> None:
        # On closing, a connection that can write folds a log into the file, and one that cannot leaves a new log.
        has_log = Path(f"{self._path}-wal").exists()
        with closing(self._connect("ro" if has_log else "rw")) as connection:
            connection.execute("BEGIN")
            applied = self._applied(connection)
            self._refuse_newer(applied)
            if (verdict := _one(connection, "PRAGMA quick_check(1)")) != "ok":
                raise sqlite3.DatabaseError(verdict)
        if not applied:
            self._path.chmod(_OWNER_ONLY)  # SQLite gives its log files the same mode.

    def _applied(self, connection: sqlite3.Connection) -> list[str]:
        application = _one(connection, "PRAGMA application_id")
        if application == _APPLICATION_ID:
            self._refuse_newer(version=_one(connection, "PRAGMA user_version"))
            return [name for (name,) in connection.execute("SELECT name FROM migrations")]
        if application or _one(connection, "SELECT count(*) FROM sqlite_master"):
            raise self._error(_FOREIGN)
        return []

    def _prepare(self) -> None:
        with closing(self._connect()) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("BEGIN IMMEDIATE")
            self._migrate(connection, self._applied(connection))
            connection.execute("COMMIT")


def _one(connection: sqlite3.Connection, statement: str) -> Any:
    return connection.execute(statement).fetchall()[0][0]
