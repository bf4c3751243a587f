"""From a model's response to a validated output, or to what was wrong with it."""

from __future__ import annotations

import re

from pydantic import BaseModel, ValidationError
from pydantic_ai.exceptions import ModelRetry
from pydantic_ai.messages import FinishReason, ModelResponse
from typing_extensions import TypeVar

from ..types.failures import Failure, describe, invalid, permanent
from ..types.outputs import PlainText
from ..types.walk import path_of
from .prefix import Prefix

T = TypeVar("T", bound=BaseModel)

_FENCED = re.compile(r"```(?:json)?\s*(.*)```", re.DOTALL)
_ERRORS_SHOWN = 8
# Servers have words of their own for a reply that they broke off, which Pydantic AI passes on unmapped.
_ENDINGS: dict[FinishReason, re.Pattern[str]] = {
    "length": re.compile(r"length|max_\w*tokens|window"),
    "content_filter": re.compile(r"filter|guardrail|safety|sensitive|recitation"),
    "error": re.compile(r"error|abort|cancel|timeout|insufficient|repetition|other"),
}


def parse(response: ModelResponse, output: type[T], prefix: Prefix) -> T | Failure:
    """The response as a value of the output type, or the failure that says why it is none."""
    if failure := _unfinished(response):
        return failure
    if output is PlainText:
        text = response.text or ""
        return output(text=text) if text.strip() else invalid("validation", "The reply was empty.")
    name = prefix.schemas[output].name
    payload = _tool_arguments(response, name) if prefix.mode == "tools" else _json_text(response.text or "")
    return payload if isinstance(payload, Failure) else _validate(payload, output)


def _validate(payload: str, output: type[T]) -> T | Failure:
    try:
        return output.model_validate_json(payload)
    except ValidationError as error:
        faults = [f"{path_of(fault['loc'])}: {fault['msg']}" for fault in error.errors()[:_ERRORS_SHOWN]]
        return invalid("validation", f"The reply is not a valid {output.__name__}. {'; '.join(faults)}")
    except ModelRetry as error:
        return invalid("validation", error.message)
    except Exception as error:  # A caller's validator broke. The reply is paid for, so this must not raise.
        return permanent("unexpected", describe(error), exception_type=type(error).__name__)


def _unfinished(response: ModelResponse) -> Failure | None:
    """A reply that was cut off can be valid JSON and still leave things out."""
    details = response.provider_details or {}
    if details.get("refusal") or details.get("finish_reason") == "refusal":
        return permanent("refusal", f"The model refused to answer. {str(details.get('refusal') or '')[:500]}".strip())
    given = str(details.get("finish_reason")).lower()
    ending = response.finish_reason or next((name for name, words in _ENDINGS.items() if words.search(given)), None)
    if ending == "content_filter":
        return permanent("content_filter", "The provider's content filter stopped the reply.")
    if ending == "length":
        return permanent("truncated", "The reply was cut off at the token limit. Raise max_tokens, or ask for less.")
    if ending == "error":
        return invalid("validation", "The reply ended in an error.")
    return None


def _tool_arguments(response: ModelResponse, name: str) -> str | Failure:
    calls = response.tool_calls
    if len(calls) != 1:
        return invalid("validation", f"The reply must be one call of the `{name}` tool, but had {len(calls)} calls.")
    if (actual := calls[0].tool_name) != name:
        message = f"The reply called `{actual[:64]}` instead of `{name}`."
        return invalid("wrong_output_type", message, expected=name, actual=actual)
    arguments = calls[0].args
    return arguments if isinstance(arguments, str) and arguments else calls[0].args_as_json_str()


def _json_text(text: str) -> str:
    fenced = None if text.lstrip().startswith(("{", "[")) else _FENCED.search(text)
    return fenced[1] if fenced else text
