import zipfile

import pytest

from forkreduce.files import load
from tests.files.making import SAMPLES, outline, refusal, text_of


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def para(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content if content.startswith('<') else run(content)}</w:p>"


def item(text, depth, list_id=1):
    return para(text, f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>')


@pytest.fixture
def word(tmp_path):
    def word(body, files=None, **parts):
        path = tmp_path / "a.docx"
        namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
        links = "".join(f'<Relationship Type="x/{kind}" Target="{kind}.xml"/>' for kind in parts)
        links += "".join(f'<Relationship Id="{name}" Type="x/file" Target="{name}"/>' for name in files or {})
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("word/_rels/document.xml.rels", f"<Relationships>{links}</Relationships>")
            for name, data in (files or {}).items():
                archive.writestr(f"word/{name}", data)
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
    assert refusal(word(para("<w:drawing/>"), header=para("Draft"))).code == "no_text"
    assert refusal(word("<w:p>")).code == "damaged_file"


@pytest.mark.slow
def test_a_small_word_file_that_unpacks_past_the_limit(word):
    path = word(" " * 100_000_001)
    assert path.stat().st_size < 200_000
    assert "100 MB" in refusal(path).message


def test_millions_of_empty_paragraphs_are_refused(word):
    assert "500,000 paragraphs" in refusal(word("<w:p/>" * 2_000_000)).message


def test_a_nested_table_gets_its_own_rows():
    assert text_of(load(SAMPLES / "nested_table.docx")) == "Term | Two years\nFees |\nYear | Fee\n1 | 500\n2 | 650"


def table_row(*cells, properties=""):
    return f"<w:tr>{properties}{''.join(f'<w:tc>{para(cell)}</w:tc>' for cell in cells)}</w:tr>"


def test_a_long_word_table_has_its_header_in_each_block(word):
    header = table_row("Item", "1", properties="<w:trPr><w:tblHeader/></w:trPr>")
    blocks = load(word(f"<w:tbl>{header}{table_row('Hosting', '400') * 400}</w:tbl>")).blocks
    assert len(blocks) > 2
    assert all(block.text.startswith("Item | 1\nHosting") for block in blocks)


WHITE = '<w:color w:val="FFFFFF"/>'


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (f"<w:del>{run('500')}</w:del>", "tracked changes"),
        (run("500", "<w:vanish/>"), "hidden text"),
        (run("500", WHITE), "hidden text"),
        (run("500", '<w:sz w:val="2"/>'), "hidden text"),
    ],
)
def test_what_word_does_not_show_is_left_out_and_noted(word, content, note):
    document = load(word(para(run("Fee") + content)))
    assert text_of(document) == "Fee"
    assert [note in each for each in document.notes] == [True]


def test_white_text_on_a_colour_is_read_and_comments_are_noted(word):
    shade = '<w:shd w:val="clear" w:fill="000080"/>'
    cell = f"<w:tbl><w:tr><w:tc><w:tcPr>{shade}</w:tcPr>{para(run('b', WHITE))}</w:tc></w:tr></w:tbl>"
    document = load(word(para(run("a", WHITE), shade) + cell, comments=f"<w:comment>{para('c')}</w:comment>"))
    assert (text_of(document), document.notes) == ("a\nb", ["It has comments, which were left out."])


def test_what_word_embeds_is_read_or_listed(word):
    objects = '<w:object><OLEObject ProgID="Excel.Sheet.8" id="ole.bin"/></w:object><chart/><relIds/>'
    picture = drawing(2).replace("<pic/>", '<pic><blip embed="image7.png"/></pic>')
    files = {"ole.bin": "x", "chunk.html": "<p>Fee 900", "image7.png": "damaged"}
    document = load(word(para(run("Terms") + objects + picture) + '<w:altChunk id="chunk.html"/>', files))
    assert text_of(document) == "Terms\nFile: chunk.html\nFee 900"
    for name, part in zip(["Excel.Sheet.8", "chart", "SmartArt", "picture 1.png"], document.unread_parts, strict=True):
        assert name in part
