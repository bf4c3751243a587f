import json
import subprocess
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forkreduce.files import SUFFIXES, decode_text, load, split_text
from forkreduce.types.documents import DocumentIndex
from forkreduce.types.errors import ForkReduceError

SENTENCE = "The Supplier shall deliver the goods within thirty days of each order."


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def text_of(document):
    return "\n".join(block.text for block in document.blocks)


def outline(document):
    return [(block.meta.get("heading"), block.text) for block in document.blocks]


def refusal(path, **options):
    with pytest.raises(ForkReduceError) as caught:
        load(path, **options)
    assert path.name in caught.value.message
    return caught.value


# Text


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


# HTML


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<title>t</title><p>a <b>b</b>c\n &amp; d<p>e<br> f<!-- g --><script>h</script>", "a bc & d\ne\nf"),
        ("10<hr>20<div></div>30", "10\n20\n30"),
        ("a<p hidden>b</p><div style='DISPLAY: none'>c</div><del>d</del>", "a"),
        ("10<sup>2</sup> H<sub>2</sub>O <s>30</s> 60", "10² H₂O ~~30~~ 60"),
        ("<ol start=3><li>a<ol type=i><li>b<li value=4>c</ol><li><p>d</ol><ul><li>e", "3. a\ni. b\niv. c\n4. d\n• e"),
        ("<table><tr><td rowspan=2>a<td colspan=2>b<td>c<tr><td>1<td><td>3</table>", "a | b |  | c\n | 1 |  | 3"),
        ("a<i style='display:none !important'>b</i><i style='visibility: hidden'>)</i>", "a"),
        ("<i style='display:block'>10</i><i>20</i><div style='display:inline'>%</div>", "10\n20%"),
        ("<table><tr style='text-decoration: line-through'><td>a<td>5<tr><td>b<td>9</table>", "~~a~~ | ~~5~~\nb | 9"),
        ("<ol style='text-decoration-line:line-through'><li>a <s>b</s></ol>", "1. ~~a~~ ~~b~~"),
        ("$5<span style='position:relative;top:-3pt'>1</span>", "$5¹"),
        ("<span style='position:relative;top:-.5pt'>$51</span>", "$51"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac> <msup><mn>10</mn><mn>2</mn></msup></math>", "(1)/(2) 10^(2)"),
        ("<font face=Wingdings>þo</font> <i style=\"font-family:'Symbol',serif\">£5 m</i>g", "☑☐ ≤5 μg"),
        ("<ol style='list-style-type:lower-alpha'><li>x<li type=1 style='list-style:none'>4.1 y</ol>", "a. x\n4.1 y"),
        (
            "<style>@import url(a); /* b */ .c1, .c2 {text-decoration: line-through} p:odd{vertical-align:sub}"
            "@media print {p {text-decoration: line-through}} .c3{vertical-align:super} .tab{display:none}</style>"
            "<p class=tab><i class=c1>30</i> <i class=c2 style='text-decoration:none'>60</i><i class=c3>1</i>",
            "~~30~~ 60¹",
        ),
        ("<pre>a   b\n  c</pre>", "a   b\n  c"),
        ("<input value=5> <input type=checkbox checked> <select><option>a<option selected>b</select>", "5 ☒ b"),
    ],
)
def test_html(save, html, text):
    assert text_of(load(save("a.html", html))) == text


def test_html_headings(save):
    document = load(save("a.htm", "<h1>Lease</h1><h2>Rent</h2><p>900</p><div><h2>Term</h2>Two years</div>"))
    assert outline(document) == [("Rent", "Lease\nRent\n900"), ("Term", "Term\nTwo years")]


# Word


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def para(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content if content.startswith('<') else run(content)}</w:p>"


def item(text, depth, list_id=1):
    return para(text, f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>')


@pytest.fixture
def word(tmp_path):
    def word(body, **parts):
        path = tmp_path / "a.docx"
        namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
        links = "".join(f'<Relationship Type="x/{kind}" Target="{kind}.xml"/>' for kind in parts)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("word/_rels/document.xml.rels", f"<Relationships>{links}</Relationships>")
            for kind, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items():
                archive.writestr(f"word/{kind}.xml", f"<w:{kind} {namespace}>{xml}</w:{kind}>")
        return path

    return word


NUMBERING = (
    '<w:abstractNum w:abstractNumId="0">'
    + "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (form, text) in enumerate([("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")])
    )
    + '</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
    '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride></w:num>'
)


