"""The requests that a real provider answers with a 400."""

from __future__ import annotations

import re
from functools import cache
from importlib import import_module

from .exchange import Request
from .faults import Status

_NO_FORCING = re.compile(r"claude-(?:(?:opus|sonnet)-5-[56]|(?:fable|mythos)-5-[12])|deepseek-reasoner")
_OPENAI_MODEL = re.compile(r"gpt-\d|o\d")
_SDK_PARAMETERS = {
    "messages": ("anthropic.types.beta.message_create_params", "MessageCreateParamsStreaming"),
    "chat": ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
    "responses": ("openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
}
_COMPATIBLE_PARAMETERS = {
    *("model", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens", "n", "stop", "seed"),
    *("temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias", "user"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format"),
}


def refusal(request: Request, window: int | None, strict: bool) -> Status | None:
    if strict and (unknown := _unknown_parameters(request)):
        return Status(400, f"Unknown parameter: '{min(unknown)}'.", code="unknown_parameter")
    if problem := _tool_problem(request) or _marker_problem(request):
        return Status(400, problem)
    if window is not None and (tokens := sum(request.sizes)) > window:
        return _overflow(request, tokens, window)
    return None


def _unknown_parameters(request: Request) -> set[str]:
    """A model that is neither Claude nor OpenAI's stands for a compatible server, which knows only the basics."""
    compatible = request.api == "chat" and not _OPENAI_MODEL.match(request.model)
    unknown = request.body.keys() - (_COMPATIBLE_PARAMETERS if compatible else _sdk_parameters(request.api))
    if request.cache == "automatic":
        unknown |= request.body.keys() & {"prompt_cache_options"}
        unknown |= {"prompt_cache_breakpoint" for block in request.blocks if block.ttl}
    return unknown


@cache
def _sdk_parameters(api: str) -> set[str]:
    module, name = _SDK_PARAMETERS[api]
    return set(getattr(import_module(module), name).__annotations__)


def _tool_problem(request: Request) -> str | None:
    body = request.body
    if request.must_call and _NO_FORCING.match(request.model):
        return "tool_choice: forced tool use is not supported for this model."
    if request.must_call and (body.get("thinking") or {}).get("type") == "enabled":
        return "Thinking may not be enabled when tool_choice forces tool use."
    reasons = request.cache == "breakpoints" and body.get("reasoning_effort") != "none"
    if request.api == "chat" and reasons and body.get("tools"):
        return "Function tools with reasoning are not supported for this model. Use /v1/responses."
    calls, results = ({b.call_id for b in request.blocks if b.role == role} for role in ("assistant", "result"))
    if unpaired := {id for id in calls ^ results if id}:
        return f"Each tool call needs one tool result, and these have none: {sorted(unpaired)}."
    return None


def _marker_problem(request: Request) -> str | None:
    markers = sum(block.ttl is not None for block in request.blocks)
    if request.api == "messages" and markers > 4:
        return f"A maximum of 4 blocks with cache_control may be provided. Found {markers}."
    return None


def _overflow(request: Request, tokens: int, window: int) -> Status:
    if request.api == "messages":
        return Status(400, f"prompt is too long: {tokens} tokens > {window} maximum")
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} tokens."
    )
    return Status(400, message, code="context_length_exceeded")
