import json

from forkreduce.files import load
from forkreduce.types.documents import DocumentIndex
from tests.files.making import (
    text_of,
)


def letters(text):
    return "".join(filter(str.isalnum, text))


def test_contracts_keep_every_word_and_have_cheap_headers(shared_data):
    paths = sorted(shared_data.glob("cuad/*.txt"))
    assert paths
    for path in paths:
        document = load(path)
        assert text_of(document).split() == path.read_text(encoding="utf-8").split()
        # Headers are counted double, as they take more tokens a character than prose.
        assert 2 * (len(DocumentIndex([document]).rendered) / len(text_of(document)) - 1) < 0.1


def test_the_contract_pdf_holds_its_labelled_spans(shared_data):
    document = load(shared_data / "files/cuad-02-contract.pdf")
    labels = json.loads((shared_data / "cuad/02-morgan-stanley-trademark.labels.json").read_text(encoding="utf-8"))
    spans = [span for spans in labels.values() for span in spans]
    assert len(spans) == 27
    assert [span for span in spans if letters(span) not in letters(text_of(document))] == []
    assert [block.page for block in document.blocks if block.meta["heading"] == "Section 9.4. Governing Law"] == [5]


def test_the_notice_has_pictures_of_text_and_footnotes_after_its_columns(shared_data, no_ocr):
    document = load(shared_data / "files/federal-register.pdf", partial=True)
    assert document.unread_pages == list(range(7, 15))
    page = " ".join(block.text for block in document.blocks if block.page == 2)
    marks = ["Hatta International", "altitude disagree alert,⁵", "and the Ethiopian Civil", "1Preliminary KNKT"]
    assert sorted(marks, key=page.index) == marks


def test_the_other_real_files(shared_data):
    files = shared_data / "files"
    assert "consectetuer adip-\niscing elit" in text_of(load(files / "two-column-latex.pdf"))
    assert text_of(load(files / "footnotes.docx")).startswith("Ouch[^1].[^2]\n[^1]: ")
    assert "\n3. Use sun cream\n" in text_of(load(files / "headings-lists-table.docx"))
    assert "Cell 1.0 | Merged Cell 1.1 1.2 |  | Cell 1.3" in text_of(load(files / "merged-tables.docx"))
