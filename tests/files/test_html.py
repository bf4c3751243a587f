import base64
import struct

import pytest

from forkreduce.files import load
from tests.files.making import SAMPLES, SENTENCE, outline, refusal, text_of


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
            "@media print {p {text-decoration: line-through}} .c3{vertical-align:super}</style>"
            "<p class=tab><i class=c1>30</i> <i class=c2 style='text-decoration:none'>60</i><i class=c3>1</i>",
            "~~30~~ 60¹",
        ),
        ("(<i style='padding:0 4px'>a</i>), b<i style='margin-left:1em'>c</i>", "(a), b c"),
        ("<pre>a   b\n  c</pre>", "a   b\n  c"),
        ("<input value=5> <input type=checkbox checked> <select><option>a<option selected>b</select>", "5 ☒ b"),
    ],
)
def test_html(save, html, text):
    assert text_of(load(save("a.html", html))) == text


def test_html_headings(save):
    document = load(save("a.htm", "<h1>Lease</h1><h2>Rent</h2><p>900</p><div><h2>Term</h2>Two years</div>"))
    assert outline(document) == [("Rent", "Lease\nRent\n900"), ("Term", "Term\nTwo years")]


@pytest.mark.parametrize(
    "rule",
    [
        ".x{display:none}",
        "#x{display:none} .x{display:inline}",
        ".x{display:none!important} #x{display:inline}",
        "@media screen and (min-width:600px){.x{visibility:hidden}}",
        ".x{font-size:0}",
        ".x{font:0/0 a}",
        ".x{opacity:0.0}",
        ".x{color:#FFF}",
        ".x{color:rgba(0, 0, 0, 0)}",
        "p{background:navy;color:white} .x{color:navy}",
        ".x{position:absolute;left:-9999px}",
        ".x{display:block;height:0;overflow:hidden}",
        ".x{position:absolute;clip:rect(0,0,0,0)}",
    ],
)
def test_what_a_sheet_hides_is_left_out_and_noted(save, rule):
    document = load(save("a.html", f"<style>{rule}</style><p>Fee 900 <span class=x id=x><b>500</b></span>"))
    assert (text_of(document), document.notes) == ("Fee 900", ["It has hidden text, which was left out."])


@pytest.mark.parametrize(
    "rule",
    [
        "@media print{.x{display:none}}",
        "@media (max-width:600px){.x{display:none}}",
        "</style><style media=print>.x{display:none}",
        ".x::before,.x:after,.x:hover{display:none}",
        ".x{visibility:hidden} b{visibility:visible}",
        ".x{font-size:0} b{font-size:12px}",
        "#x{display:inline} .x{display:none}",
        "body{background:#000;color:#fff}",
        "p{background:url(a.png)} .x{color:white}",
        ".x{opacity:0;animation:fade 1s forwards}",
        "body{display:none}",
        ".x{width:0;overflow:hidden} b{position:fixed}",
    ],
)
def test_what_a_screen_shows_stays(save, rule):
    document = load(save("a.html", f"<style>{rule}</style><p>Fee 900 <span class=x id=x><b>500</b></span>"))
    assert (text_of(document), document.notes) == ("Fee 900 500", [])


def test_padding_parts_words_and_split_figures_are_joined():
    assert text_of(load(SAMPLES / "span_padding.htm")).startswith("7.2 30 days")
    assert text_of(load(SAMPLES / "edgar_loss.htm")) == "| 2031\nRevenue | $9,120\nNet income (loss) | $(1,340)"


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ("<tr><td>a<td>$<td>5<td><tr><td>b<td colspan=2>(7<td>)%", "a | $5\nb | (7)%"),
        ("<tr><td>Item<td>Unit<td>Sum<tr><td>Fee<td>$<td>5", "Item | Unit | Sum\nFee | $ | 5"),
        ("<tr><td>a<td style='visibility:hidden'>1<td>2", "a |  | 2"),
        ("<tr><td>Fees<td>Net<table><tr><td>1<td>500</table>each", "Fees | Net\n1 | 500\neach"),
    ],
)
def test_table_columns_stay_lined_up(save, rows, text):
    assert text_of(load(save("a.html", f"<table>{rows}</table>"))) == text


@pytest.mark.parametrize("cell", ["th", "td"])
def test_a_long_table_has_its_header_in_each_block(save, cell):
    rows = "".join(f"<tr><td>Service {number}<td>{number}" for number in range(400))
    blocks = load(save("a.html", f"<table><tr><{cell}>Item<{cell}>Fee{rows}</table>")).blocks
    assert len(blocks) > 2
    assert all(block.text.startswith("Item | Fee\nService") for block in blocks)


def test_outside_pages_and_frames_are_listed_and_logos_are_not(save):
    save("terms.html", "Secret")
    logo = base64.b64encode(b"\x89PNG" + bytes(12) + struct.pack(">II", 120, 40)).decode()
    logos = f"<img src=logo.png><img src=a.gif width=90 height=30><img src='data:image/png;base64,{logo}'>"
    assert load(save("a.html", f"{logos}{SENTENCE}")).unread_parts == []
    document = load(save("a.html", "Exhibit 10<img src=ex_001.jpg><iframe src=terms.html></iframe>"))
    assert text_of(document) == "Exhibit 10"
    assert "ex_001.jpg" in document.unread_parts[0]
    assert "terms.html" in document.unread_parts[1]
    assert "terms.html" in refusal(save("a.html", "<frameset><frame src=terms.html></frameset>")).message


def test_what_the_page_carries_is_handed_over(save):
    document = load(save("a.html", "Terms<iframe srcdoc='<p>Fee 900'></iframe><img src='data:image/png;base64,AAAA'>"))
    assert text_of(document) == "Terms\nFile: frame 1.html\nFee 900"
    assert "picture 1.png" in document.unread_parts[0]


def test_huge_spans_are_read_or_refused(save):
    cell = "<tr><td colspan=1000 rowspan=65534>a"
    assert text_of(load(save("a.html", f"<table>{cell}</table>"))).startswith("a |")
    assert refusal(save("a.html", f"<table>{cell * 5000}</table>")).code == "file_too_large"
