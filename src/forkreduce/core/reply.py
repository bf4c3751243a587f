"""What one request came back with, before it is validated."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic_ai.messages import ModelResponse

from .failures import Failure


@dataclass
class Reply:
    response: ModelResponse | None = None
    failure: Failure | None = None
    """Set where there is no response."""
    elapsed_ms: float = 0.0
    replayed: bool = False
    """It came from the store, and no request was sent."""
