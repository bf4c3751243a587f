"""Anthropic Messages."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic_core import from_json

from ..billing import Usage
from ..exchange import DECODING, Block, Json, Reply, Request, compact, halves, parts_of
from ..faults import Status

OPENING = 1

_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_DELTAS: dict[str, tuple[Json, str, str]] = {
    "text": ({"text": ""}, "text_delta", "text"),
    "tool_use": ({"input": {}}, "input_json_delta", "partial_json"),
}
_STOPS = {"length": "max_tokens", "refusal": "refusal", "content_filter": "refusal"}


def parse(body: Json) -> Request:
    tools, choice = body.get("tools", []), body.get("tool_choice") or {}
    blocks = [_block("tools", tool) for tool in tools]
    blocks += [_block("system", part) for part in parts_of(body.get("system"))]
    blocks += [_block(message["role"], part) for message in body["messages"] for part in parts_of(message["content"])]
    blocks[-1] = blocks[-1]._replace(ttl=blocks[-1].ttl or _ttl(body))
    allowed = [tool for tool in tools if choice.get("type") != "none" and choice.get("name") in (None, tool["name"])]
    schemas = {tool["name"]: tool.get("input_schema", {}) for tool in allowed}
    schema = ((body.get("output_config") or {}).get("format") or {}).get("schema")
    return Request("messages", body, blocks, schemas, choice.get("type") in ("any", "tool"), schema, body["max_tokens"])


def error(fault: Status) -> Json:
    kind = _ERRORS.get(fault.status, "api_error" if fault.status >= 500 else "invalid_request_error")
    details = {"details": {"error_code": fault.code}} if fault.code else {}
    return {"type": "error", "error": {"type": kind, "message": fault.body, **details}}


def whole(request: Request, reply: Reply, usage: Usage | None) -> Json:
    content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    for place, call in enumerate(reply.calls):
        id = f"toolu_{request.number}_{place}"
        content.append({"type": "tool_use", "id": id, "name": call.name, "input": _input(call.arguments)})
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": _STOPS.get(reply.finish, "tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        # The SDK cannot read a reply without this field, so "no usage" is all zeros.
        "usage": _usage(usage or Usage()),
    }


def events(request: Request, reply: Reply, usage: Usage | None) -> Iterator[Json]:
    message = whole(request, reply, usage)
    opening: Json = {"content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 0}}
    yield {"type": "message_start", "message": message | opening}
    texts = [*filter(None, [reply.text]), *(call.arguments for call in reply.calls)]
    for index, (block, text) in enumerate(zip(message["content"], texts, strict=True)):
        empty, kind, key = _DELTAS[block["type"]]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for piece in halves(text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
            yield DECODING
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _block(role: str, part: Json) -> Block:
    text = part["text"] if "text" in part else compact({k: v for k, v in part.items() if k != "cache_control"})
    if "tool_use_id" in part:
        return Block("result", text, _ttl(part), part["tool_use_id"])
    return Block(role, text, _ttl(part), part.get("id"))  # type: ignore[arg-type]


def _ttl(marked: Json) -> int | None:
    marker = marked.get("cache_control")
    return None if not marker else 3600 if marker.get("ttl") == "1h" else 300


def _input(arguments: str) -> object:
    """An unstreamed call holds an object, so one that was cut off keeps only its finished fields."""
    try:
        return from_json(arguments, allow_partial=True)
    except ValueError:
        return {}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.uncached_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write_tokens - usage.long_write_tokens,
            "ephemeral_1h_input_tokens": usage.long_write_tokens,
        },
        "output_tokens": usage.output_tokens,
    }