def test_word_clause_numbers(word):
    deleted = para("<w:del/>", '<w:numPr><w:numId w:val="1"/></w:numPr><w:rPr><w:del/></w:rPr>')
    items = [item("x", depth) for depth in (0, 1, 2, 2, 1, 2)]
    body = "".join([*items, deleted, item("x", 0), item("x", 1), item("x", 0, 2), item("x", 0, 2), item("x", 0, 0)])
    lines = text_of(load(word(body, numbering=NUMBERING))).split("\n")
    assert lines == ["1. x", "1.1 x", "(a) x", "(b) x", "1.2 x", "(a) x", "2. x", "2.1 x", "7. x", "8. x", "x"]


def test_word_headings_and_numbers_come_through_styles(word):
    styles = (
        '<w:style w:styleId="U1"><w:name w:val="heading 1"/><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>'
        '</w:style><w:style w:styleId="Clause"><w:basedOn w:val="U1"/></w:style>'
    )
    body = para("Rent", '<w:pStyle w:val="U1"/>') + para("900") + para("Term", '<w:pStyle w:val="Clause"/>')
    document = load(word(body, styles=styles, numbering=NUMBERING))
    assert outline(document) == [("1. Rent", "1. Rent\n900"), ("2. Term", "2. Term")]


BOX = f"<w:txbxContent>{para('box')}</w:txbxContent>"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (f"<w:del>{run('30')}</w:del><w:ins>{run('60')}</w:ins><w:moveFrom>{run('x')}</w:moveFrom>", "60"),
        (f'{run("See ")}<w:fldSimple w:instr="REF x">{run("4.2")}</w:fldSimple>', "See 4.2"),
        (f"<w:r><w:instrText>REF x</w:instrText></w:r>{run('4.2')}{run('secret', '<w:vanish/>')}", "4.2"),
        (run("10") + '<w:r><w:br w:type="page"/></w:r>' + run("20"), "10\n20"),
        (run("10") + run("2", '<w:vertAlign w:val="superscript"/>') + run(" old", "<w:strike/>"), "10² ~~old~~"),
        ('<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>' + run("5"), "≤5"),
        (run("\uf0b35 m", '<w:rFonts w:ascii="Symbol"/>') + run("g", '<w:rFonts w:ascii="Arial"/>'), "≥5 μg"),
        (run("o", '<w:rFonts w:ascii="Wingdings"/>') + '<w:r><w:sym w:font="Wingdings 2" w:char="F052"/></w:r>', "☐☑"),
        (f"<w:f><w:num>{run('1')}</w:num><w:den>{run('2')}</w:den></w:f>", "(1)/(2)"),
        (
            f"<w:r><AlternateContent><Choice>{BOX}</Choice><Fallback>{BOX}</Fallback></AlternateContent></w:r>{run('a')}",
            "a\nbox",
        ),
    ],
)
def test_word_text(word, content, text):
    assert text_of(load(word(para(content)))) == text


def test_a_comparison_strikes_text_out_through_a_style(word):
    styles = '<w:style w:styleId="Deletion"><w:rPr><w:strike/></w:rPr></w:style>'
    deletion = '<w:rStyle w:val="Deletion"/>'
    body = para(run("30", deletion) + run(" 60 ") + run("days", f'{deletion}<w:strike w:val="0"/>'))
    assert text_of(load(word(body, styles=styles))) == "~~30~~ 60 days"


def test_a_style_hides_text(word):
    styles = '<w:style w:styleId="Note"><w:rPr><w:vanish/></w:rPr></w:style>'
    assert text_of(load(word(para(run("Fee") + run("ask more", '<w:rStyle w:val="Note"/>')), styles=styles))) == "Fee"


def drawing(inches, kind="inline", attributes=""):
    extent = f'<extent cx="{6 * 914400}" cy="{inches * 914400}"/>'
    return f"<w:r><w:drawing><{kind} {attributes}>{extent}<graphic><pic/></graphic></{kind}></w:drawing></w:r>"


@pytest.mark.parametrize(
    "scan", [drawing(9), '<w:pict><shape style="width:6in;height:640.5pt"><imagedata/></shape></w:pict>']
)
def test_a_scan_pasted_into_word_is_refused_or_listed(word, scan):
    path = word(para("Schedule") + para('<w:r><w:br w:type="page"/></w:r>') + para(scan) + para(scan))
    assert refusal(path).code == "scanned_pages"
    document = load(path, partial=True)
    assert (text_of(document), document.unread_pages) == ("Schedule", [2, 3])


