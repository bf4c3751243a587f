"""The passages that are closest to a question, by BM25. They are a place to look, and prove nothing."""

from __future__ import annotations

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from ..types.documents import Block, Document, DocumentIndex
from ..types.sentences import SENTENCE_END

SHOWN = 5

# The usual constants of BM25: how soon a repeated word stops counting, and how much length counts.
_SATURATION, _LENGTH = 1.2, 0.75
# Chinese and Japanese have no spaces, so there each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]{2,}")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|e|(?<!s)s|ly|al)$")
_COMMON = """about after all also an and answer any are as at be been before block by can cite contract could details
    did do document documents does each find for from give has have highlight how if in into is it its list long many
    may much must no not now of on one only or other parts passage please quote related say says shall should so such
    tell than that the their them then there these they this those to under us was we well were what when where whether
    which who whom whose why will with would yes you your"""
_STOP_WORDS = frozenset(_COMMON.split())


def stems(text: str) -> list[str]:
    """The stem of each word that tells passages apart."""
    return [_stem(word) for word in _WORD.findall(text.lower()) if word not in _STOP_WORDS]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)[:6]


class PassageSearch:
    """An index of blocks by the stems of their words and of their heading's."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._blocks = [block for document in documents for block in document.blocks]
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._sentences: dict[str, dict[str, set[str]]] = {}
        lengths = []
        for place, block in enumerate(self._blocks):
            words = stems(f"{block.meta.get('heading', '')} {block.text}")
            lengths.append(len(words))
            for stem, count in Counter(words).items():
                self._counts[stem][place] = count
        mean = max(1, sum(lengths)) / max(1, len(lengths))
        self._damping = [_SATURATION * (1 - _LENGTH + _LENGTH * length / mean) for length in lengths]

    @staticmethod
    def of(documents: DocumentIndex) -> PassageSearch:
        """Kept on the index itself, so that it is made once and freed with the index."""
        cache: dict[str, PassageSearch] = vars(documents)
        if "_passage_search" not in cache:
            cache["_passage_search"] = PassageSearch(documents.documents)
        return cache["_passage_search"]

    def closest(self, question: str) -> list[Block]:
        """The best blocks first. None of them lacks all the question's words."""
        scores: dict[int, float] = defaultdict(float)
        for stem, repeats in Counter(stems(question)).items():
            weight = repeats * self._rarity(stem)
            for place, count in self._counts.get(stem, {}).items():
                scores[place] += weight * count / (count + self._damping[place])
        return [
            self._blocks[place] for place in heapq.nlargest(SHOWN, scores, key=lambda place: (scores[place], -place))
        ]

    def best_sentence(self, block: Block, question: str) -> str:
        """The sentence of the block that has most of the question's rare words."""
        wanted = set(stems(question))
        if block.block_id not in self._sentences:
            sentences = SENTENCE_END.split(block.text)
            self._sentences[block.block_id] = {sentence: set(stems(sentence)) for sentence in sentences}
        stems_of = self._sentences[block.block_id]
        return max(stems_of, key=lambda sentence: sum(map(self._rarity, sorted(wanted & stems_of[sentence]))))

    def _rarity(self, stem: str) -> float:
        having = len(self._counts.get(stem, ()))
        return math.log(1 + (len(self._blocks) - having + 0.5) / (having + 0.5))
