import asyncio
import gc
import os
import random
import socket
import sqlite3
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from forkreduce import ForkReduceError, Policy, Query, Store
from forkreduce.stores import open_store
from tests.servers import PASSWORD
from tests.support import ROOT, Answer, Script, questions


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def refusal(place):
    with pytest.raises(ForkReduceError) as caught:
        Script().session(store=place)
    assert caught.value.code == "bad_store"
    return caught.value


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], stdin=subprocess.PIPE)


# Both stores


async def test_put_get_and_replace(store_place):
    store = open_store(store_place)
    assert isinstance(store, Store)
    with pytest.raises(KeyError):
        await store.get("")
    keys = ["a", "A", "'; DROP TABLE entries; --", "%s ?", "契約"]
    for payload in (b"", b"\x00\xff", b"last"):
        assert [await store.put(key, payload + key.encode()) for key in keys] == keys
        assert [await store.get(key) for key in keys] == [payload + key.encode() for key in keys]


async def test_a_large_payload_and_an_empty_one(store_place):
    payload = random.Random(1).randbytes(20_000_000)
    await open_store(store_place).put("large", payload)
    await open_store(store_place).put("empty", b"")
    assert await open_store(store_place).get("large") == payload
    assert await open_store(store_place).get("empty") == b""


def test_one_store_serves_many_event_loops_and_threads(store_place):
    store = open_store(store_place)

    async def use(name):
        keys = await asyncio.gather(*(store.put(f"{name}-{n}", b"%d" % n) for n in range(30)))
        return await asyncio.gather(*map(store.get, keys))

    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda name: asyncio.run(use(name)), range(6)))
    assert found == [[b"%d" % n for n in range(30)]] * 6


def test_many_first_openings_at_once(store_place):
    start = threading.Barrier(8)

    def first_use(number):
        start.wait()
        return asyncio.run(open_store(store_place).put(str(number), b"x"))

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(first_use, range(8))) == list("01234567")


WRITER = """
import asyncio, os, sys
from forkreduce.stores import open_store
children = []
for number in range(5):
    if (child := os.fork()) == 0:
        break
    children.append(child)
else:
    number = 5
store = open_store(sys.argv[1])
for n in range(40):
    asyncio.run(store.put(f"{number}-{n}", b"x"))
    asyncio.run(store.put("shared", b"%d" % number * 9000))
sys.exit(number == 5 and any([os.waitpid(child, 0)[1] for child in children]))
"""


async def test_processes_start_together_and_end_without_closing(store_place):
    assert python(WRITER, store_place).wait(120) == 0
    store = open_store(store_place)
    assert {await store.get(f"{number}-{n}") for number in range(6) for n in range(40)} == {b"x"}
    assert len(set(await store.get("shared"))) == 1


FORKER = """
import asyncio, os, sys
from forkreduce.stores import open_store
store = open_store(sys.argv[1])
asyncio.run(store.put("parent", b"1"))
if os.fork() == 0:
    asyncio.run(store.put("child", b"2"))
    sys.exit()
os.wait()
assert asyncio.run(store.get("child")) == b"2"
"""


def test_a_store_in_use_survives_a_fork(store_place):
    assert python(FORKER, store_place).wait(120) == 0


async def test_a_dropped_store_leaves_no_thread(store_place):
    before = set(threading.enumerate())
    store = open_store(store_place)
    await store.get(await store.put("a", b"1"))
    threads = set(threading.enumerate()) - before
    del store
    gc.collect()
    for thread in threads:
        thread.join(20)
    assert threads
    assert not any(thread.is_alive() for thread in threads)


async def test_replies_can_be_read_in_sql(store_place, request):
    script = Script(lambda call: "\x00 \ud800 😀" if call.question == "odd" else None)
    await script.session(store=store_place, output_mode="prompted").fork([*questions(1), Query("odd", Answer, "odd")])
    select = "SELECT query_id, input_tokens, output_tokens FROM {} ORDER BY 1"
    if store_place.startswith("postgresql"):
        rows = request.getfixturevalue("postgres").sql(select.format("forkreduce_replies"), store_place)
    else:
        rows = sql(store_place, select.format("replies"))
    assert rows == [("odd", 100, 10)] * 2 + [("q1", 100, 10)]


