"""A folder of real PDFs, beside an earlier commit: the time to read it, and the CPU of a fully stored rerun."""

import argparse
import os
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from .release import checked_out

# The recipe refuses every document, so that nothing but the reading is timed.
READ = """
import sys
from pydantic import BaseModel
from forkreduce import Corpus
from forkreduce.testing import KeywordModel

class Answer(BaseModel):
    text: str

def recipe(session):
    raise LookupError

try:
    Corpus(KeywordModel(), sys.argv[1], outputs=[Answer], partial=True).run_sync(recipe)
except LookupError:
    pass
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(*command: object) -> Cost:
    """The CPU and the peak memory are those of the process and its workers together."""
    before, started, peak = os.times(), time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
        except psutil.Error:
            continue
        time.sleep(0.1)
    if process.returncode > 1:
        sys.exit(f"{command} ended with {process.returncode}.")
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(time.perf_counter() - started, cpu, peak / 1e6)


def fill(folder: Path, contracts: list[Path], count: int) -> None:
    """A comment after its end makes each copy a file of its own."""
    folder.mkdir()
    for number, contract in zip(range(count), cycle(contracts)):
        (folder / f"{number}-{contract.name}").write_bytes(contract.read_bytes() + b"\n%%%d\n" % number)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.room", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("data", type=Path, help="the folder that holds cuad-pdf/ and cuad/questions.json")
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--questions", type=Path, help="a checklist, in place of CUAD's 41 questions")
    options = parser.parse_args()
    questions = options.questions or options.data / "cuad/questions.json"
    print("| Version | Job | Seconds | CPU seconds | Peak memory, MB |\n|---|---|---|---|---|")
    with TemporaryDirectory() as scratch, checked_out(options.commit) as (_, earlier_python):
        room = Path(scratch, "room")
        fill(room, sorted((options.data / "cuad-pdf").glob("*.pdf")), options.files)
        for name, python in ((options.commit, earlier_python), ("This checkout", sys.executable)):
            review = [python, "-m", "forkreduce", "run", room, "-q", questions]
            review += ["-m", "offline", "--partial", "-o", Path(scratch, name)]
            for job, command in (("Read", [python, "-c", READ, room]), ("Review", review), ("Rerun", review)):
                cost = measure(*command)
                print(
                    f"| {name} | {job} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {cost.megabytes:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
