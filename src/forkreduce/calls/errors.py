"""From an exception to a Failure."""

from __future__ import annotations

import re

import httpx2
from pydantic_ai import exceptions as errors

from ..types.failures import STOPS_RUN, Failure, FailureKind, describe, invalid, permanent

REPLY_LOST = "reply_lost"
"""Key in `Failure.detail`: the provider may have done the work and billed it, but no reply came."""
THROTTLED = "throttled"
"""Key in `Failure.detail`: a rate limit turned the request away."""
OVERLOADED = "overloaded"
"""Key in `Failure.detail`: the provider, or a gateway before it, has no room for now."""
TIMED_OUT = "timed_out"

_OVERLOAD_STATUSES = (502, 503, 529)
_RETRY_STATUSES = (408, 409, 425, 429)
_RUN_STOPPING_STATUSES = (401, 402, 404)
_RUN_STOPPING = (errors.ModelAuthenticationError, errors.ModelNotFoundError, errors.ModelQuotaExceededError)

# Pydantic AI knows the hosted providers' wording, but not llama.cpp's or SGLang's.
_OVERFLOW = re.compile(
    r"maximum context length|context[_ ]length[_ ]exceeded|prompt is too long|exceed_context_size"
    r"|exceeds? the (?:available )?context|longer than the model\W+s context length|input token count.{0,40}exceeds"
    r"|input tokens exceed the configured limit|`?max_tokens`? exceed context limit|model_context_window_exceeded",
    re.IGNORECASE,
)
# One request that is larger than a whole minute's allowance comes back as a 429, and no wait can help it.
_OVER_THE_RATE_LIMIT = re.compile(r"request too large", re.IGNORECASE)
_EXPIRED_CREDENTIALS = re.compile(r"ExpiredToken|token (?:included in the request )?(?:is|has) expired", re.IGNORECASE)
_OVERFLOW_FIGURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"context length is (?:only )?(?P<limit>\d+).{0,80}?(?:resulted|requested|has|contains)\D{0,20}(?P<used>\d+)",
        r"(?P<used>\d+) tokens > (?P<limit>\d+)",
        r"\((?P<used>\d+)(?: tokens)?\) (?:exceeds|is longer than)[^(]*\((?P<limit>\d+)",
        r"limit of (?P<limit>\d+) tokens.{0,80}?resulted in (?P<used>\d+)",
        r"Limit (?P<limit>\d+), Requested (?P<used>\d+)",
        r"n_prompt_tokens\W+(?P<used>\d+).*?n_ctx\W+(?P<limit>\d+)",
    )
]
_KEY_LIKE = re.compile(r"\b(?:sk-|AIza|Bearer )[\w*.-]{8,}|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)|(?<=key=)[\w-]{8,}")


def failure_of(error: Exception, secrets: list[str]) -> Failure:
    """Classify what a request raised. The secrets, and anything that looks like a key, stay out of the message."""
    if isinstance(error, ExceptionGroup):  # Every model of a fallback failed. Any that may recover is worth a retry.
        failures = [failure_of(inner, secrets) for inner in error.exceptions]
        return min(failures, key=lambda failure: (not failure.retryable, STOPS_RUN in failure.detail))
    text = str(error)
    for secret in secrets:
        text = text.replace(secret, "[key]")
    text = _KEY_LIKE.sub("[key]", text)
    return _classify(error, text, describe(error, text))


def _classify(error: Exception, text: str, message: str) -> Failure:
    status = error.status_code if isinstance(error, errors.ModelHTTPError) else None
    detail: dict[str, object] = {"status_code": status} if status else {}
    code = f"http_{status}" if status else "transport"
    if _is_overflow(error, status, text):
        return _overflow(text, message, detail)
    if isinstance(error, errors.ContentFilterError):
        return permanent("content_filter", message)
    if isinstance(error, errors.OutputTokenLimitExceeded):
        return permanent("truncated", message)
    if isinstance(error, errors.UserError):
        return permanent("user_error", message)
    if isinstance(error, errors.UnexpectedModelBehavior | errors.UsageLimitExceeded):
        return invalid("validation", message)
    if isinstance(error, _RUN_STOPPING) or status in _RUN_STOPPING_STATUSES or _EXPIRED_CREDENTIALS.search(text):
        code = "expired_credentials" if _EXPIRED_CREDENTIALS.search(text) else code
        return Failure(FailureKind.PERMANENT, message, False, code, detail={**detail, STOPS_RUN: True})
    if not isinstance(error, errors.ModelAPIError | TimeoutError | ConnectionError | httpx2.TransportError):
        return permanent("unexpected", message, exception_type=type(error).__name__)
    if not _may_pass(error, status):
        return Failure(FailureKind.PERMANENT, message, False, code if status else "rejected", detail=detail)
    if hint := getattr(error, "retry_after", None):
        detail["retry_after"] = hint
    if _is_throttle(error, status):
        detail[THROTTLED] = True
    elif status in _OVERLOAD_STATUSES or isinstance(error, errors.ModelUnavailableError):
        detail[OVERLOADED] = True
    elif _may_be_billed(error, status):
        detail[REPLY_LOST] = True
    is_timeout = isinstance(error, TimeoutError | httpx2.TimeoutException | errors.ModelTimeoutError)
    if is_timeout and REPLY_LOST in detail:
        detail[TIMED_OUT] = True
    return Failure(FailureKind.TRANSPORT, message, True, code, detail=detail)


def _is_throttle(error: Exception, status: int | None) -> bool:
    return status == 429 or isinstance(error, errors.ModelRateLimitError)


def _may_be_billed(error: Exception, status: int | None) -> bool:
    if getattr(error, "in_stream", False):
        return True
    return status is None and getattr(error, "phase", None) not in ("pool", "connect")


def _may_pass(error: Exception, status: int | None) -> bool:
    if isinstance(error, errors.ModelRateLimitError | errors.ModelUnavailableError | errors.ModelServerError):
        return True
    if status and status >= 400:
        return status in _RETRY_STATUSES or status >= 500
    return not isinstance(error, errors.ModelRequestRejectedError)


def _is_overflow(error: Exception, status: int | None, text: str) -> bool:
    if not isinstance(error, errors.ModelAPIError):
        return False
    if status == 413 or _OVER_THE_RATE_LIMIT.search(text):
        return True
    if _is_throttle(error, status):
        return False
    return isinstance(error, errors.ModelContextWindowExceededError) or bool(_OVERFLOW.search(text))


def _overflow(text: str, message: str, detail: dict[str, object]) -> Failure:
    digits = re.sub(r"(?<=\d),(?=\d{3})", "", text)
    if figures := next(filter(None, (pattern.search(digits) for pattern in _OVERFLOW_FIGURES)), None):
        detail = {**detail, "reported_tokens": int(figures["used"]), "limit": int(figures["limit"])}
        message = f"reported {figures['used']} tokens exceeds context limit {figures['limit']}. {message}"
    advice = 'Documents larger than the window need build(oversize="split").'
    failure = permanent("context_overflow", f"{message} {advice}", where="provider")
    failure.detail.update(detail)
    return failure
