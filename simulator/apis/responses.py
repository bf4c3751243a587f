"""OpenAI Responses."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..billing import Usage
from ..exchange import DECODING, Block, Json, Reply, Request, compact, halves
from .openai import cache_details, callable_tools, message_blocks, served_tier, tool_blocks
from .openai import error as error

OPENING = 1

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def parse(body: Json) -> Request:
    blocks = tool_blocks(body)
    if body.get("instructions"):
        blocks.append(Block("system", body["instructions"]))
    for item in [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]:
        if "role" in item:
            blocks += message_blocks(item, body)
        else:
            role = "result" if item["type"] == "function_call_output" else "assistant"
            blocks.append(Block(role, compact(item), call_id=item.get("call_id")))  # type: ignore[arg-type]
    schema = ((body.get("text") or {}).get("format") or {}).get("schema")
    limit = 0 if (body.get("prompt_cache_options") or {}).get("prewarm") else body.get("max_output_tokens")
    return Request("responses", body, blocks, *callable_tools(body), schema, limit)


def whole(request: Request, reply: Reply, usage: Usage | None) -> Json:
    reason = _INCOMPLETE.get(reply.finish)
    return {
        "id": f"resp_{request.number}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": list(_output(request, reply)),
        "parallel_tool_calls": True,
        "tool_choice": request.body.get("tool_choice", "auto"),
        "tools": [],
        **served_tier(request),
        "usage": usage and _usage(request, usage),
    }


def events(request: Request, reply: Reply, usage: Usage | None) -> Iterator[Json]:
    for number, event in enumerate(_events(whole(request, reply, usage))):
        yield event if event is DECODING else {**event, "sequence_number": number}


def _events(response: Json) -> Iterator[Json]:
    opening: Json = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield {"type": "response.created", "response": response | opening}
    for index, item in enumerate(response["output"]):
        empty: Json = {"content": []} if "content" in item else {"arguments": ""}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        yield from _item_events(item, {"item_id": item["id"], "output_index": index})
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _item_events(item: Json, place: Json) -> Iterator[Json]:
    kind, key, holder = "function_call_arguments", "arguments", item
    if "content" in item:
        holder, place = item["content"][0], {**place, "content_index": 0, "logprobs": []}
        kind, key = holder["type"], "refusal" if "refusal" in holder else "text"
        yield {"type": "response.content_part.added", **place, "part": holder | {key: ""}}
    for piece in halves(holder[key]):
        yield {"type": f"response.{kind}.delta", **place, "delta": piece}
        yield DECODING
    yield {"type": f"response.{kind}.done", **place, key: holder[key]}


def _output(request: Request, reply: Reply) -> Iterator[Json]:
    if reply.text:
        part: Json = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.finish == "refusal":
            part = {"type": "refusal", "refusal": reply.text}
        id = f"msg_{request.number}"
        yield {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [part]}
    for place, call in enumerate(reply.calls):
        id = f"{request.number}_{place}"
        yield {
            "type": "function_call",
            "id": f"fc_{id}",
            "call_id": f"call_{id}",
            "status": "completed",
            **call._asdict(),
        }


def _usage(request: Request, usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": cache_details(request, usage),
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
