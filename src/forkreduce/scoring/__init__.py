"""Measuring a review against a person's marks or labels, and against another run."""

from ..types.errors import needs_extra

with needs_extra("report", "forkreduce.scoring"):
    from .comparing import Comparison, compare
    from .scores import Score, score

__all__ = ["Comparison", "Score", "compare", "score"]
