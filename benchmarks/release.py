"""One benchmark on an earlier commit and on this checkout, taking turns on the same machine."""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.release", description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("commit")
    parser.add_argument("benchmark", help="such as temporal")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the benchmark's own, with absolute paths")
    options = parser.parse_args()
    with checked_out(options.commit) as earlier:
        sides = [(options.commit, *earlier), ("This checkout", ROOT, sys.executable)]
        for name, tree, python in sides * options.rounds:
            print(f"\n# {name}", flush=True)
            subprocess.run([python, "-m", f"benchmarks.{options.benchmark}", *options.arguments], cwd=tree, check=True)


@contextmanager
def checked_out(commit: str) -> Iterator[tuple[Path, Path]]:
    """The commit's tree in a temporary folder, and an interpreter that runs it."""
    with tempfile.TemporaryDirectory() as tree:
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True)
        subprocess.run(["tar", "x"], cwd=tree, input=archive.stdout, check=True)
        yield Path(tree), python_for(Path(tree))


def python_for(tree: Path) -> Path:
    """An interpreter with the tree's source and this one's packages. `PYTHONPATH` would also reach the peer's."""
    home = tree / ".venv"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (packages / "earlier.pth").write_text(f"{tree / 'src'}\n{sysconfig.get_path('purelib')}\n")
    return home / "bin" / "python"


if __name__ == "__main__":
    main()