@pytest.mark.parametrize(
    "picture", [drawing(4), drawing(11, "anchor", 'behindDoc="1"'), f"<w:del>{drawing(9)}</w:del>"]
)
def test_a_figure_a_letterhead_or_a_deleted_scan_is_no_fault(word, picture):
    assert load(word(para("Schedule") + para(picture))).unread_pages == []


def test_word_tables_notes_and_margins(word):
    cited = para(run("Fee") + '<w:r><w:footnoteReference w:id="5"/></w:r>')
    row = f"<w:tr><w:tc>{cited}</w:tc><w:sdt><w:sdtContent><w:tc>{para('900')}</w:tc></w:sdtContent></w:sdt></w:tr>"
    deleted = f"<w:tr><w:trPr><w:del/></w:trPr><w:tc>{para('old')}</w:tc></w:tr>"
    path = word(
        f"<w:tbl>{row}{deleted}</w:tbl>{para('End')}",
        footnotes=f'<w:footnote w:id="5">{para("Net.")}</w:footnote>',
        header=para("Draft"),
        footer=para("Private"),
    )
    assert text_of(load(path)) == "Draft\nFee[^1] | 900\n[^1]: Net.\nEnd\nPrivate"


def test_word_files_that_would_be_read_in_part_are_refused(word):
    assert refusal(word(para("a") + "<w:altChunk/>")).code == "unknown_file_type"
    assert refusal(word(para("<w:drawing/>"), header=para("Draft"))).code == "no_text"
    assert refusal(word("<w:p>")).code == "damaged_file"


@pytest.mark.slow
def test_a_small_word_file_that_unpacks_past_the_limit(word):
    path = word(" " * 100_000_001)
    assert path.stat().st_size < 200_000
    assert "100 MB" in refusal(path).message


# PDF


def stream(content, entries=""):
    return f"<< {entries} /Length {len(content)} >>\nstream\n{content}\nendstream"


def pdf(*pages, page_entries="", extra=(), trailer=""):
    """A PDF with these content streams. `extra` objects are numbered from 4."""
    first = 4 + len(extra)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>",
        *extra,
    ]
    for content in pages:
        entries = f"/Parent 2 0 R /MediaBox [0 0 600 800] /Resources 3 0 R /Contents {len(objects) + 2} 0 R"
        objects += [f"<< /Type /Page {entries} {page_entries} >>", stream(content)]
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<< /Root 1 0 R /Size {len(objects) + 1} {trailer} >>\nstartxref\n{len(body)}\n%%EOF"


def lines(*texts, x=50, y=750, size=10, mode=0):
    shown = " ".join(f"({text}) Tj T*" for text in texts)
    return f"BT /F {size} Tf {mode} Tr {size * 1.2} TL {x} {y} Td {shown} ET\n"


def picture(pixels, width, box="600 0 0 800 0 0"):
    return f"q {box} cm BI /W {width} /H {len(pixels) // width} /BPC 8 /CS /G /F /AHx ID {pixels.hex()}> EI Q\n"


WRITING = (b"\x00\xff" * 50 + b"\xff" * 100) * 25
SCAN = picture(WRITING, 100)
FULL_PAGE = lines(*[SENTENCE] * 10)


def test_pdf_pages_hyphens_headings_and_exponents(save):
    first = lines("Duration", y=780, size=16) + lines("It ends on the termi-", "nation date and")
    second = "BT /F 10 Tf 50 700 Td (covers 10) Tj /F 6 Tf 4 Ts (2) Tj ET"
    document = load(save("a.pdf", pdf(first, "", second)))
    assert [(block.page, block.meta["heading"], block.text) for block in document.blocks] == [
        (1, "Duration", "Duration\nIt ends on the termi-\nnation date and"),
        (3, "Duration", "covers 10²"),
    ]


@pytest.mark.parametrize(("base", "mark", "text"), [("10", "-3", "10⁻³"), ("5 m", "2", "5 m²"), ("fee", "1", "fee¹")])
def test_raised_pdf_text_stays_raised(save, base, mark, text):
    page = f"BT /F 10 Tf 50 700 Td (10-3 A4 {base}) Tj /F 6 Tf 4 Ts ({mark}) Tj ET"
    assert text_of(load(save("a.pdf", pdf(page)))) == f"10-3 A4 {text}"


