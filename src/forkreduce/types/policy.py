"""Limits on concurrency, retries and spending."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from .actions import Action
from .checks import OnFailure
from .errors import ArgumentError

USUAL_WIDTH = 8
WIDEST = 64
"""The calls in flight that `concurrency="auto"` starts with, and the most that it widens to."""


@dataclass
class Budget:
    """Limits on all that a session spends. Only the one call that crosses a limit can pass it."""

    max_requests: int | None = None
    max_input_tokens: int | None = None
    max_output_tokens: int | None = None
    max_total_tokens: int | None = None
    max_cost: float | None = None
    """Dollars."""

    def __post_init__(self) -> None:
        _require_at_least(0, self, *(field.name for field in fields(self)))

    def usage(
        self, requests: float, input_tokens: float, output_tokens: float, cost: float
    ) -> dict[str, tuple[float, float]]:
        """For each limit that is set, by name: how much of it these totals use, and the limit."""
        totals = (requests, input_tokens, output_tokens, input_tokens + output_tokens, cost)
        limits = zip(vars(self).items(), totals, strict=True)
        return {name: (used, limit) for (name, limit), used in limits if limit is not None}


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. Cache reads and writes cost the same as input unless given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        _require_at_least(0, self, *(field.name for field in fields(self)))


@dataclass
class BudgetReport:
    """What a budget policy is told when a call is about to be refused."""

    kind: str
    message: str
    requests: int
    input_tokens: int
    output_tokens: int
    cost: float = 0.0


@dataclass
class Policy:
    """How a session sends its calls: how many at once, how often to retry, and how much to spend."""

    concurrency: int | Literal["auto"] = USUAL_WIDTH
    """The most calls in flight. Fewer are sent while the provider throttles.

    `"auto"` starts at 8, and widens to as many as 64 while the calls read from the provider's cache.
    """
    retries: int = 2
    """Extra attempts after the first."""
    retry_backoff: float = 0.5
    """Seconds before the first retry of a call that got no reply. The wait doubles each time."""
    max_backoff: float = 8.0
    """The longest of those waits."""
    budget: Budget | None = None
    repair_failure: OnFailure = "needs_review"
    """What becomes of an answer that still fails its check, unless `plan.check` says otherwise."""
    budget_policy: Callable[[BudgetReport], Action | Awaitable[Action]] | None = None
    """Is asked about each call that the budget would refuse, and may let it through."""
    context_limit: int | None = None
    """The model's window, in estimated tokens."""
    context_reserve: int | None = None
    """Tokens of the window that the prefix must leave free for the question and the reply."""
    timeout: float = 600.0
    """Seconds that one request may take."""
    max_wait: float = 300.0
    """Seconds that one query may spend, in all, on waits that the provider asks for."""
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    price: Price | None = None
    """For a model that Pydantic AI has no price for. It overrides a listed price."""

    def __post_init__(self) -> None:
        if self.concurrency != "auto":
            _require_at_least(1, self, "concurrency")
        _require_at_least(1, self, "context_limit", "requests_per_minute", "tokens_per_minute")
        _require_at_least(0, self, "retries", "retry_backoff", "max_backoff", "context_reserve", "max_wait")
        if not self.timeout > 0:
            raise ArgumentError(f"timeout must be above 0, not {self.timeout!r}")
        if not isinstance(self.budget, Budget | None) or not isinstance(self.price, Price | None):
            raise ArgumentError("budget must be a Budget, and price a Price")
        if self.budget_policy is not None and not callable(self.budget_policy):
            raise ArgumentError("budget_policy must be a function from a BudgetReport to an action")
        require_on_failure(self.repair_failure)


def most_calls(policy: Policy) -> int:
    """The most calls that the policy ever has in flight."""
    return WIDEST if policy.concurrency == "auto" else policy.concurrency


def require_on_failure(choice: str) -> None:
    """Refuse a value that is not one of `OnFailure`."""
    if choice not in get_args(OnFailure):
        raise ArgumentError(f"{choice!r} is not one of {', '.join(get_args(OnFailure))}")


def _require_at_least(least: int, record: object, *names: str) -> None:
    for name in names:
        value = getattr(record, name)
        if value is not None and (isinstance(value, str) or not value >= least):
            raise ArgumentError(f"{name} must be a number, {least} or more, not {value!r}")


def lowest_budget(budgets: Iterable[Budget | None]) -> Budget:
    """The budget that has, for each limit, the lowest value that any of these sets."""
    lowest: dict[str, Any] = {}
    for budget in filter(None, budgets):
        for name, limit in vars(budget).items():
            if limit is not None:
                lowest[name] = min(limit, lowest.get(name, limit))
    return Budget(**lowest)
