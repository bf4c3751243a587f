"""One recipe over many documents."""

from .corpus import Corpus

__all__ = ["Corpus"]
