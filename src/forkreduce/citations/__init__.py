"""Locate, check and repair quotes, on the same hooks that users get."""

from .check import CitationCheck
from .repair import CitationRepair

__all__ = ["CitationCheck", "CitationRepair"]
