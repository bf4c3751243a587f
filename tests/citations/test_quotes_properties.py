"""Typographic changes to a real passage are always located. Changes of wording never are."""

import unicodedata

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.citations.test_quotes import CHECK, cite, codes, index, mend, spans_of

WORDS = ["the", "Buyer's", "effective", "termination", "non-binding", "café", "not", "final", "fee", "shall", "été"]
NUMBERS = ["1,500", "3.75", "500", "12", "10-20", "-40", "7"]
words = st.lists(st.sampled_from(WORDS + NUMBERS), min_size=2, max_size=10)
spaces = st.sampled_from([" ", "  ", "\n", "\u00a0", " \r\n\t"])


def inside(mark):
    return lambda word: word[:2] + mark + word[2:] if len(word) > 2 and word[:3].isalpha() else word


RESPELLINGS = [
    str,
    str.upper,
    lambda word: word.replace("'", "’"),
    lambda word: word.replace("-", "\u2011" if word[0].isalpha() else "\u2013"),
    lambda word: word.replace("ff", "ﬀ").replace("fi", "ﬁ"),
    lambda word: unicodedata.normalize("NFD", word),
    lambda word: f"“{word}”",
    lambda word: f'"{word}"',
    inside("\u00ad"),
    inside("\u200b"),
]
LINE_ENDS = [inside("-\n"), inside("\u00ad\n"), lambda word: word.replace("n-b", "n-\nb")]


def typeset(data, passage, styles):
    return "".join(data.draw(st.sampled_from(styles))(word) + data.draw(spaces) for word in passage).strip()


def source_of(data, passage):
    """The passage after enough text to cross a chunk of the offset map, perhaps cut over two blocks."""
    lead = "Ǆ ﬃ.\n" * data.draw(st.integers(0, 220)) + "Start; "
    cut = data.draw(st.integers(1, len(passage)))
    first, second = (typeset(data, part, RESPELLINGS + LINE_ENDS) for part in (passage[:cut], passage[cut:]))
    texts = [lead + first, second + " ; end."]
    return index(*texts), f"{first} {second}".split()


@settings(max_examples=300)
@given(words, st.data())
def test_typographic_changes_are_located(passage, data):
    documents, written = source_of(data, passage)
    mended = mend(cite(typeset(data, passage, RESPELLINGS)), documents)
    assert codes(mended, documents) in ([], ["no_evidence"])
    found = " ".join(span.text for span in spans_of(mended, documents))
    assert " ".join(found.split()).strip('“”"') == " ".join(written).strip('“”"')


@st.composite
def reworded(draw, passage):
    at, other = draw(st.integers(0, len(passage) - 1)), draw(st.sampled_from(WORDS + NUMBERS))
    word = passage[at]
    letter, new = draw(st.integers(0, len(word) - 1)), draw(st.sampled_from("x9"))
    replacement = draw(
        st.sampled_from(
            [
                [other],
                [word, other],
                [],
                [word[:letter] + word[letter + 1 :]],
                [word[:letter] + new + word[letter:]],
                [word[:letter] + new + word[letter + 1 :]],
            ]
        )
    )
    changed = " ".join(passage[:at] + replacement + passage[at + 1 :])
    # Leaving out a first or last word gives a shorter real passage.
    assume(f" {changed.strip()} " not in f" {' '.join(passage)} ")
    return changed.split()


@pytest.mark.slow
@settings(max_examples=500)
@given(words, st.data())
def test_a_changed_word_or_digit_never_verifies(passage, data):
    changed = data.draw(reworded(passage))
    # A hyphen at a line's end may be only a break, so that spelling cannot be ruled out.
    assume(changed and "nonbinding" not in changed)
    documents, _ = source_of(data, passage)
    output = cite(typeset(data, changed, RESPELLINGS))
    assert codes(mend(output, documents), documents) == ["quote_not_found"]


@settings(max_examples=300)
@given(st.text(min_size=1, max_size=40), st.text(max_size=10), st.data())
def test_check_locate_and_mend_agree_on_any_text(text, noise, data):
    documents = index("a " + text, "b")
    source = documents.blocks["b1"].text
    start = data.draw(st.integers(0, len(source)))
    output = cite(data.draw(st.sampled_from([source[start:], source[:start], source[start:].upper(), noise])))
    verified = codes(output, documents) in ([], ["no_evidence"])
    assert verified == bool(CHECK.locate(output, documents=documents))
    mended = mend(output, documents)
    if verified or mended != output:
        assert " ".join(span.text for span in spans_of(mended, documents)).split() == mended.quote.split()
