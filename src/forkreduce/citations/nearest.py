"""Suggest the real passage that is most like a quote. A suggestion verifies nothing."""

from __future__ import annotations

from collections.abc import Iterator

from rapidfuzz import fuzz, process
from rapidfuzz.distance import LCSseq

from .boundaries import is_boundary
from .reading import Passage, Reading
from .sources import Sources, has_words

_LONGEST_COMPARED = 1500
_SHORTLIST = 8
_CONTEXT = 30


def nearest(quote: str, block_id: str, sources: Sources) -> Passage | None:
    """Among equally good passages, the one in the cited block wins."""
    cited = [(sources.by_block[block_id].whole, block_id)] if block_id in sources.by_block else []
    if not has_words(quote):
        return next((_opening(reading, block_id) for reading, _ in cited), None)
    needle = " ".join(quote.split())[:_LONGEST_COMPARED]
    scopes = [*cited, *((stretch.whole, None) for stretch in sources.stretches if [*stretch.blocks] != [block_id])]
    candidates = (candidate for reading, scope in scopes for candidate in _candidates(needle, reading, scope))
    _, best = max(candidates, key=lambda candidate: candidate[0], default=(0, None))
    return best and _in_context(best)


def _opening(reading: Reading, block_id: str) -> Passage | None:
    start, end = reading.range_of(block_id)
    return _in_context(Passage(reading, start, min(start + 200, end)))


def _candidates(needle: str, reading: Reading, block_id: str | None) -> Iterator[tuple[float, Passage]]:
    """Aligning is slow, so only the windows that share most characters with the needle are aligned."""
    first, stop = reading.range_of(block_id)
    step = max(len(needle), 32)
    text = reading.text[first:stop]
    windows = [text[start : start + 2 * step] for start in range(0, len(text), step)]
    for window, _, index in process.extract(needle, windows, scorer=LCSseq.similarity, limit=_SHORTLIST):
        if aligned := fuzz.partial_ratio_alignment(needle, window):
            start = first + index * step
            passage = Passage(reading, start + aligned.dest_start, start + aligned.dest_end)
            yield fuzz.ratio(needle, passage.text), passage


def _in_context(passage: Passage) -> Passage | None:
    """Drop scraps of neighbouring blocks, then add a few whole words at each end."""
    reading, spans = passage.reading, passage.spans
    if not spans:
        return None
    enough = min(_CONTEXT, max(len(span.text) for span in spans))
    spans = [span for span in spans if len(span.text) >= enough]
    first, (last, stop) = reading.range_of(spans[0].block)[0], reading.range_of(spans[-1].block)
    start = max(first + spans[0].start - _CONTEXT, first)
    end = min(last + spans[-1].end + _CONTEXT, stop)
    start = next((at for at in range(start, max(start - 40, first) - 1, -1) if is_boundary(reading.text, at)), start)
    end = next((at for at in range(end, min(end + 40, stop) + 1) if is_boundary(reading.text, at)), end)
    return Passage(reading, start, end)
