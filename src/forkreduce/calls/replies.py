"""From a model's response to a validated output, or to what was wrong with it."""

from __future__ import annotations

import json
import re

from pydantic import BaseModel, ValidationError
from pydantic_ai.exceptions import ModelRetry
from pydantic_ai.messages import FinishReason, ModelResponse, ToolCallPart
from typing_extensions import TypeVar

from ..types.failures import Failure, describe, invalid, permanent
from ..types.outputs import PlainText
from ..types.schema_outputs import field_names
from ..types.schemas import OutputSchema
from ..types.walk import path_of
from .json_text import distinct, is_json, json_in, with_strings_decoded
from .prefix import Prefix

T = TypeVar("T", bound=BaseModel)

_FENCED = re.compile(r"```(?:json)?\s*(.*)```", re.DOTALL)
# In plain text the tag counts only on a line of its own, since an answer may well mention it.
_END_OF_REASONING = re.compile(r"^</think>[ \t]*$\s*", re.MULTILINE)
_ERRORS_SHOWN = 8
_LONGEST_ERROR = 2000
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
        text = _END_OF_REASONING.split(response.text or "", maxsplit=1)[-1]
        return output(text=text) if text.strip() else invalid("validation", "The reply was empty.")
    schema = prefix.schemas[output]
    if prefix.mode == "tools" and response.tool_calls:
        payload = _tool_arguments(response, schema.name)
        return payload if isinstance(payload, Failure) else _validate(payload, output)
    return _parse_text(response.text or "", output, schema, is_call_due=prefix.mode == "tools")


def _parse_text(text: str, output: type[T], schema: OutputSchema, *, is_call_due: bool) -> T | Failure:
    """The one JSON value that the text holds."""
    if not is_call_due and is_json(text):
        return _validate(text, output)
    payloads = distinct(json_in(text, lists=schema.json_schema.get("type") != "object"))
    if len(payloads) > 1:
        return invalid("validation", f"The reply must hold one JSON value, but had {len(payloads)} different ones.")
    if not payloads and is_call_due:
        return _not_one_call(schema.name, 0)
    if not payloads:
        return _validate(_unfenced(text), output)
    payload = _without_call_around(payloads[0], schema.name)
    parsed = _validate(payload, output)
    if not isinstance(parsed, Failure) and _is_unrelated(payload, output, schema):
        return invalid("validation", f"The JSON in the reply has none of the fields of {schema.name}.")
    return parsed


def _validate(payload: str, output: type[T]) -> T | Failure:
    try:
        return output.model_validate_json(payload)
    except ValidationError as error:
        if decoded := with_strings_decoded(payload, error):
            return _validate(decoded, output)
        faults = [
            f"{path_of(fault['loc'])}: {fault['msg'][:_LONGEST_ERROR]}" for fault in error.errors()[:_ERRORS_SHOWN]
        ]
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
    if "context_window" in given:
        return permanent(
            "context_overflow", "The reply was cut off, as it filled the model's window.", where="provider"
        )
    if ending == "length":
        return permanent("truncated", "The reply was cut off at the token limit. Raise max_tokens, or ask for less.")
    if ending == "error":
        return invalid("validation", "The reply ended in an error.")
    return None


def _tool_arguments(response: ModelResponse, name: str) -> str | Failure:
    """The arguments of the reply's one call. A call that is repeated counts once."""
    calls = response.tool_calls
    payloads = distinct(map(_arguments_of, calls))
    if len(payloads) > 1 or len({call.tool_name for call in calls}) > 1:
        return _not_one_call(name, len(calls))
    if (actual := calls[0].tool_name) != name:
        message = f"The reply called `{actual[:64]}` instead of `{name}`."
        return invalid("wrong_output_type", message, expected=name, actual=actual)
    return payloads[0]


def _arguments_of(call: ToolCallPart) -> str:
    return call.args if isinstance(call.args, str) and call.args else call.args_as_json_str()


def _not_one_call(name: str, count: int) -> Failure:
    return invalid("validation", f"The reply must be one call of the `{name}` tool, but had {count} calls.")


def _unfenced(text: str) -> str:
    """What follows the reasoning, without its fence. This finds an output that is a bare string or number."""
    answer = text.rpartition("</think>")[2]
    fenced = None if "<think>" in answer else _FENCED.search(answer)
    return fenced[1] if fenced else answer


def _without_call_around(payload: str, name: str) -> str:
    """The arguments of a call of this tool that a server passed on as text. Any other payload is given back."""
    value = json.loads(payload) if is_json(payload) else None
    if isinstance(value, dict) and value.get("name") == name:
        for key in ("arguments", "parameters"):
            if value.keys() == {"name", key}:
                return json.dumps(value[key])
    return payload


def _is_unrelated(payload: str, output: type[BaseModel], schema: OutputSchema) -> bool:
    """Any object that the prose happens to quote is valid for a type whose fields all have defaults."""
    value = json.loads(payload) if is_json(payload) else None
    properties = schema.json_schema.get("properties")
    if not (value and properties and isinstance(value, dict)):
        return False
    return value.keys().isdisjoint([*properties, *field_names(output)])
