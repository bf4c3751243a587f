"""The contracts and questions: CUAD's where its folder is given, and otherwise seeded text of the same size."""

import argparse
import json
import random
from itertools import product
from pathlib import Path

from forkreduce.files import load

QUESTIONS = 41
_CHARACTERS = {"06": 59_000, "10": 175_000}
_DUTIES = ["inspect", "insure", "store", "deliver", "label", "repair", "replace"]
_GOODS = ["pumps", "valves", "cables", "filters", "gauges", "switches"]


def cuad_folder(argument: str) -> Path:
    for folder in (Path(argument), Path(argument, "cuad")):
        if (folder / "questions.json").is_file():
            return folder
    raise argparse.ArgumentTypeError(f"{argument} has no questions.json")


def questions(data: Path | None) -> dict[str, str]:
    if data:
        return {row["id"]: row["question"] for row in json.loads((data / "questions.json").read_bytes())}
    return {
        f"{duty}_{goods}": f"Find the parts of this contract, if any, that say who must {duty} the {goods}. "
        "Details: give the party that bears the duty, the time allowed for it, and any limit on what the other party "
        "can claim when the work is late."
        for duty, goods in list(product(_DUTIES, _GOODS))[:QUESTIONS]
    }


def contract(data: Path | None, number: str) -> list[str]:
    if data is None:
        return own_text(_CHARACTERS[number])
    paths = sorted(data.glob(f"{number}-*.txt"))
    if not paths:
        raise SystemExit(f"{data} has no contract {number}-*.txt")
    return _blocks(paths[0])


def contracts_of_size(data: Path | None, characters: int) -> list[str]:
    """The first blocks of all the contracts in a row."""
    if data is None:
        return own_text(characters)
    blocks = []
    for block in (block for path in sorted(data.glob("*.txt")) for block in _blocks(path)):
        blocks.append(block)
        if (characters := characters - len(block)) <= 0:
            return blocks
    raise SystemExit(f"The contracts in {data} are {characters} characters too short.")


def own_text(characters: int, seed: int = 0) -> list[str]:
    dice, blocks = random.Random(seed), []
    while characters > 0:
        blocks.append(" ".join(_sentence(dice) for _ in range(3)))
        characters -= len(blocks[-1])
    return blocks


def _sentence(dice: random.Random) -> str:
    return (
        f"The Supplier shall {dice.choice(_DUTIES)} the {dice.choice(_GOODS)} of lot {dice.randrange(10_000)} within "
        f"{dice.randrange(5, 90)} days of the Buyer's written notice, and shall pay €{dice.randrange(100, 900)} for "
        "each week of delay."
    )


def _blocks(path: Path) -> list[str]:
    return [block.text for block in load(path).blocks]
