"""Figures as Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Target(NamedTuple):
    measure: str
    value: float
    least: float = 0
    most: float = float("inf")
    form: str = "{:.2f}x"

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    @property
    def bound(self) -> str:
        return f"at least {self.form.format(self.least)}" if self.least else f"at most {self.form.format(self.most)}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def print_targets(targets: Iterable[Target]) -> None:
    rows = [(t.measure, t.form.format(t.value), t.bound, "met" if t.met else "**missed**") for t in targets]
    print_table(["Measure", "Result", "Target", "Verdict"], rows)