def test_pdf_text_that_runs_upwards_is_not_raised(save):
    assert text_of(load(save("a.pdf", pdf("0 1 -1 0 800 0 cm " + lines("W7 2020", y=700))))) == "W7 2020"


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("50 753 m 81 753 l S", "~~30 000~~ 60 000"),
        ("50 752.5 31 0.6 re f", "~~30 000~~ 60 000"),
        ("50 748.5 m 81 748.5 l S", "30 000 60 000"),
        ("50 759 m 81 759 l S", "30 000 60 000"),
        ("10 753 m 590 753 l S", "30 000 60 000"),
    ],
    ids=["line", "bar", "underline", "border", "grid"],
)
def test_a_pdf_redline_keeps_its_strikes(save, rule, text):
    assert text_of(load(save("a.pdf", pdf(lines("30 000 60 000") + rule)))) == text


def test_a_strike_added_in_a_pdf_viewer_is_kept(save):
    drawing = stream("0 5 m 31 5 l S", "/Subtype /Form /BBox [0 0 31 10]")
    mark = "<< /Subtype /StrikeOut /F 4 /Rect [50 748 81 758] /AP << /N 4 0 R >> >>"
    marked = pdf(lines("30 000 60 000"), extra=[drawing, mark], page_entries="/Annots [5 0 R]")
    assert text_of(load(save("a.pdf", marked))) == "~~30 000~~ 60 000"


def test_pdf_reading_order_does_not_follow_the_order_of_drawing(save):
    footer, note, header = lines("footer", x=300, y=30), lines("note", y=100, size=7), lines("header", y=790)
    columns = lines("l1", "l2", "l3", y=700) + lines("r1", "r2", "r3", x=300, y=700)
    words = text_of(load(save("a.pdf", pdf(footer + note + columns + header)))).split()
    assert words == ["header", "l1", "l2", "l3", "r1", "r2", "r3", "footer", "note"]


@pytest.mark.parametrize(
    "look",
    [
        "/AP << /N 4 0 R >>",
        "",  # some form fillers leave the drawing to the viewer
    ],
)
def test_a_filled_in_field_is_read(save, look):
    drawing = stream(lines("900 euro", x=2, y=5), "/Subtype /Form /BBox [0 0 100 20] /Resources 3 0 R")
    field = f"<< /Subtype /Widget /FT /Tx /T (rent) /V (900 euro) /DA (/F 10 Tf) /F 4 /Rect [90 745 190 765] {look} >>"
    form = pdf(lines("Rent:"), extra=[drawing, field], page_entries="/Annots [5 0 R]")
    form = form.replace("/Type /Catalog", "/Type /Catalog /AcroForm << /Fields [5 0 R] /DR 3 0 R >>")
    assert text_of(load(save("a.pdf", form))).split() == ["Rent:", "900", "euro"]


@pytest.mark.parametrize(
    "page",
    [
        SCAN,
        SCAN + lines("Case 1:20-cv-1 Document 7 Page 2 of 4", y=790),
        FULL_PAGE + picture(WRITING, 100, "500 0 0 400 50 50"),
        " ".join(f"{50 + 9 * step} 700 5 9 re f" for step in range(40)),
    ],
    ids=["bare", "stamped", "pasted under text", "outlines"],
)
def test_scanned_pages_are_named_or_listed(save, page):
    path = save("a.pdf", pdf(lines("first"), page, page, lines("last")))
    assert "pages 2-3 of 4" in refusal(path).message
    document = load(path, partial=True)
    assert document.unread_pages == [2, 3]
    assert (document.blocks[0].text, document.blocks[-1].text, document.blocks[-1].page) == ("first", "last", 4)


@pytest.mark.parametrize(
    "page",
    [
        "",
        picture(b"\xff" * 4, 2),
        "50 400 m 550 400 l S",
        lines("Signed") + picture(WRITING, 100, "100 0 0 40 50 600"),
        FULL_PAGE + picture(bytes(range(256)), 16, "500 0 0 400 50 50"),
        SCAN + lines("recognised", mode=3),
    ],
    ids=["blank", "white picture", "rule", "signature", "photograph", "after OCR"],
)
def test_pages_that_hide_no_text_are_no_fault(save, page):
    assert load(save("a.pdf", pdf(lines("first"), page))).unread_pages == []


def with_deflated(packed):
    return pdf(FULL_PAGE, extra=[stream(packed.decode("latin-1"), "/Filter /FlateDecode")]).encode("latin-1")


