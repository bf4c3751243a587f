"""What OpenAI's two APIs share."""

from __future__ import annotations

from collections.abc import Iterator

from ..billing import Usage
from ..cache import openai_ttl
from ..exchange import Block, Json, Request, compact, parts_of
from ..faults import Status

_CODES = {
    401: "invalid_api_key",
    404: "model_not_found",
    429: "rate_limit_exceeded",
    503: "server_is_overloaded",
}
_ROLES = {"developer": "system", "tool": "result"}


def error(fault: Status) -> Json:
    kind = "server_error" if fault.status >= 500 else "invalid_request_error"
    return {
        "error": {"message": fault.body, "type": kind, "param": None, "code": fault.code or _CODES.get(fault.status)}
    }


def served_tier(request: Request) -> Json:
    """The tier, for a request that asked for flex."""
    return {"service_tier": request.tier} if request.body.get("service_tier") == "flex" else {}


def tool_blocks(body: Json) -> list[Block]:
    return [Block("tools", compact(body["tools"]))] if body.get("tools") else []


def message_blocks(message: Json, body: Json) -> Iterator[Block]:
    role = _ROLES.get(message["role"], message["role"])
    for part in parts_of(message.get("content")):
        ttl = openai_ttl(body) if part.get("prompt_cache_breakpoint") else None
        yield Block(role, part["text"] if "text" in part else compact(part), ttl, message.get("tool_call_id"))  # type: ignore[arg-type]


def callable_tools(body: Json) -> tuple[dict[str, Json], bool]:
    """The schemas of the tools that `tool_choice` allows, and whether one must be called."""
    schemas = {tool["name"]: tool.get("parameters", {}) for tool in map(_function, body.get("tools") or ())}
    choice = body.get("tool_choice") or "auto"
    if isinstance(choice, str):
        return {} if choice == "none" else schemas, choice == "required"
    choice = choice.get("allowed_tools", choice)
    names = [_function(tool)["name"] for tool in choice.get("tools", [choice])]
    return {name: schemas[name] for name in names}, choice.get("mode") != "auto"


def cache_details(request: Request, usage: Usage) -> Json:
    written = {"cache_write_tokens": usage.cache_write_tokens} if request.cache == "breakpoints" else {}
    return {"cached_tokens": usage.cache_read_tokens, **written}


def _function(tool: Json) -> Json:
    return dict(tool.get("function", tool))
