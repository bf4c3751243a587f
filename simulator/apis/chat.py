"""OpenAI Chat Completions."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..billing import Usage
from ..exchange import DECODING, Block, Json, Reply, Request, compact, halves
from .openai import cache_details, callable_tools, message_blocks, served_tier, tool_blocks
from .openai import error as error

OPENING = 0


def parse(body: Json) -> Request:
    blocks = tool_blocks(body)
    for message in body["messages"]:
        blocks += message_blocks(message, body)
        blocks += [Block("assistant", compact(call), call_id=call["id"]) for call in message.get("tool_calls") or ()]
    schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
    limit = body.get("max_completion_tokens", body.get("max_tokens"))
    return Request("chat", body, blocks, *callable_tools(body), schema, limit)


def whole(request: Request, reply: Reply, usage: Usage | None) -> Json:
    message: Json = {"role": "assistant", "content": None, _text_field(reply): reply.text or None}
    if reply.calls:
        message["tool_calls"] = [_call(request, place, *call) for place, call in enumerate(reply.calls)]
    choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
    return _envelope(request, "chat.completion", [choice]) | _usage(request, usage)


def events(request: Request, reply: Reply, usage: Usage | None) -> Iterator[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        return _envelope(request, "chat.completion.chunk", [{"index": 0, "delta": delta, "finish_reason": finish}])

    for piece in halves(reply.text) if reply.text else ():
        yield chunk({"role": "assistant", _text_field(reply): piece})
        yield DECODING
    for place, call in enumerate(reply.calls):
        first, rest = halves(call.arguments)
        yield chunk({"role": "assistant", "tool_calls": [{"index": place, **_call(request, place, call.name, first)}]})
        yield DECODING
        yield chunk({"tool_calls": [{"index": place, "function": {"arguments": rest}}]})
    yield chunk({}, _finish(reply))
    if usage and (request.body.get("stream_options") or {}).get("include_usage"):
        yield _envelope(request, "chat.completion.chunk", []) | _usage(request, usage)


def _envelope(request: Request, kind: str, choices: list[Json]) -> Json:
    id = f"chatcmpl-{request.number}"
    envelope = {"id": id, "object": kind, "created": int(time.time()), "model": request.model, "choices": choices}
    return envelope | served_tier(request)


def _call(request: Request, place: int, name: str, arguments: str) -> Json:
    return {
        "id": f"call_{request.number}_{place}",
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }


def _text_field(reply: Reply) -> str:
    return "refusal" if reply.finish == "refusal" else "content"


def _finish(reply: Reply) -> str:
    if reply.finish in ("length", "content_filter"):
        return reply.finish
    return "tool_calls" if reply.calls else "stop"


def _usage(request: Request, usage: Usage | None) -> Json:
    if usage is None:
        return {}
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    details = cache_details(request, usage)
    return {"usage": {**counts, "total_tokens": sum(counts.values()), "prompt_tokens_details": details}}