def test_corrupt_pdf_content_is_refused(save):
    packed = zlib.compress(FULL_PAGE.encode())
    assert SENTENCE in text_of(load(save("a.pdf", with_deflated(packed))))
    assert SENTENCE in text_of(load(save("a.pdf", with_deflated(packed[:-4]))))  # some writers omit the checksum
    assert refusal(save("a.pdf", with_deflated(packed[:60] + b"x" + packed[61:]))).code == "damaged_file"


@pytest.mark.slow
def test_a_small_pdf_that_unpacks_past_the_limit(save):
    packer = zlib.compressobj()
    first, following = (packer.compress(bytes(10_000_000)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    assert "1,000 MB" in refusal(save("a.pdf", with_deflated(first + following * 100))).message


def test_pdfs_load_from_many_threads(save):
    paths = [save(f"{number}.pdf", pdf(*[FULL_PAGE + lines(f"n{number}", y=50)] * 5)) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(load, paths * 5)) == [load(path) for path in paths] * 5


# Refusals

LOCK = f"<< /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >>"
REFUSED = {
    "scan.pdf": (pdf(SCAN, ""), "scanned_file"),
    "blank.pdf": (pdf(""), "no_text"),
    "locked.pdf": (pdf(FULL_PAGE, extra=[LOCK], trailer="/Encrypt 4 0 R /ID [<00> <00>]"), "encrypted_file"),
    "cut.pdf": (pdf(FULL_PAGE, FULL_PAGE)[:-600], "damaged_file"),
    "junk.pdf": ("%PDF-1.4 junk %%EOF", "damaged_file"),
    "long.pdf": (pdf(*[""] * 10_001), "file_too_large"),
    "locked.docx": (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted_file"),
    "old.docx": (b"\xd0\xcf\x11\xe0", "unknown_file_type"),
    "junk.docx": ("junk", "damaged_file"),
    "pdf.txt": (pdf(FULL_PAGE), "unknown_file_type"),
    "binary.txt": (bytes(range(256)) * 9, "damaged_file"),
    "spaces.txt": (" \n", "no_text"),
    "script.html": ("<script>draw()</script>", "no_text"),
    "deep.html": ("<div>" * 2000 + "a", "file_too_large"),
    "sheet.xlsx": ("a", "unknown_file_type"),
    **{f"empty{suffix}": ("", "no_text") for suffix in SUFFIXES},
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(save, name):
    content, code = REFUSED[name]
    assert refusal(save(name, content), partial=True).code == code


def test_missing_files_and_folders(tmp_path):
    assert refusal(tmp_path / "gone.pdf").code == "missing_file"
    assert refusal(tmp_path).code == "unreadable_file"


@pytest.mark.parametrize(("name", "megabytes"), [("a.pdf", 500), ("a.txt", 50)])
def test_size_limits(save, name, megabytes):
    path = save(name, "")
    with path.open("wb") as file:
        file.truncate(megabytes * 1_000_000 + 1)
    assert f"limit of {megabytes} MB" in refusal(path).message


def test_without_the_extra_the_package_imports_and_load_gives_a_hint(save):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['chardet', 'markdown_it', 'pypdfium2', 'selectolax']));"
        "from forkreduce.files import load, split_text; print(split_text('a').doc_id); load(sys.argv[1])"
    )
    result = subprocess.run([sys.executable, "-c", code, save("a.pdf", pdf(FULL_PAGE))], capture_output=True, text=True)
    assert result.stdout == "doc\n"
    assert 'needs the "files" extra' in result.stderr.splitlines()[-1]


# Real files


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


def test_the_notice_has_pictures_of_text_and_footnotes_after_its_columns(shared_data):
    path = shared_data / "files/federal-register.pdf"
    assert "pages 8-14 of 15" in refusal(path).message
    page = " ".join(block.text for block in load(path, partial=True).blocks if block.page == 2)
    marks = ["Hatta International", "altitude disagree alert,⁵", "and the Ethiopian Civil", "1Preliminary KNKT"]
    assert sorted(marks, key=page.index) == marks


def test_the_other_real_files(shared_data):
    files = shared_data / "files"
    assert refusal(files / "scanned-image-only.pdf").code == "scanned_file"
    assert "consectetuer adip-\niscing elit" in text_of(load(files / "two-column-latex.pdf"))
    assert text_of(load(files / "footnotes.docx")).startswith("Ouch[^1].[^2]\n[^1]: ")
    assert "\n3. Use sun cream\n" in text_of(load(files / "headings-lists-table.docx"))
    assert "Cell 1.0 | Merged Cell 1.1 1.2 |  | Cell 1.3" in text_of(load(files / "merged-tables.docx"))
