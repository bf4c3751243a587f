"""What fits a model's window, and calls that never pass it."""

from __future__ import annotations

import string
from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import ForkReduceError
from ..core.failures import permanent
from ..core.policy import Policy
from ..core.prefix import Prefix
from ..core.query import Query, QueryResult
from ..core.text import count_bytes, estimate_tokens
from .advice import reserve_of
from .calls import Calls

_LIGHT = bytes(byte for byte in range(128) if chr(byte) not in string.digits)
_FRAMING_TOKENS = 100
"""Role markers, and the provider's own words around a prompt."""


def weight(text: str) -> int:
    """Bytes, with those of digits and of other scripts counted twice, as they make about twice the tokens."""
    data = text.encode(errors="replace")
    return len(data) + len(data.translate(None, _LIGHT))


def prefix_tokens(prefix: Prefix) -> int:
    texts = (prefix.instructions, prefix.documents.rendered)
    return estimate_tokens(prefix.bytes + sum(weight(text) - count_bytes(text) for text in texts)) + _FRAMING_TOKENS


@dataclass(frozen=True)
class Window:
    size: int
    reserve: int
    """Tokens that a prefix leaves free, for the tail and the reply."""
    reply: int
    """The part of the reserve that no tail may take."""

    @staticmethod
    def of(size: int | None, policy: Policy, max_tokens: int | None, bare: Prefix) -> Window:
        if size is None:
            message = "Splitting needs the window, and none is known for this model. Give Policy(context_limit=...)."
            raise ForkReduceError(message, code="no_window")
        reserve = min(reserve_of(policy, size), size // 2) if policy.context_reserve is None else policy.context_reserve
        reply = max_tokens or reserve // 2
        naming = max(estimate_tokens(weight(bare.tail(Query("", output)))) for output in bare.outputs)
        return Window(size, max(reserve, reply + naming + size // 16), reply)

    def room(self, prefix: Prefix) -> int:
        """Tokens that the prefix could still grow by. Below 0, it does not fit."""
        return self.size - self.reserve - prefix_tokens(prefix)


class BoundedCalls(Calls):
    """Refuses, unsent and unpaid, a request that would pass the window. A pack or a merge is then halved."""

    def within(self, window: Window) -> BoundedCalls:
        self._window = window
        self._prefix_tokens = prefix_tokens(self.prefix)
        return self

    async def attempt(self, query: Query[Any]) -> QueryResult[Any]:
        window = self._window
        tokens = self._prefix_tokens + estimate_tokens(sum(map(weight, self.prefix.branch_texts(query))))
        if tokens + window.reply > window.size:
            message = (
                f"The request is about {tokens} tokens, and with {window.reply} for the reply it passes the window of "
                f"{window.size}. Shorten the query, or leave it more room with Policy(context_reserve=...)."
            )
            return self.unsent(query, permanent("context_overflow", message, where="estimate"))
        result = await super().attempt(query)
        if (failure := result.failure) and failure.code == "context_overflow":
            advice = "That is on, so the model holds less than was estimated: lower Policy(context_limit=...)."
            result.failure = replace(failure, message=f"{failure.message} {advice}")
        return result
