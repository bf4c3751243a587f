"""From the command's options to the library's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic_ai.settings import ModelSettings, ThinkingEffort

from .. import Budget, ForkReduceError, Options, Policy, Price
from ..checklist import Checklist
from .models import OFFLINE
from .terminal import complain

_WARMUPS: dict[str, bool | Literal["first_token", "auto"]] = {
    "auto": "auto",
    "on": True,
    "first-token": "first_token",
    "off": False,
}

NOT_AN_LLM = "The offline model matches keywords. It is not an LLM: do not rely on its answers."
NO_PRICE = "No price is known for this model. Give --price IN,OUT in dollars per million tokens."
_IN_OPTIONS = {
    "no_price": NO_PRICE,
    # Some servers cut a long prompt short without saying so.
    "no_window": "This model's context window is unknown. Check its name, or give --context-limit so no text is lost.",
    "window_too_small": "The window leaves almost no room for text. Raise --context-limit, or lower --max-tokens.",
}


@dataclass(frozen=True)
class Settings:
    """How calls are made."""

    model: str
    base_url: str | None
    instructions: str
    max_cost: float | None
    price: str | None
    concurrency: int | Literal["auto"]
    tokens_per_minute: int | None
    pack: int | Literal["all"]
    warmup: str
    delivery: Literal["live", "flex", "batch"]
    context_limit: int | None
    max_tokens: int | None
    reasoning: ThinkingEffort | Literal["off"] | None

    def options(self) -> Options:
        """The options as `build` takes them."""
        price = None if self.price is None else _price(self.price)
        policy = Policy(
            self.concurrency,
            budget=self.budget(),
            context_limit=self.context_limit,
            tokens_per_minute=self.tokens_per_minute,
            price=price,
        )
        return Options(
            instructions=self.instructions,
            policy=policy,
            pack=self.pack,
            warmup=_WARMUPS[self.warmup],
            delivery=self.delivery,
            model_settings=self._model_settings(),
        )

    def _model_settings(self) -> ModelSettings:
        settings = ModelSettings()
        if self.max_tokens:
            settings["max_tokens"] = self.max_tokens
        if self.reasoning:
            settings["thinking"] = False if self.reasoning == "off" else self.reasoning
        return settings

    def budget(self) -> Budget | None:
        if self.max_cost is not None and not 0 < self.max_cost < math.inf:
            raise ForkReduceError("--max-cost must be a number of dollars above 0.")
        return None if self.max_cost is None else Budget(max_cost=self.max_cost)

    def warn_if_offline(self) -> None:
        if self.model == OFFLINE:
            complain(NOT_AN_LLM)


@dataclass(frozen=True)
class Job(Settings):
    """What to review, and how."""

    paths: Sequence[Path]
    questions: Path
    second_look: Literal["found", "all", "off"]
    summary: Literal["each", "all", "off"]
    group: Literal["folders"] | None

    def checklist(self) -> Checklist:
        return Checklist.load(self.questions, second_look=self.second_look, summary=self.summary)


@contextmanager
def in_option_terms() -> Iterator[None]:
    """Reword an error whose advice names the library's arguments."""
    try:
        yield
    except ForkReduceError as error:
        raise ForkReduceError(_IN_OPTIONS.get(error.code, error.message), code=error.code) from error


def _price(text: str) -> Price:
    try:
        return Price(*(float(rate.strip().removeprefix("$")) for rate in text.split(",")))
    except (TypeError, ValueError):
        raise ForkReduceError("--price takes two to four numbers, such as 3,15 or 3,15,0.30,3.75.") from None
