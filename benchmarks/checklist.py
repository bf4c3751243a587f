"""The checklist review of each contract in a folder, beside hand-written Pydantic AI. Dollars and waits are simulated.

Each contender runs in a process of its own against a fresh simulator, and runs overlap to save time. Dollars are the
simulator's bill. Seconds are the contender's own clock, from after its imports to its result.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from forkreduce import load
from simulator import Simulator

from . import workload
from .chart import Bar, chart
from .checklist_script import LabelScript
from .harness import MODELS, run_program
from .tables import print_table


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    program: str = "command"
    options: dict = field(default_factory=dict)
    cache: str = "markers"


class Outcome(NamedTuple):
    cost: float
    seconds: float


def ours(name: str, *arguments: str, cache: str = "markers", sections: bool = True) -> Contender:
    return Contender(name, options={"arguments": ["-m", MODELS[cache], *arguments], "sections": sections}, cache=cache)


DEFAULTS = ours("The command's defaults")
PACKED = ours("`--pack 6`", "--pack", "6")
BATCH = ours("Batch, `--pack all`, no second look", "--delivery", "batch", "--pack", "all", "--second-look", "off")
GATHER = Contender("Plain `gather`, one merge", "gather")
SECTIONS = Contender("Plain `gather`, merges by section", "gather", {"by_section": True})
ONE_CALL = Contender("Plain, one long call", "one_call")
PEER = Contender("The published package", "published")
RATIOS = [ONE_CALL, GATHER, SECTIONS, DEFAULTS, PACKED, BATCH]
OTHERS = [
    ours("The defaults, with no sections", sections=False),
    ours("Automatic cache: the defaults", cache="automatic"),
    Contender("Automatic cache: `gather` by section", "gather", SECTIONS.options, "automatic"),
    ours("GPT-5.6-style cache: the defaults", cache="breakpoints"),
    Contender("GPT-5.6-style cache: `gather` by section", "gather", SECTIONS.options, "breakpoints"),
]


def measure(contender: Contender, contract: Path, options: argparse.Namespace) -> Outcome:
    blocks, questions = [block.text for block in load(contract).blocks], workload.questions(options.data)
    labels = json.loads(contract.with_suffix(".labels.json").read_bytes())
    arguments = contender.options | ({"contract": str(contract.resolve())} if contender.program == "command" else {})
    python = options.peer if contender is PEER else sys.executable
    program = f"checklist_programs.{contender.program}"
    with Simulator(respond=LabelScript(blocks, questions, labels), time_scale=options.scale) as simulator:
        run = run_program(python, simulator, contender.cache, program, blocks, questions, arguments)
    if set(run["found"]) != {id for id in questions if labels[id]}:
        sys.exit(f"{contender.name} did not finish {contract.name}, so its figures would mislead.")
    return Outcome(simulator.bill.cost, run["seconds"] / options.scale)


def ratios_of(totals: dict[Contender, Outcome]) -> dict[str, float]:
    return {
        "faster": totals[GATHER].seconds / totals[DEFAULTS].seconds,
        "faster_than_sections": totals[SECTIONS].seconds / totals[DEFAULTS].seconds,
        "cheaper": totals[SECTIONS].cost / totals[DEFAULTS].cost,
        "packed_cheaper": totals[SECTIONS].cost / totals[PACKED].cost,
        "packed_faster": totals[SECTIONS].seconds / totals[PACKED].seconds,
        "batch_cheaper": totals[ONE_CALL].cost / totals[BATCH].cost,
    }


def cell(contender: Contender, outcome: Outcome) -> str:
    """How long a provider takes over a batch is not simulated."""
    return f"${outcome.cost:.3f}" + ("" if contender is BATCH else f", {outcome.seconds:.1f} s")


def chart_of(totals: dict[Contender, Outcome], contracts: int) -> str:
    checks = {DEFAULTS: "All", PACKED: "All", SECTIONS: "None", GATHER: "None", ONE_CALL: "None", PEER: "Quotes"}
    bars = [
        Bar(each.name.replace("`", ""), each.program == "command", *totals[each], checked)
        for each, checked in checks.items()
        if each in totals
    ]
    return chart(f"41 questions and a summary for each of {contracts} contracts (simulated provider)", bars)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.checklist", description=__doc__)
    parser.add_argument("--data", type=workload.cuad_folder, required=True, metavar="FOLDER")
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter with the published package")
    parser.add_argument("--scale", type=float, default=1.0, help="real seconds for each simulated one")
    parser.add_argument("--jobs", type=int, default=6, help="runs at a time")
    parser.add_argument("--ratios-only", action="store_true", help="leave out the rows that no ratio needs")
    parser.add_argument("--json", action="store_true", help="end with the ratios as one line of JSON")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="write the totals as a chart")
    options = parser.parse_args(arguments)
    contracts = sorted(path for path in options.data.glob("*.txt") if path.with_suffix(".labels.json").exists())
    if not (contracts and options.scale > 0 and options.jobs > 0):
        parser.error("--data needs contracts with labels, and --scale and --jobs must be above 0")
    contenders = [*([PEER] if options.peer else []), *RATIOS, *([] if options.ratios_only else OTHERS)]
    # The slowest go first, so that the others run beside them.
    runs = [(contender, contract) for contender in contenders for contract in reversed(contracts)]
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = dict(zip(runs, pool.map(lambda run: measure(*run, options), runs), strict=True))
    rows = {contender: [outcomes[contender, contract] for contract in contracts] for contender in contenders}
    totals = {contender: Outcome(*map(sum, zip(*row, strict=True))) for contender, row in rows.items()}

    print(f"A simulated provider, at time scale {options.scale:g}.\n")
    table = [[each.name, *(cell(each, outcome) for outcome in (totals[each], *row))] for each, row in rows.items()]
    halved = (f"${outcome.cost / 2:.3f}" for outcome in (totals[ONE_CALL], *rows[ONE_CALL]))
    table.append(["Plain, one long call as a batch (half its live bill)", *halved])
    print_table(["Contender", "Total", *(contract.name.partition("-")[0] for contract in contracts)], table)
    ratios = ratios_of(totals)
    print_table(["Ratio of the totals", "Measured"], [[f"`{name}`", f"{ratio:.2f}x"] for name, ratio in ratios.items()])
    if options.chart:
        options.chart.write_text(chart_of(totals, len(contracts)), encoding="utf-8")
    if options.json:
        print(json.dumps({name: round(ratio, 3) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
