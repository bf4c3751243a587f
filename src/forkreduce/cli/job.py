"""From the command's options to a corpus and a recipe."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic_ai.models import Model

from .. import Budget, Corpus, ForkReduceError, Plan, Policy, Price, Session
from ..session.setup import Options
from .checklists import read_checklist
from .models import OFFLINE
from .recipe import INSTRUCTIONS, OUTPUTS, Answer, Summary, review
from .terminal import complain

_MAX_TOKENS = 4096
_WARMUPS: dict[str, bool | Literal["first_token"]] = {"on": True, "first-token": "first_token", "off": False}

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
    concurrency: int
    pack: int
    warmup: str
    context_limit: int | None
    max_tokens: int | None

    def options(self, store: str | None) -> Options:
        return Options(
            instructions=f"{INSTRUCTIONS}\n\n{self.instructions}".strip(),
            policy=self._policy(),
            pack=self.pack,
            warmup=_WARMUPS[self.warmup],
            oversize="warn" if self.model == OFFLINE and not self.context_limit else "split",
            store=store,
            # Always set: calls overlap under a budget only with it, and a change would miss the store.
            model_settings={"max_tokens": self.longest_reply()},
        )

    def budget(self) -> Budget | None:
        if self.max_cost is not None and not 0 < self.max_cost < math.inf:
            raise ForkReduceError("--max-cost must be a number of dollars above 0.")
        return None if self.max_cost is None else Budget(max_cost=self.max_cost)

    def warn_if_offline(self) -> None:
        if self.model == OFFLINE:
            complain(NOT_AN_LLM)

    def longest_reply(self) -> int:
        return self.max_tokens or min(_MAX_TOKENS, (self.context_limit or 0) // 4 or _MAX_TOKENS)

    def _policy(self) -> Policy:
        return Policy(
            concurrency=self.concurrency,
            budget=self.budget(),
            context_limit=self.context_limit,
            price=None if self.price is None else _price(self.price),
        )


@dataclass(frozen=True)
class Job(Settings):
    paths: Sequence[Path]
    questions: Path
    partial: bool

    def checklist(self) -> list[dict[str, Any]]:
        return [question.model_dump(mode="json") for question in read_checklist(self.questions.expanduser())]

    def recipe(self) -> Callable[[Session], Plan[Answer, Summary]]:
        return partial(review, questions=self.checklist())

    def corpus(self, model: Model | str, files: Sequence[Path], store: str | None = None) -> Corpus:
        with in_option_terms():
            return Corpus(model, files, outputs=OUTPUTS, partial=self.partial, **self.options(store))


@contextmanager
def in_option_terms() -> Iterator[None]:
    try:
        yield
    except ForkReduceError as error:
        message = error.message.replace("load(path, partial=True)", "--partial")
        raise ForkReduceError(_IN_OPTIONS.get(error.code, message), code=error.code) from error


def _price(text: str) -> Price:
    try:
        return Price(*(float(rate.strip().removeprefix("$")) for rate in text.split(",")))
    except (TypeError, ValueError):
        raise ForkReduceError("--price takes two to four numbers, such as 3,15 or 3,15,0.30,3.75.") from None
