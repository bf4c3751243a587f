import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def missing(what):
    """In CI a missing part fails the run. Elsewhere it skips the test."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def program(name):
    return shutil.which(name) or missing(f"the program {name}")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("FORKREDUCE_DATA")
    if not folder or not Path(folder, "cuad").is_dir():
        pytest.skip("set FORKREDUCE_DATA to a folder that holds cuad/ and files/")
    return Path(folder)
