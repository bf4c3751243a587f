"""Turn files into Documents."""

from .loading import load
from .readers import SUFFIXES
from .text import decode_text, split_text

__all__ = ["SUFFIXES", "decode_text", "load", "split_text"]
