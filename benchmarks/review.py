"""The review job side by side: 41 questions, check, repair and one merge. Tokens, dollars and delays are simulated.

Each contender runs in a process of its own, against a fresh simulator in this one. Dollars are the simulator's bill.
Wall time is the contender's clock, from after its imports to its result, divided by the time scale. Any scale below 1
magnifies client CPU, which hurts the published package most. So the default is 1, and runs overlap to save time.
Then `benchmarks.overhead` runs alone.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from forkreduce.types.text import text_tokens
from simulator import Bill, Prices, Simulator, Usage

from . import overhead, workload
from .harness import run_program
from .script import ANSWER_TOKENS, MERGE_TOKENS, Script
from .tables import Figure, print_figures, print_table

OURS, PEER, PLAIN = "This library", "Published package", "Plain Pydantic AI"


@dataclass(frozen=True, eq=False)
class Contender:
    library: str
    setting: str
    options: dict = field(default_factory=dict)
    program: str = "review"

    def __str__(self) -> str:
        return f"{self.library}, {self.setting}"


class Scene(NamedTuple):
    title: str
    contract: str
    cache: str


class Outcome(NamedTuple):
    bill: Bill
    seconds: float
    cpu_seconds: float
    wrong_quotes: int


_TOKENS, _DOLLARS = {"budget": {"max_total_tokens": 10**9}}, {"budget": {"max_cost": 10}}

DEFAULTS = Contender(OURS, "defaults")
FAST = Contender(OURS, "first token, concurrency 64", {"warmup": "first_token", "concurrency": 64})
WIDER = Contender(OURS, "concurrency 16", {"concurrency": 16})
PACKED = Contender(OURS, "pack=8", {"pack": 8})
PEER_DEFAULTS = Contender(PEER, "defaults")
PEER_WIDER = Contender(PEER, "concurrency 16", {"concurrency": 16})
PEER_TUNED = Contender(PEER, "marker, concurrency 64", {"marker": True, "concurrency": 64})
GATHER = Contender(PLAIN, "marker and gather", program="gather")
WARMED = Contender(PLAIN, "marker, one call, then gather", {"first_alone": True}, "gather")
ONE_CALL = Contender(PLAIN, "everything in one call", program="one_call")
BUDGETS = [
    Contender(OURS, "budget of a billion tokens", _TOKENS),
    Contender(OURS, "budget of $10", _DOLLARS),
    Contender(OURS, "budget of $10, max_tokens=2000", {**_DOLLARS, "model_settings": {"max_tokens": 2000}}),
]
PEER_BUDGET = Contender(PEER, "budget of a billion tokens", _TOKENS)

CLAUDE = Scene("Contract 06, Claude-style cache", "06", "markers")
CAPPED = Scene("Contract 06, Claude-style cache, with a distant budget", "06", "markers")
LONG = Scene("Contract 10, Claude-style cache", "10", "markers")
AUTOMATIC = Scene("Contract 06, automatic cache", "06", "automatic")
BREAKPOINTS = Scene("Contract 06, GPT-5.6-style cache", "06", "breakpoints")
SCENES = {
    CLAUDE: [DEFAULTS, FAST, PACKED, PEER_DEFAULTS, PEER_TUNED, GATHER, WARMED, ONE_CALL],
    CAPPED: [*BUDGETS, PEER_BUDGET],
    LONG: [DEFAULTS, PACKED, PEER_TUNED, WARMED, ONE_CALL],
    AUTOMATIC: [DEFAULTS, WIDER, PEER_DEFAULTS, PEER_WIDER],
    BREAKPOINTS: [DEFAULTS, PEER_DEFAULTS],
}

Outcomes = dict[tuple[Scene, Contender], Outcome]


def measure(scene: Scene, contender: Contender, python: str, data: Path | None, scale: float) -> Outcome:
    blocks, questions = workload.contract(data, scene.contract), workload.questions(data)
    with Simulator(respond=Script(blocks, questions), time_scale=scale) as simulator:
        run = run_program(python, simulator, scene.cache, contender.program, blocks, questions, contender.options)
    if not questions.keys() == run["answers"].keys() == set(run["merged_ids"]):
        raise SystemExit(f"{scene.title}: {contender}: the job was not finished, so its figures would mislead.")
    wrong = sum(not is_exact(answer, blocks) for answer in run["answers"].values())
    return Outcome(simulator.bill, run["seconds"] / scale, run["cpu_seconds"], wrong)


def is_exact(answer: dict, blocks: list[str]) -> bool:
    """One judge for all contenders, which shares no code with any of them."""
    return " ".join(answer["quote"].split()) in " ".join(blocks[int(answer["block_id"][1:]) - 1].split())


def floor(blocks: list[str], questions: dict[str, str]) -> float:
    """Dollars to read the contract and the questions once, answer each once and merge once."""
    read = text_tokens("\n".join([*blocks, *questions.values()]))
    return Prices().cost(Usage(input_tokens=read, output_tokens=len(questions) * ANSWER_TOKENS + MERGE_TOKENS))


def ratios(outcomes: Outcomes, least_cost: float) -> list[Figure]:
    def cheaper(scene: Scene, ours: Contender, theirs: Contender) -> float:
        return outcomes[scene, theirs].bill.cost / outcomes[scene, ours].bill.cost

    def faster(scene: Scene, ours: Contender, theirs: Contender) -> float:
        return outcomes[scene, theirs].seconds / outcomes[scene, ours].seconds

    def slowed(contender: Contender) -> float:
        return outcomes[CAPPED, contender].seconds / outcomes[CLAUDE, DEFAULTS].seconds

    above_floor = outcomes[LONG, PACKED].bill.cost / least_cost
    return [
        Figure("Defaults, Claude-style cache: cheaper", cheaper(CLAUDE, DEFAULTS, PEER_DEFAULTS)),
        Figure("Defaults, Claude-style cache: faster", faster(CLAUDE, DEFAULTS, PEER_DEFAULTS)),
        Figure("Defaults, automatic cache: cheaper", cheaper(AUTOMATIC, DEFAULTS, PEER_DEFAULTS)),
        Figure("Defaults, automatic cache: faster", faster(AUTOMATIC, DEFAULTS, PEER_DEFAULTS)),
        Figure("Tuned for time, against hand-tuned: faster", faster(CLAUDE, FAST, PEER_TUNED)),
        Figure("pack=8 on contract 10, against hand-tuned: cheaper", cheaper(LONG, PACKED, PEER_TUNED)),
        Figure(f"pack=8 on contract 10, against the floor of ${least_cost:.3f}", above_floor),
        *(Figure(f"Wall time with a {c.setting}, against none", slowed(c)) for c in BUDGETS),
        *(
            Figure(f"{s.title}: input read from it", outcomes[s, DEFAULTS].bill.cache_hit_rate, form="{:.1%}")
            for s in (CLAUDE, AUTOMATIC, BREAKPOINTS)
        ),
    ]


def print_scene(scene: Scene, outcomes: Outcomes) -> None:
    def row(contender: Contender) -> list[object]:
        bill, seconds, cpu, wrong = outcomes[scene, contender]
        figures = [f"${bill.cost:.3f}", f"{seconds:.1f}", bill.requests, f"{bill.cache_hit_rate:.0%}", f"{cpu:.1f}"]
        return [contender, *figures, wrong]

    print(f"### {scene.title}\n")
    header = ["Contender", "Cost", "Wall, s", "Calls", "Cached", "CPU, s", "Inexact citations"]
    print_table(header, map(row, SCENES[scene]))


def measure_all(options: argparse.Namespace) -> Outcomes:
    def one(run: tuple[Scene, Contender]) -> Outcome:
        scene, contender = run
        python = options.peer if contender.library == PEER else sys.executable
        outcome = measure(scene, contender, python, options.data, options.scale)
        print(f"done: {scene.title}: {contender}", file=sys.stderr)
        return outcome

    runs = [(scene, contender) for scene, contenders in SCENES.items() for contender in contenders]
    with ThreadPoolExecutor(options.jobs) as pool:
        return dict(zip(runs, pool.map(one, runs), strict=True))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.review", description=__doc__)
    parser.add_argument("--peer", required=True, metavar="PYTHON", help="an interpreter with the published package")
    parser.add_argument("--data", type=workload.cuad_folder, metavar="CUAD_FOLDER")
    parser.add_argument("--scale", type=float, default=1.0, help="real seconds for each simulated one")
    parser.add_argument("--jobs", type=int, default=6, help="runs at a time")
    options = parser.parse_args(arguments)
    if not (options.scale > 0 and options.jobs > 0):
        parser.error("--scale and --jobs must be above 0")
    least_cost = floor(workload.contract(options.data, LONG.contract), workload.questions(options.data))
    outcomes = measure_all(options)
    text = "CUAD contracts" if options.data else "Generated text of the size of CUAD contracts 06 and 10"
    print(f"{text}, on a simulated provider at time scale {options.scale:g}.\n")
    for scene in SCENES:
        print_scene(scene, outcomes)
    print("### Ratios\n")
    print_figures(ratios(outcomes, least_cost))
    overhead.report(options.peer, options.data)


if __name__ == "__main__":
    main()
