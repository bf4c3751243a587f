"""The ways to run a review, and what each would cost."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import product

from ..calls.delivery import Delivery
from ..calls.packing import Pack
from ..session import Options
from ..stores import MemoryStore
from ..types.errors import ForkReduceError
from ..types.estimate import Estimate

MEAN_ANSWER_TOKENS = 40
"""The mean of short quotes with their answers, and of the still shorter "not found"."""

_DELIVERIES: tuple[Delivery, ...] = ("live", "flex", "batch")
_PACKS: tuple[Pack, ...] = (1, 6, "all")


def estimate_ways(estimate: Callable[[Options], Estimate], options: Options) -> list[tuple[Options, Estimate]]:
    """The way that the options give, and then every other that the model's provider offers."""
    if options.get("store") is None:
        options = {**options, "store": MemoryStore()}  # So each file is read only once.
    given = Options(delivery=options.get("delivery", "live"), pack=options.get("pack", 1))
    ways = [(given, estimate(options))]
    for delivery, pack in product(_DELIVERIES, _PACKS):
        way = Options(delivery=delivery, pack=pack)
        with suppress(ForkReduceError):  # The provider does not offer it.
            if way != given:
                ways.append((way, estimate(options | way)))
    return ways
