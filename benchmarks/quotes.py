"""Measure the CPU time of a quote check on one 400 KB block, here and in the published package of the same name.

    python -m benchmarks.quotes DATA_FOLDER [PEER_PYTHON]

DATA_FOLDER holds cuad/*.txt. PEER_PYTHON is an interpreter that has the published package installed.
Both run this same file, through the API that they share.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

FIRST_CALLS, LATER_CALLS = 9, 11
PASSAGE = "The Escrow Agent shall release the holdback within forty days of the final\naudit report."
QUOTES = {
    "exact quote": PASSAGE,
    "other whitespace": PASSAGE.replace("\n", " "),
    "changed word": PASSAGE.replace("forty", "sixty"),
}


def block_text(folder, size):
    """Real contracts, with the passage at the very end so that every search reads the whole block."""
    contracts = "".join(path.read_text(encoding="utf-8") for path in sorted(folder.glob("cuad/*.txt")))
    if not contracts:
        sys.exit(f"{folder} has no cuad/*.txt")
    return (contracts * (size // len(contracts) + 1))[: size - len(PASSAGE) - 2] + "\n\n" + PASSAGE


def measure(text):
    from pydantic import BaseModel
    from pydantic_ai.models.test import TestModel

    from forkreduce import CitationCheck, build

    class Answer(BaseModel):
        quote: str
        block_id: str

    def milliseconds(name, documents):
        answer, check = Answer(quote=QUOTES[name], block_id="b1"), CitationCheck()
        started = time.process_time()
        failures = check(answer, documents=documents)
        elapsed = time.process_time() - started
        assert bool(failures) == (name == "changed word"), failures
        return elapsed * 1000

    timings = {}
    for name in QUOTES:
        sessions = [build(TestModel(), documents=text, instructions="-", outputs=[Answer]) for _ in range(FIRST_CALLS)]
        timings[f"{name}, first call"] = median(milliseconds(name, session.documents) for session in sessions)
        later = [session.documents for session in sessions] * LATER_CALLS
        timings[f"{name}, later calls"] = median(milliseconds(name, documents) for documents in later)
    return timings


def measure_in(python, options):
    command = [python, __file__, str(options.data), "--size", str(options.size), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer", nargs="?")
    parser.add_argument("--size", type=int, default=400_000, help="characters in the block")
    parser.add_argument("--json", action="store_true", help="print this interpreter's timings only")
    options = parser.parse_args()
    ours = measure(block_text(options.data, options.size))
    if options.json:
        print(json.dumps(ours))
        return
    peer = measure_in(options.peer, options) if options.peer else {}
    print("| Check (median) | This library, ms | Published package, ms | Published / this |\n|---|---|---|---|")
    for name, ms in ours.items():
        theirs = f"{peer[name]:.2f} | {peer[name] / ms:.1f}" if peer else "- | -"
        print(f"| {name} | {ms:.2f} | {theirs} |")


if __name__ == "__main__":
    main()
