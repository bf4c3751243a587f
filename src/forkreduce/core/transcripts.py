"""Reading and extending lists of Pydantic AI messages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pydantic_ai.messages import BaseToolCallPart, ModelMessage, ModelRequest, ModelResponse, ToolReturnPart


def message_texts(messages: Sequence[ModelMessage]) -> Iterator[str]:
    """What each part says, without timestamps and ids."""
    for message in messages:
        for part in message.parts:
            if isinstance(part, BaseToolCallPart):
                yield f"{part.tool_name} {part.args if isinstance(part.args, str) else part.args_as_json_str()}"
            else:
                content = getattr(part, "content", "")
                yield content if isinstance(content, str) else repr(content)


def closed(response: ModelResponse) -> list[ModelMessage]:
    """The response and a return for each tool call, without which providers refuse to continue."""
    returns = [ToolReturnPart(call.tool_name, "Received.", call.tool_call_id) for call in response.tool_calls]
    return [response, ModelRequest(returns)] if returns else [response]
