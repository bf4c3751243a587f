"""Checks and repairs for quotes and claims, on the same hooks that users get."""

from .ask_again import AskAgain
from .check import CitationCheck
from .claim_check import ClaimCheck
from .repair import CitationRepair
from .second_look import SecondLook

__all__ = ["AskAgain", "CitationCheck", "CitationRepair", "ClaimCheck", "SecondLook"]
