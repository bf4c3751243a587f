"""The command on 200 documents, in calm and through a seeded storm, in real time against the simulator.

The storm has overloads of up to a minute, rate limits, replies that are cut midway, a store that is gone for a while,
one Ctrl-C and one `kill -9`. The same command is started again after each of the last two.
"""

import argparse
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from simulator import Drop, Simulator, Status, Storm

from . import workload
from .tables import print_table

QUESTIONS = 5
CAP = 1.0
_FAULTS = (Status(429), Status(429, headers={"retry-after": "1"}), Status(503), Drop(midway=True))


class Weather:
    """The simulator's faults: none but a 529 during an overload, and otherwise one call in fifty."""

    def __init__(self, seed: int) -> None:
        self.overloaded_until = 0.0
        self._storm = Storm(seed, 0.02, _FAULTS)

    def __call__(self, request):
        return Status(529) if time.monotonic() < self.overloaded_until else self._storm(request)


def write_job(folder: Path, documents: int) -> None:
    (folder / "in").mkdir()
    for number in range(documents):
        (folder / f"in/{number:03}.txt").write_text("\n\n".join(workload.own_text(8000, seed=number)))
    (folder / "list.txt").write_text("\n".join(list(workload.questions(None).values())[:QUESTIONS]))


def start(folder: Path, out: str, simulator: Simulator, *options: str) -> subprocess.Popen:
    model = ["-m", "anthropic:claude-sonnet-4-6", "--base-url", simulator.url]
    command = [sys.executable, "-m", "forkreduce", "run", "in", "-q", "list.txt", "-o", out, *model, *options]
    return subprocess.Popen(command, cwd=folder, stdout=sys.stderr)


def through_the_storm(folder: Path, simulator: Simulator, calls: int, seed: int) -> int:
    """The last exit code."""
    weather = simulator.faults = Weather(seed)
    store, away = folder / "storm/calls.db", folder / "away.db"
    events = ["overload 60", "overload 12", "overload 25", "store", "ctrl-c", "kill"]
    random.Random(seed).shuffle(events)
    command = start(folder, "storm", simulator)
    for number, event in enumerate(events, 1):
        while simulator.bill.requests < calls * number / (len(events) + 1):
            if command.poll() is not None:
                raise SystemExit(f"The command ended before the event {event!r}.")
            time.sleep(0.01)
        if event.startswith("overload"):
            weather.overloaded_until = time.monotonic() + int(event.split()[1])
        elif event == "store":
            store.rename(away)
            time.sleep(15)
            away.rename(store)
        else:
            command.send_signal(signal.SIGINT if event == "ctrl-c" else signal.SIGKILL)
            command.wait()
            command = start(folder, "storm", simulator)
    return command.wait()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.storm", description=__doc__)
    parser.add_argument("--documents", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with TemporaryDirectory() as name, Simulator(bytes_per_token=None, log_chars=10**5) as simulator:
        folder = Path(name)
        write_job(folder, options.documents)
        calm_code, calm = start(folder, "calm", simulator).wait(), simulator.bill
        simulator.reset()
        code = through_the_storm(folder, simulator, calm.requests, options.seed)
        billed = [record for record in simulator.requests if record.cost]
        whole = Counter(str(record.body) for record in billed if not record.fault)
        is_same = (folder / "calm/answers.csv").read_bytes() == (folder / "storm/answers.csv").read_bytes()
        rows = [
            ("Exit code, in calm and in the storm", f"{calm_code}, {code}"),
            ("The tables are equal, byte for byte", "yes" if is_same else "no"),
            ("Calls billed, in calm and in the storm", f"{calm.requests:,}, {len(billed):,}"),
            ("Requests turned away, unbilled", f"{len(simulator.requests) - len(billed):,}"),
            ("Replies cut midway, and billed", sum(bool(record.fault) for record in billed)),
            ("Other calls paid twice", whole.total() - len(whole)),
        ]
        simulator.reset()
        simulator.faults = Storm(options.seed, 0.2, [Drop(midway=True)])
        start(folder, "capped", simulator, "--max-cost", str(CAP)).wait()
        rows.append((f"Billed under a cap of ${CAP:g}, with one reply in five cut", f"${simulator.bill.cost:.2f}"))
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
