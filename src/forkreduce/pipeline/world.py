"""All that the pipeline needs from outside."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

from ..core.checks import Locating
from ..core.estimate import Estimate
from ..core.policy import Policy
from ..core.prefix import Prefix
from ..core.query import ContextWarning, Query, QueryResult
from ..core.scope import Listener

if TYPE_CHECKING:
    from ..session import Session

OnAnswer = Callable[[QueryResult[Any]], Awaitable[None]]


class World(Protocol):
    session: Session
    """Only passed on to follow-up hooks."""
    prefix: Prefix
    policy: Policy
    model_name: str
    context_warning: ContextWarning | None
    locator: Locating
    """Finds the evidence in outputs for which the plan has no check that does."""

    async def ask(self, query: Query[Any]) -> QueryResult[Any]:
        """Answer one query, or say in the result why not."""

    async def ask_each(self, queries: Sequence[Query[Any]], then: OnAnswer) -> None:
        """Answer them together, and pass each result on as soon as it is there."""

    def estimate(self, queries: Sequence[Query[Any]], reply_tokens: int, *, warm: bool = False) -> Estimate:
        """What asking them would spend. `warm` means that earlier calls of the plan have filled the cache."""

    def progress(self) -> AbstractContextManager[Listener]:
        """A listener that shows how a run is going."""

    def room(self) -> int | None:
        """Tokens that the window leaves beside the prefix, where that is known."""
