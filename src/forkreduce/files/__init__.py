"""Turn PDF, Word, HTML, Markdown and text files into Documents."""

from .loading import SUFFIXES, load
from .text import decode_text, split_text

__all__ = ["SUFFIXES", "decode_text", "load", "split_text"]