@pytest.mark.parametrize(
    "place", ["", " ", ":memory:", "sqlite:///calls.db", "mysql://me:secret@db/x", "host=db password=secret", 3, dict]
)
def test_what_is_no_store_is_refused_and_makes_no_file(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    message = str(refusal(place))
    assert "postgresql://" in message
    assert "secret" not in message
    assert not os.listdir()


# SQLite


@pytest.mark.parametrize("exists", [False, True])
async def test_files_are_owner_only(tmp_path, exists):
    path = tmp_path / "a b?#%20é.db"
    if exists:
        path.touch(0o644)
    store = open_store(path)
    await store.put("a", b"1")
    modes = {file.name.removeprefix(path.name): file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == {"": 0o600, "-wal": 0o600, "-shm": 0o600}


def test_an_ended_process_leaves_one_whole_file(tmp_path):
    assert python(FORKER, tmp_path / "calls.db").wait(120) == 0
    assert os.listdir(tmp_path) == ["calls.db"]
    assert sql(tmp_path / "calls.db", "SELECT count(*) FROM entries") == [(2,)]


async def test_a_path_is_fixed_when_opened(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    store = open_store("calls.db")
    monkeypatch.chdir(tmp_path.parent)
    await store.put("a", b"1")
    assert await open_store("~/calls.db").get("a") == b"1"


async def test_a_locked_file_blocks_neither_the_loop_nor_reads(tmp_path):
    store = open_store(tmp_path / "calls.db")
    await store.put("a", b"1")
    with closing(sqlite3.connect(tmp_path / "calls.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        writing = asyncio.ensure_future(store.put("b", b"2"))
        await asyncio.sleep(0.05)
        assert await store.get("a") == b"1"
        assert not writing.done()
    assert await store.get(await writing) == b"2"


def filled(path):
    store = open_store(path)
    for number in range(20):
        asyncio.run(store.put(str(number), bytes(3000)))
    store.close()
    return path.read_bytes()


def with_log_left(path, statement):
    """As a killed process leaves it: the last write is only in the log."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(statement)
        files = {file: file.read_bytes() for file in path.parent.iterdir()}
    for file, content in files.items():
        file.write_bytes(content)


NEWER = "INSERT INTO migrations (name) VALUES ('9999_later')"
BAD_FILES = {
    "text": (lambda path: path.write_text("Dear tenant,\n" * 99), "not a forkreduce store"),
    "one byte": (lambda path: path.write_text("\n"), "not a forkreduce store"),
    "foreign": (lambda path: sql(path, "CREATE TABLE entries (key, payload)"), "not a forkreduce store"),
    "foreign with a log": (lambda path: with_log_left(path, "CREATE TABLE t (a)"), "not a forkreduce store"),
    "foreign in WAL mode": (
        lambda path: (sql(path, "PRAGMA journal_mode = WAL"), sql(path, "CREATE TABLE t (a)")),
        "not a forkreduce store",
    ),
    "newer": (lambda path: (filled(path), sql(path, NEWER)), "newer version"),
    "newer with other tables": (
        lambda path: (filled(path), sql(path, "PRAGMA user_version = 99"), sql(path, "DROP TABLE migrations")),
        "newer version",
    ),
    "newer with a log": (lambda path: (filled(path), with_log_left(path, NEWER)), "newer version"),
    "cut short": (lambda path: path.write_bytes(filled(path)[:30_000]), "damaged"),
    "overwritten": (lambda path: path.write_bytes((b := filled(path))[:40960] + b"x" * 4096 + b[45056:]), "damaged"),
    "no table": (lambda path: (filled(path), sql(path, "DROP TABLE entries")), "no such table"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_refused_and_left_untouched(tmp_path, kind):
    def state():  # The -shm file is SQLite's scratch memory.
        return {f: (f.suffix.endswith("shm") or f.read_bytes(), f.stat().st_mode) for f in tmp_path.iterdir()}

    make, words = BAD_FILES[kind]
    make(tmp_path / "calls.db")
    before = state()
    message = str(refusal(tmp_path / "calls.db"))
    assert words in message
    assert "calls.db" in message
    assert state() == before


def test_a_folder_and_a_missing_folder(tmp_path):
    assert "is a folder" in str(refusal(tmp_path))
    assert "no folder" in str(refusal(tmp_path / "typo" / "calls.db"))
    assert not os.listdir(tmp_path)


UNPRIVILEGED = """
import os, pwd, sys, tempfile
from forkreduce import ForkReduceError
from forkreduce.stores import open_store, sqlite
if os.geteuid() == 0:
    os.setuid(pwd.getpwnam("nobody").pw_uid)
with tempfile.TemporaryDirectory() as folder:
    open_store(folder + "/old.db")
    for locked, name in [(folder + "/old.db", "/old.db"), (folder, "/new.db")]:
        os.chmod(locked, 0o500)
        try:
            open_store(folder + name)
            sys.exit("opened")
        except ForkReduceError as error:
            assert "cannot be written" in str(error), error
    assert os.listdir(folder) == ["old.db"]
"""


def test_an_unwritable_file_or_folder():
    assert python(UNPRIVILEGED).wait(120) == 0


async def test_format_1_still_replays(tmp_path):
    """The fixture is never made again: it stands for the stores that users already have."""
    with closing(sqlite3.connect(tmp_path / "calls.db")) as connection:
        connection.executescript((ROOT / "tests/formats/store-1.sql").read_text())
    script = Script()
    results = await script.session(store=tmp_path / "calls.db", outputs=[Answer]).fork(questions(3))
    assert [(r.output.text, r.replayed) for r in results] == [(f"question {n}", n < 3) for n in (1, 2, 3)]
    assert len(script.calls) == 1


# PostgreSQL


def connections(postgres, url, what="pid"):
    database = url.rpartition("/")[2]
    return postgres.sql(
        f"SELECT {what} FROM pg_stat_activity WHERE datname = '{database}' AND application_name = 'forkreduce'"
    )


async def test_connections_are_bounded(postgres, postgres_url):
    stores = [open_store(postgres_url) for _ in range(10)]

    async def use(number):
        return await stores[number % 10].get(await stores[number % 10].put(str(number), b"x"))

    assert set(await asyncio.gather(*map(use, range(300)))) == {b"x"}
    assert 1 <= len(connections(postgres, postgres_url)) <= 4


async def test_a_dropped_connection_and_a_restart(postgres, postgres_url):
    store = open_store(postgres_url)
    await store.put("a", b"1")
    assert connections(postgres, postgres_url, "pg_terminate_backend(pid)")
    assert await store.get("a") == b"1"
    postgres.stop()
    writing = asyncio.ensure_future(store.put("b", b"2"))
    await asyncio.to_thread(postgres.start)
    assert await store.get(await writing) == b"2"


async def test_an_outage_stops_a_run_before_it_pays(postgres, postgres_url):
    script = Script()
    plan = script.session(store=postgres_url, policy=Policy(max_wait=0)).map(questions(200))
    await plan.run()
    postgres.stop()
    try:
        result = await plan.run()
    finally:
        postgres.start()
    assert {failure.code for failure in result.failures} == {"store_error"}
    assert PASSWORD not in result.to_json()
    assert (await plan.run()).complete
    assert len(script.calls) == 200


def test_a_newer_foreign_or_read_only_database(postgres):
    newer, foreign, frozen = (postgres.new_database() for _ in range(3))
    open_store(newer)
    postgres.sql("INSERT INTO forkreduce_migrations VALUES ('9999_later')", newer)
    assert "newer version" in str(refusal(newer))

    postgres.sql("CREATE TABLE forkreduce_entries (mine int)", foreign)
    assert "already exists" in str(refusal(foreign))
    assert postgres.sql("SELECT to_regclass('forkreduce_migrations')", foreign) == [(None,)]

    open_store(frozen)
    assert "read-only" in str(refusal(f"{frozen}?options=-c%20default_transaction_read_only%3Don"))


async def test_an_account_that_cannot_make_tables_can_use_them(postgres, postgres_url):
    open_store(postgres_url)
    postgres.sql(f"CREATE USER clerk PASSWORD '{PASSWORD}'; GRANT pg_read_all_data, pg_write_all_data TO clerk")
    assert await open_store(postgres_url.replace("owner", "clerk")).put("a", b"1") == "a"


@pytest.mark.parametrize("scheme", ["postgres", "PostgreSQL", "postgresql+psycopg", " postgresql"])
async def test_urls_as_people_write_them(postgres_url, scheme):
    await open_store(postgres_url.replace("postgresql", scheme, 1) + "\n").put("a", b"1")
    store = open_store(Path(postgres_url))
    assert await store.get("a") == b"1"
    assert PASSWORD not in repr(store)


def test_no_error_shows_the_password(postgres, caplog):
    caplog.set_level("DEBUG")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        urls = [
            postgres.url(password="hunter2-wrong"),
            postgres.url("absent"),
            postgres.url().replace(str(postgres.port), str(unused.getsockname()[1])),
            postgres.url(password="hunter2%zz"),
            postgres.url(password="a@hunter2"),
            postgres.url(password="hunter2/hunter2"),
            postgres.url() + "?hunter2",
            postgres.url() + "?password=hunter2-wrong",
        ]
        errors = list(map(refusal, urls))
    assert "authentication failed" in str(errors[0])
    assert "does not exist" in str(errors[1])
    assert all(error.__context__ is None for error in errors)
    assert "hunter2" not in "".join(line for error in errors for line in traceback.format_exception(error))
    assert "hunter2" not in caplog.text
