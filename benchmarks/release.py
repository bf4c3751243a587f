"""One benchmark on an earlier commit and on this checkout, taking turns on the same machine."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.release", description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("commit")
    parser.add_argument("benchmark", help="such as temporal")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the benchmark's own, with absolute paths")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.run(["git", "archive", options.commit], cwd=ROOT, check=True, capture_output=True)
        subprocess.run(["tar", "x"], cwd=earlier, input=archive.stdout, check=True)
        for name, tree in [(options.commit, Path(earlier)), ("This checkout", ROOT)] * options.rounds:
            print(f"\n# {name}", flush=True)
            command = [sys.executable, "-m", f"benchmarks.{options.benchmark}", *options.arguments]
            subprocess.run(command, cwd=tree, env={**os.environ, "PYTHONPATH": str(tree / "src")}, check=True)


if __name__ == "__main__":
    main()
