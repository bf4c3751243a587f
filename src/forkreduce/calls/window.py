"""The model's context window: warnings about what may not fit, and a hard limit where documents are split."""

from __future__ import annotations

import logging
import warnings
from dataclasses import dataclass, replace
from typing import Literal

from pydantic_ai.messages import ModelResponse

from ..types.errors import ContextEstimateWarning, ForkReduceError, PrefixMismatchWarning
from ..types.failures import STOPS_RUN, Failure, permanent
from ..types.policy import Policy
from ..types.query import BatchQuery, ContextWarning, Query
from ..types.text import estimate_tokens, weight
from ..types.usage import ESTIMATED
from .prefix import Prefix
from .tokens import least_tokens

logger = logging.getLogger("forkreduce.context")

_SMALLEST_WINDOW = 512


def reserve_of(policy: Policy, limit: int) -> int:
    """Tokens of the window to keep free for the tail and the reply."""
    return min(limit, max(4096, limit // 4)) if policy.context_reserve is None else policy.context_reserve


def warn_of_prefix(prefix: Prefix, policy: Policy) -> ContextWarning | None:
    """Warn if the prefix leaves less of `context_limit` free than the reserve."""
    limit, tokens = policy.context_limit, prefix.ratio.steady_tokens_in(prefix.characters)
    if limit is None or tokens <= limit - reserve_of(policy, limit):
        return None
    return _warn("prefix", tokens, limit, reserve_of(policy, limit))


def warn_of_query(prefix: Prefix, policy: Policy, query: Query) -> ContextWarning | None:
    """Warn of a history that misses the cache, and of a request that is larger than `context_limit`."""
    is_shared, limit = prefix.is_shared_by(query), policy.context_limit
    if not is_shared:
        message = f"The history of {query.id} does not start with this session's documents, so it misses the cache."
        warnings.warn(message, PrefixMismatchWarning, stacklevel=2)
    if limit is None:
        return None
    shared = prefix.characters - (0 if is_shared else len(prefix.documents.rendered))
    tokens = prefix.ratio.steady_tokens_in(shared + sum(map(len, prefix.branch_texts(query))))
    return _warn("request", tokens, limit, reserve_of(policy, limit)) if tokens > limit else None


def _warn(where: Literal["prefix", "request"], tokens: int, limit: int, reserve: int) -> ContextWarning:
    message = (
        f"The {where} is about {tokens} tokens, for a context limit of {limit} with a reserve of {reserve}. "
        'It is sent as it is; build(oversize="split") divides documents that do not fit.'
    )
    logger.warning(message)
    warnings.warn(message, ContextEstimateWarning, stacklevel=3)
    return ContextWarning(where, tokens, limit, reserve, message)


def is_prefix_too_long(prefix: Prefix, query: Query, overflow: Failure) -> bool:
    """Whether the provider's overflow is the prefix's fault, and not just that of this query's own text."""
    if not prefix.is_shared_by(query):
        return False
    own_bytes = prefix.branch_bytes(query)
    if overflow.detail.get("reported_tokens", 0) - own_bytes > overflow.detail.get("limit", float("inf")):
        return True
    return estimate_tokens(own_bytes) <= max(200, estimate_tokens(prefix.bytes) // 20)


def silent_cut(prefix: Prefix, query: Query, response: ModelResponse) -> Failure | None:
    """The failure of a reply whose server counted fewer tokens than the prompt has words, and so dropped some of it."""
    reported = response.usage.input_tokens
    # A stand-in model has no address, and its counts mean nothing.
    if not (response.provider_url and reported and prefix.is_shared_by(query)) or ESTIMATED in response.usage.details:
        return None
    least = prefix.tokens_at_least + sum(map(least_tokens, prefix.branch_texts(query)))
    if reported >= least or least < _SMALLEST_WINDOW:
        return None
    message = (
        f"The server read only {reported:,} tokens of a prompt that has at least {least:,}, so the reply cannot be "
        "trusted. Give the server a larger window, as with OLLAMA_CONTEXT_LENGTH, or set context_limit to its real one."
    )
    failure = permanent("context_overflow", message, where="usage", limit=reported)
    # A pack or a merge is halved instead.
    failure.detail[STOPS_RUN] = not isinstance(query, BatchQuery)
    return failure


@dataclass(frozen=True)
class Window:
    """The room in a request, in tokens, for a session that splits its documents."""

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
        naming = max(bare.ratio.steady_tokens_in(weight(bare.tail(Query("", output)))) for output in bare.outputs)
        return Window(size, max(reserve, reply + naming + size // 16), reply)

    def room(self, prefix: Prefix) -> int:
        """Tokens that the prefix could still grow by. Below 0, it does not fit."""
        # A tool that the store's keys leave out must not move the cuts between parts, so the reserve lends it room.
        lent = min(prefix.tokens_at_most - prefix.keyed_tokens_at_most, (self.reserve - self.reply) // 2)
        return self.size - self.reserve - prefix.tokens_at_most + lent

    def overflow(self, prefix: Prefix, query: Query) -> Failure | None:
        """The failure of a request that would not fit. It is not sent, and a pack or a merge is then halved."""
        tokens = prefix.tokens_at_most + prefix.ratio.steady_tokens_in(sum(map(weight, prefix.branch_texts(query))))
        if tokens + self.reply <= self.size:
            return None
        message = (
            f"The request is about {tokens} tokens, and with {self.reply} for the reply it passes the window of "
            f"{self.size}. Shorten the query, or leave it more room with Policy(context_reserve=...)."
        )
        return permanent("context_overflow", message, where="estimate")


def with_window_advice(failure: Failure) -> Failure:
    """The provider's overflow advises splitting. Where that is on already, the advice must be another."""
    if failure.code != "context_overflow" or failure.detail.get("where") == "usage":
        return failure
    advice = "That is on, so the model holds less than was estimated: lower Policy(context_limit=...)."
    return replace(failure, message=f"{failure.message} {advice}")
