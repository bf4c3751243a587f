"""A private PostgreSQL and a private Temporal on loopback, made from the programs on PATH."""

import asyncio
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "hunter2-for-tests"


class Postgres:
    def __init__(self, programs, folder):
        self._programs = programs
        self._folder = folder
        self._numbers = itertools.count()
        self._account = _account()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def url(self, database="postgres", user="owner", password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def create(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._account:
            for path in (self._folder, self._folder / "password"):
                os.chown(path, self._account["user"], self._account["group"])
        self._run("initdb", "-U", "owner", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C", "-N")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        if (self._folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "-w", "-m", "fast", "stop")

    def _run(self, name, *arguments):
        command = [self._programs / name, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._account)
        assert done.returncode == 0, f"{name} failed: {done.stdout}{done.stderr}"


def _account():
    """PostgreSQL refuses to run as root, so root runs it as nobody."""
    if os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def postgres_programs():
    """The first folder behind an `initdb` on PATH that the server's account can reach, or None."""
    for entry in os.get_exec_path():
        if found := shutil.which("initdb", path=entry):
            initdb = Path(found).resolve()
            if not _account() or all(path.stat().st_mode & 0o001 for path in (initdb, *initdb.parents)):
                return initdb.parent
    return None


@contextmanager
def running_postgres(programs):
    # Not under pytest's own temporary folder, which no other account can enter.
    with tempfile.TemporaryDirectory(prefix="forkreduce-postgres-") as folder:
        server = Postgres(programs, Path(folder))
        server.create()
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def running_temporal():
    """The address of `temporal server start-dev`."""
    from temporalio.testing import WorkflowEnvironment

    # A thread of its own, as the caller may be inside an event loop.
    with ThreadPoolExecutor(1) as thread:
        starting = WorkflowEnvironment.start_local(
            ip="127.0.0.1", dev_server_existing_path=shutil.which("temporal"), dev_server_log_level="never"
        )
        server = thread.submit(asyncio.run, starting).result()
        try:
            yield server.client.service_client.config.target_host
        finally:
            thread.submit(asyncio.run, server.shutdown()).result()
