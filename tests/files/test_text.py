import pytest
from hypothesis import given
from hypothesis import strategies as st

from forkreduce.files import decode_text, load, split_text
from forkreduce.types.documents import DocumentIndex
from tests.files.making import SENTENCE, outline, text_of


@given(st.lists(st.sampled_from([SENTENCE, "3.75", "1. Fees.", "word " * 500, "付款。", "\n", "\n\n", "\f", "\r\n"])))
def test_splitting_loses_and_reorders_nothing(parts):
    text = " ".join(["Start", *parts])
    blocks = split_text(text).blocks
    assert " ".join(block.text for block in blocks).split() == text.split()
    assert [block.block_id for block in blocks] == [f"b{number + 1}" for number in range(len(blocks))]
    assert max(len(block.text) for block in blocks) < 2400


def test_short_paragraphs_are_joined_and_long_ones_cut_between_sentences():
    assert text_of(split_text("One.\n\nTwo.")) == split_text("One.\n\nTwo.").blocks[0].text == "One.\nTwo."
    blocks = split_text(" ".join([SENTENCE] * 200)).blocks
    assert len(blocks) > 5
    assert all(block.text.startswith("The Supplier") and block.text.endswith("order.") for block in blocks)


def test_form_feeds_end_pages():
    assert [(block.page, block.text) for block in split_text("10\f\f20").blocks] == [(1, "10"), (3, "20")]


def test_numbered_titles_are_headings_even_inside_a_paragraph():
    document = split_text("1. Fees. Buyer pays. 2. Term. One year.\n\n3. The rest follows section 2.")
    assert [heading for heading, _ in outline(document)] == ["1. Fees", "2. Term"]


def test_accents_no_break_spaces_and_colour_codes_are_tidied():
    assert text_of(split_text("cafe\u0301")) == "caf\xe9"
    assert text_of(split_text("\x1b[32mFee:\xa01\xa0500\xa0euro\x1b[0m")) == "Fee: 1\xa0500 euro"


@pytest.mark.parametrize("suffix", [".txt", ".MD", ".html"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["The fee is £500 a month.", "Le preneur règle à échéance le loyer dû."])
def test_encodings(save, suffix, encoding, text):
    assert text_of(load(save(f"a{suffix}", f"{text}\r\n".encode(encoding)))) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_late_first_accent_decides_the_encoding(encoding):
    text = f"{SENTENCE}\n" * 5000 + "The fee is £500."
    assert decode_text(text.encode(encoding))[-20:] == text[-20:]


@pytest.mark.parametrize("sentences", [0, 4, 5000])
@pytest.mark.parametrize("ending", ["The fee is €500.", "A loss of –500.", "The Buyer’s fee.", "Within 1½ days."])
def test_english_saved_on_windows_keeps_its_few_signs(sentences, ending):
    text = f"{SENTENCE}\n" * sentences + ending
    assert decode_text(text.encode("cp1252"))[-40:] == text[-40:]


def test_the_same_file_renders_the_same_anywhere(save, tmp_path):
    (tmp_path / "copy").mkdir()
    first, second = load(save("a.txt", SENTENCE)), load(str(save("copy/a.txt", SENTENCE)))
    assert first == second
    assert list(DocumentIndex([first, second]).blocks) == ["d1:b1", "d2:b1"]


def test_markdown_stays_as_typed(save):
    source = "---\ntitle: x\n---\n# Fees\n\n<Name> pays [***] or [***].\n\n```\n# code\n```\n\nTerm\n----\n\n[a]: b\n"
    assert outline(load(save("a.md", source))) == [
        (None, "---\ntitle: x\n---"),
        ("Fees", "# Fees\n<Name> pays [***] or [***].\n```\n# code\n```"),
        ("Term", "Term\n----\n\n[a]: b"),
    ]


def test_markdown_strikes_in_tags_and_headings_after_a_no_break_space(save):
    assert outline(load(save("a.md", "#\xa0Fee\n\n<del>500</del> 900"))) == [("Fee", "# Fee\n~~500~~ 900")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("The fee is ¥50,000.", "cp1252"),
        ("Liability is capped at ¥50,000 a year.", "cp1252"),
        ("The fee is €50,000.", "iso8859-15"),
        ("Die Gebühr beträgt 500 € für Müller.", "iso8859-15"),
        ("Najemca zapłaci kwotę 500 zł za każdy miesiąc.", "cp1250"),
        ("Арендатор платит 500 рублей в месяц.", "cp1251"),
        ("賃料は月額五万円とする。", "cp932"),
    ],
)
def test_short_files_keep_their_signs(text, encoding):
    assert decode_text(text.encode(encoding)) == text
