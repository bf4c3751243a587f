"""Ask many questions of one long context."""

__version__ = "0.1.0"
