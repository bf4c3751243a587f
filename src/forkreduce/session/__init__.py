"""`build` and `Session`, which wire the other packages together."""

from .build import build
from .session import Session

__all__ = ["Session", "build"]
