"""The three prompt caches. Only hashes are kept."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from itertools import accumulate

from .billing import Usage
from .exchange import Request, compact
from .tokens import count_tokens

_LOOKBACK = 20
_CHUNK = 512
_AUTOMATIC_TTL = 300
_LONG_TTL = 3600
_MINIMUMS = {r"opus-4-[56]|haiku-4-5": 4096, r"opus-4-7": 2048, r"(opus|fable|mythos)-5|sonnet-5-[5-9]": 512}
_OPENAI_SETTINGS = (
    *("prompt_cache_key", "service_tier", "parallel_tool_calls"),
    *("response_format", "text", "verbosity", "reasoning", "reasoning_effort"),
)


@dataclass
class Lookup:
    usage: Usage
    entries: dict[int, int]
    """What to store once the response begins: each key, with its time to live."""


class PromptCache:
    def __init__(self) -> None:
        self._entries: dict[int, tuple[float, int]] = {}
        self._skew = 0.0

    def advance(self, seconds: float) -> None:
        self._skew += seconds

    def look_up(self, request: Request) -> Lookup:
        return self._automatic(request) if request.cache == "automatic" else self._marked(request)

    def store(self, entries: dict[int, int]) -> None:
        now = self.now()
        self._entries.update({key: (now + ttl, ttl) for key, ttl in entries.items()})

    def now(self) -> float:
        return time.monotonic() + self._skew

    def _longest(self, keys: list[int], places: list[int]) -> int | None:
        now = self.now()
        return next((at for at in reversed(places) if self._entries.get(keys[at], (0.0, 0))[0] > now), None)

    def _automatic(self, request: Request) -> Lookup:
        usage = Usage(sum(request.sizes))
        if usage.input_tokens < _minimum(request):
            return Lookup(usage, {})
        text = "".join(piece for block in request.blocks for piece in (block.role[0], block.text))
        keys, key = [], hash(_settings(request, "user"))
        for start in range(0, len(text) - _CHUNK + 1, _CHUNK):
            keys.append(key := hash((key, text[start : start + _CHUNK])))
        hit = self._longest(keys, list(range(len(keys))))
        shared = "" if hit is None else text[: (hit + 1) * _CHUNK]
        tokens = min(count_tokens(shared, request.bytes_per_token), usage.input_tokens) // 128 * 128
        usage.cache_read_tokens = tokens if tokens >= _minimum(request) else 0
        return Lookup(usage, dict.fromkeys(keys, _AUTOMATIC_TTL))

    def _marked(self, request: Request) -> Lookup:
        keys, ends = _block_keys(request), list(accumulate(request.sizes))
        markers = {at: ttl for at, ttl in _markers(request).items() if ends[at] >= _minimum(request)}
        depth = _LOOKBACK if request.cache == "markers" else len(keys)
        hit = self._longest(keys, sorted({at for end in markers for at in range(max(0, end - depth), end + 1)}))
        read = 0 if hit is None else ends[hit]
        written = max([read, *(ends[at] for at in markers)]) - read
        long = max([read, *(ends[at] for at, ttl in markers.items() if ttl >= _LONG_TTL)]) - read
        if hit is not None:
            self.store({keys[hit]: self._entries[keys[hit]][1]})
        fresh = {keys[at]: ttl for at, ttl in markers.items() if at != hit}
        return Lookup(Usage(ends[-1], read, written, long), fresh)


def openai_ttl(body: dict[str, object]) -> int:
    options = body.get("prompt_cache_options")
    return 12 * 3600 if isinstance(options, dict) and options.get("ttl") == "12h" else 1800


def _markers(request: Request) -> dict[int, int]:
    markers = {at: block.ttl for at, block in enumerate(request.blocks) if block.ttl}
    if request.cache == "breakpoints" and (request.body.get("prompt_cache_options") or {}).get("mode") != "explicit":
        markers[len(request.blocks) - 1] = openai_ttl(request.body)
    return dict(list(markers.items())[-4:])


def _block_keys(request: Request) -> list[int]:
    settings = {role: _settings(request, role) for role in {block.role for block in request.blocks}}
    keys, key = [], 0
    for block in request.blocks:
        keys.append(key := hash((key, settings[block.role], block.role, block.text)))
    return keys


def _settings(request: Request, role: str) -> str:
    """The parameters whose change makes a block with this role miss."""
    names: tuple[str, ...] = _OPENAI_SETTINGS
    if request.api == "messages":
        names = () if role in ("tools", "system") else ("tool_choice", "thinking", "output_config")
    return compact([request.model, request.schema, *map(request.body.get, names)])


def _minimum(request: Request) -> int:
    return next((tokens for models, tokens in _MINIMUMS.items() if re.search(models, request.model)), 1024)
