"""An offline stand-in for a model, to try a plan on your own documents with no key."""

from ._model import KeywordModel

__all__ = ["KeywordModel"]
