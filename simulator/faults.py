"""What can go wrong with a call."""

from __future__ import annotations

import random
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .exchange import Json, Request


@dataclass(frozen=True)
class Status:
    """An HTTP error, which is not billed."""

    status: int
    body: Json | str = "Simulated fault."
    """The whole body, or a message to wrap in the provider's error shape."""
    headers: Mapping[str, str] = field(default_factory=dict)
    code: str | None = None
    """The provider's error code, such as `insufficient_quota`. By default the usual one for the status."""


@dataclass(frozen=True)
class Hang:
    """No reply until the client gives up. It is not billed."""


@dataclass(frozen=True)
class Drop:
    """The connection closes."""

    midway: bool = False
    """Close after the response has begun, so that the call is billed."""


Fault = Status | Hang | Drop

_WEATHER = (Status(429, headers={"retry-after-ms": "10"}), Status(500), Status(503), Status(529), Hang(), Drop())


@dataclass
class Storm:
    """Fails a share of all calls. The nth try of a tail meets the same fate whatever the order of arrival."""

    seed: int = 0
    rate: float = 0.2
    faults: Sequence[Fault] = _WEATHER
    _tries: Counter[int] = field(default_factory=Counter, init=False, repr=False)

    def __call__(self, request: Request) -> Fault | None:
        call = zlib.crc32(request.tail.encode())
        self._tries[call] += 1
        dice = random.Random(f"{self.seed}:{call}:{self._tries[call]}")
        return dice.choice(self.faults) if dice.random() < self.rate else None
