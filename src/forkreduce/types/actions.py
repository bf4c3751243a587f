"""What coverage, lead and budget policies can decide."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Accept:
    """Go on as things stand."""


@dataclass(frozen=True)
class RequireReason:
    """Ask the model why it left these inputs out of the merge."""

    items: tuple[str, ...]


@dataclass(frozen=True)
class Retry:
    """Reduce these inputs again, or all of them if none is named."""

    items: tuple[str, ...]
    hint: str


@dataclass(frozen=True)
class Fail:
    """Stop, and record this reason as the failure."""

    reason: str


@dataclass(frozen=True)
class Drop:
    """Leave out the leads at these positions."""

    items: tuple[str, ...] = ()


Action = Accept | RequireReason | Retry | Fail | Drop
"""Any decision of a policy."""
