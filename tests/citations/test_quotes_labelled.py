"""The passages that CUAD's annotators marked are located in the loaded contracts, with no model call."""

import json
import re

import pypdfium2
import pytest

from forkreduce import load
from forkreduce.types.documents import DocumentIndex
from tests.citations.test_quotes import cite, codes, mend, spans_of

CONTRACTS = ["01", "02", "04", "06", "08", "10", "12"]
# The contract reads "SFJ may", so this label starts inside a word.
STARTS_INSIDE_A_WORD = "FJ may, in its sole discretion, terminate"


def labels_of(shared_data, contract):
    [path] = shared_data.glob(f"cuad/{contract}-*.labels.json")
    return [label for labels in json.loads(path.read_text(encoding="utf-8")).values() for label in labels]


def letters(text):
    return re.sub(r"[\W_]", "", text).lower()


def located(label, documents):
    """Cite each block that has the label's opening, as a model would, until one verifies."""
    texts = {block_id: letters(block.text) for block_id, block in documents.blocks.items()}
    likely = [block_id for block_id, text in texts.items() if letters(label)[:40] in text]
    for block_id in likely or ["unknown"]:
        if not codes(mended := mend(cite(label, block_id), documents), documents):
            return spans_of(mended, documents)
    return []


@pytest.mark.parametrize("contract", CONTRACTS)
@pytest.mark.slow
def test_every_label_is_located_in_its_text(shared_data, contract):
    [path] = shared_data.glob(f"cuad/{contract}-*.txt")
    documents = DocumentIndex([load(path)])
    for label in labels_of(shared_data, contract):
        found = " ".join(span.text for span in located(label, documents))
        assert letters(found) == ("" if label.startswith(STARTS_INSIDE_A_WORD) else letters(label)), label


@pytest.mark.slow
def test_every_label_is_located_on_its_page_of_the_pdf(shared_data):
    path = shared_data / "files/cuad-02-contract.pdf"
    documents, labels = DocumentIndex([load(path)]), labels_of(shared_data, "02")
    pages = [letters(page.get_textpage().get_text_range()) for page in pypdfium2.PdfDocument(path)]
    assert len(labels) == 27
    for label in labels:
        spans = located(label, documents)
        assert letters(" ".join(span.text for span in spans)) == letters(label)
        assert all(letters(span.text) in pages[span.page - 1] for span in spans)


def test_a_sentence_is_located_over_the_footer_of_the_pdf(shared_data):
    documents = DocumentIndex([load(shared_data / "files/cuad-02-contract.pdf")])
    spans = located("as the same may be amended, modified or otherwise restated", documents)
    assert [span.page for span in spans] == [2, 3]
