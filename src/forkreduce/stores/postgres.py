"""A store in a PostgreSQL database, which several machines can share."""

from __future__ import annotations

import re
from contextlib import closing, suppress
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow

from ..types.errors import ForkReduceError
from .database import Database

_MIGRATION_LOCK = int.from_bytes(b"FkRd")
# Without these, a server that vanishes holds a call for hours. The URL can set others.
_DEFAULTS = {
    "application_name": "forkreduce",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
# With a bare @ or / in the password, the driver reads a piece of it as the host, and names that in its errors.
_UNAMBIGUOUS = re.compile(r"postgresql://([^@/]*@)?[^@]*")


class PostgresStore(Database):
    """The entries in one table, with a view of the replies for users' own queries."""

    MIGRATIONS: ClassVar = {
        "0001_entries": (
            "CREATE TABLE forkreduce_migrations (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())",
            """CREATE TABLE forkreduce_entries (
                key text PRIMARY KEY, stored_at timestamptz NOT NULL DEFAULT now(), payload bytea NOT NULL
            )""",
            # PostgreSQL's JSON has no room for a NUL or half of a surrogate pair.
            r"""CREATE VIEW forkreduce_replies AS SELECT
                key, stored_at,
                entry ->> 'query_id' AS query_id,
                entry ->> 'tail' AS tail,
                entry #>> '{response,model_name}' AS model,
                (entry #>> '{response,usage,input_tokens}')::bigint AS input_tokens,
                (entry #>> '{response,usage,output_tokens}')::bigint AS output_tokens,
                (entry #>> '{response,usage,cost}')::float AS cost,
                entry #> '{response,parts}' AS parts
            FROM (
                SELECT key, stored_at,
                    regexp_replace(convert_from(payload, 'UTF8'), '\\u(0000|d[89a-f]..)', '\\ufffd', 'g')::json AS entry
                FROM forkreduce_entries WHERE starts_with(key, 'reply:')
            ) AS replies""",
        ),
    }
    PUT = """INSERT INTO forkreduce_entries AS old (key, payload) VALUES (%s, %b) ON CONFLICT (key) DO UPDATE
        SET payload = excluded.payload, stored_at = excluded.stored_at WHERE old.payload != excluded.payload"""
    GET = "SELECT payload FROM forkreduce_entries WHERE key = %s"
    SWAP = "UPDATE forkreduce_entries SET payload = %b WHERE key = %s AND payload = %b"
    NOTE_MIGRATION = "INSERT INTO forkreduce_migrations (name) VALUES (%s)"
    ERROR = psycopg.Error
    THREADS = 2

    _in_use: ClassVar[WeakValueDictionary[str, PostgresStore]] = WeakValueDictionary()

    def __init__(self, url: str) -> None:
        self._settings: dict[str, Any] = _DEFAULTS | _parsed(url)
        host, port, database = (self._settings.get(name, "") for name in ("host", "port", "dbname"))
        super().__init__(f"postgresql://{host}{f':{port}' if port else ''}/{database}")
        self._was_reached = False

    @classmethod
    def open(cls, url: str) -> PostgresStore:
        """Sessions with the same URL share one store, so a loop of `build` calls does not use up the server."""
        store = cls._in_use.setdefault(url, cls(url))
        store._retrying(store._prepare, "cannot be used")
        return store

    def _connect(self) -> psycopg.Connection[TupleRow]:
        # No prepared statements, which a pooler in front of the server may not carry.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        self._was_reached = True
        connection.execute("SET lock_timeout = '30s'")
        return connection

    def _can_pass(self, error: Exception) -> bool:
        return self._was_reached and isinstance(error, psycopg.OperationalError)

    def _explained(self, error: Exception) -> str:
        text = str(error)
        for name in ("password", "sslpassword"):
            if secret := self._settings.get(name):
                text = text.replace(secret, "***")
        return super()._explained(Exception(text))

    def _prepare(self) -> None:
        with closing(self._connect()) as connection:
            connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            connection.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))
            self._migrate(connection, _applied(connection))
            connection.execute("COMMIT")


def _applied(connection: psycopg.Connection[TupleRow]) -> list[str]:
    is_set_up = "SELECT 1 FROM pg_class WHERE relname = 'forkreduce_migrations' AND pg_table_is_visible(oid)"
    if not connection.execute(is_set_up).fetchall():
        return []
    return [name for (name,) in connection.execute("SELECT name FROM forkreduce_migrations")]


def _parsed(url: str) -> dict[str, Any]:
    if _UNAMBIGUOUS.fullmatch(url):
        with suppress(psycopg.Error, ValueError):
            return conninfo_to_dict(url)
    raise ForkReduceError(
        "The store's URL is not of the form postgresql://user:password@host:port/database. "
        "In a password or a parameter, write @ as %40, / as %2F, & as %26 and % as %25.",
        code="bad_store",
    )
