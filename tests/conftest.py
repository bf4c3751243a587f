import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from simulator import Simulator
from tests.servers import postgres_programs, running_postgres, running_temporal

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# The fixtures that start PostgreSQL, Temporal, Chromium and llama.cpp.
SERVERS = {"postgres", "temporal", "show", "llama_url"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVERS & set(item.fixturenames):
            item.add_marker("server")


def pytest_collection_finish():
    gc.freeze()  # Else every full collection searches all the imported SDKs again.


def missing(what):
    """In CI a missing part fails the run. Elsewhere it skips the test."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def program(name):
    return shutil.which(name) or missing(f"the program {name}")


@pytest.fixture
def sim():
    with Simulator() as simulator:
        yield simulator


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("FORKREDUCE_DATA")
    if not folder or not Path(folder, "cuad").is_dir():
        pytest.skip("set FORKREDUCE_DATA to a folder that holds cuad/ and files/")
    return Path(folder)


@pytest.fixture(scope="session")
def postgres():
    programs = postgres_programs() or missing("PostgreSQL (as root: in a folder that other accounts can enter)")
    with running_postgres(programs) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database."""
    return postgres.new_database()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.server)])
def store_place(request, tmp_path):
    """What `store=` takes, for each kind of store in turn."""
    return str(tmp_path / "calls.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture(scope="session")
def temporal():
    """The address of the one Temporal server."""
    program("temporal")
    with running_temporal() as address:
        yield address


@pytest.fixture
async def client(temporal):
    from temporalio.client import Client

    return await Client.connect(temporal)


@pytest.fixture
def cluster(client, tmp_path):
    from tests.contrib.workers import Cluster

    return Cluster(client, tmp_path / "shared.db")
