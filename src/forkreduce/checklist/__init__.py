"""A checklist of questions, and the standard review that answers it from each document."""

from ..files.entries import DocumentList
from .checklist import Checklist
from .questions import Question

__all__ = ["Checklist", "DocumentList", "Question"]
