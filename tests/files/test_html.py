import pytest

from forkreduce.files import load
from tests.files.making import outline, text_of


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
