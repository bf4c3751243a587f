"""What the callers of a session, or of a corpus, have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..stores import Store
from ..types.documents import DocumentIndex
from ..types.errors import require_argument, require_hook
from ..types.estimate import Estimate
from ..types.policy import USUAL_WIDTH, Policy, most_calls
from .backlog import Backlog
from .batches.arrivals import Arrivals
from .delivery import Delivery
from .executor import Executor, LocalExecutor
from .limits import Limits
from .tuning import CacheHabits
from .warmup import Warmup
from .window import Window


@dataclass(frozen=True)
class CallSettings:
    """The options of `build` that say how calls are made, and the state that its callers share."""

    policy: Policy
    executor: Executor
    limits: Sequence[Limits]
    """Every attempt counts against the budgets of these, whatever the executor."""
    always_paced: bool
    """The user gave `limits=`, so their concurrency, rates and pauses hold too. Otherwise those are the executor's."""
    warmup: Warmup = True
    pack: int = 1
    store: Store | None = None
    window: Window | None = None
    """Where documents are split, the window that no request may pass."""
    owner: str = ""
    quoted: DocumentIndex | None = None
    """With short quotes, the whole of the documents, from which they are filled in."""
    backlog: Backlog = field(default_factory=Backlog)
    habits: CacheHabits = field(default_factory=CacheHabits)
    delivery: Delivery = "live"
    arrivals: Arrivals = field(default_factory=Arrivals)

    @classmethod
    def of(cls, policy: Policy | None, limits: Limits | None, executor: Executor | None) -> CallSettings:
        """Combine these three options of `build`, so that every budget among them holds."""
        require_argument(isinstance(policy, Policy | None), "policy must be a Policy.")
        require_argument(isinstance(limits, Limits | None), "limits must be a Limits, as in Limits(Policy(...)).")
        shared = limits
        if isinstance(executor, LocalExecutor):
            require_argument(
                limits in (None, executor.limits), "A LocalExecutor has its own limits. Give one of the two."
            )
            shared = executor.limits
            policy = policy or executor.policy
        shared = shared or Limits(policy)
        policy = policy or shared.policy
        executor = executor or LocalExecutor(policy, limits=shared)
        require_hook(executor, "An executor", "run_query")
        # The session's own come first, so that a call which waits for them holds none of the shared ones.
        own = [Limits(policy)] if policy != shared.policy and (limits or policy.budget) else []
        return cls(policy, executor, [*own, shared], always_paced=limits is not None)

    @property
    def widens(self) -> bool:
        """Whether the number of calls in flight tunes itself."""
        return any(limits.policy.concurrency == "auto" for limits in self.limits)

    @property
    def concurrency(self) -> int:
        """How many calls in flight to plan for."""
        limits = self.limits[-1]
        policy = limits.policy
        if policy.concurrency != "auto":
            return policy.concurrency
        # A rate limit leaves further slots empty, and documents that were started to fill them would go cold.
        if policy.requests_per_minute or policy.tokens_per_minute:
            return min(limits.width, USUAL_WIDTH)
        return limits.width

    def expected_width(self, estimate: Estimate) -> int:
        """How many calls in flight to expect for this work. Only calls that read the cache widen it."""
        return most_calls(self.policy) if estimate.cache_hit_tokens else self.concurrency
