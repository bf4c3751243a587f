"""Which of a page's own CSS rules hold for each element on a desktop screen, and what their values mean."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

Style = Mapping[str, str]

_SCREEN_PIXELS = 1280
_DECLARATION = re.compile(r"(?<![\w-])([\w-]+)\s*:\s*([^;!]*[^;!\s])(\s*!\s*important)?")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_TOKEN = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|[^{};])++|[{};]""")
_SELECTOR = re.compile(r"(?:\([^()]*\)|\[[^][]*\]|[^,])++")
_PSEUDO_ELEMENT = re.compile(r"::|:(?:before|after|first-l)")
_READ_FROM_SHEETS = re.compile(
    r"text-decoration.*line-through|vertical-align:su|font-family:.?(?:symbol|wingdings)|list-style"
    r"|display|visibility|opacity|color|background|font-size|font:|text-indent|text-shadow|animation|transform|clip"
    r"|position|left|right|top|float|overflow|(?:max-|min-)?(?:width|height)|padding|margin"
)
_LENGTH = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+))([a-z%]*)")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "em": 16, "rem": 16, "ch": 8}
_PIXELS |= {"ex": 8, "vw": _SCREEN_PIXELS / 100, "vh": 8}
# For each edge, its place in a shorthand of one, two, three or four values.
_EDGES = {"top": (0, 0, 0, 0), "right": (0, 1, 1, 1), "bottom": (0, 0, 2, 2), "left": (0, 1, 1, 3)}
_COLOURS = {"white": "ffffff", "window": "ffffff", "snow": "fffafa", "black": "000000", "windowtext": "000000"}


def inline_sheets(page: LexborHTMLParser) -> None:
    """Copy the rules of `<style>` elements into `style` attributes, with the one that wins last."""
    sheets = [style.text() for style in page.css("style") if _is_for_screen(style.attrs.get("media") or "all")]
    rules = [rule for sheet in sheets for rule in _rules(sheet)]
    nodes: dict[int, LexborNode] = {}
    declarations: dict[int, list[str]] = defaultdict(list)
    for selector, body in sorted(rules, key=lambda rule: _specificity(rule[0])):
        with suppress(SelectolaxError):  # a browser also passes over a selector that it does not know
            for node in page.css(selector):
                nodes[node.mem_id] = node
                declarations[node.mem_id].append(body)
    for key, node in nodes.items():
        node.attrs["style"] = ";".join([*declarations[key], node.attrs.get("style") or ""])


def _rules(sheet: str) -> Iterator[tuple[str, str]]:
    """Each selector, with those of its declarations that bear on the text."""
    blocks: list[tuple[str, list[str]]] = []
    text = ""
    for token in _TOKEN.findall(_COMMENT.sub("", sheet)):
        if token not in ("{", "}", ";"):
            text = token.strip()
            continue
        if token == "{":
            blocks.append((text, []))
        elif blocks and _READ_FROM_SHEETS.match(re.sub(r"\s", "", text.lower())):
            blocks[-1][1].append(text)
        if token == "}" and blocks:
            selectors, body = blocks.pop()
            if body and not selectors.startswith("@") and all(_holds(outer) for outer, _ in blocks):
                wanted = (each for each in _SELECTOR.findall(selectors) if not _PSEUDO_ELEMENT.search(each))
                yield from ((each.strip(), ";".join(body)) for each in wanted if each.strip())
        text = ""


def _holds(at_rule: str) -> bool:
    rule = at_rule.lower()
    if rule.startswith("@media"):
        return _is_for_screen(rule.removeprefix("@media"))
    return rule.startswith(("@layer", "@supports")) and not rule.startswith("@supports not")


def _is_for_screen(queries: str) -> bool:
    for query in queries.lower().split(","):
        terms = query.strip().removeprefix("only ").removeprefix("not ").split(" and ")
        if all(_is_met(term.strip()) for term in terms) != query.strip().startswith("not "):
            return True
    return False


def _is_met(term: str) -> bool:
    bound = re.fullmatch(r"\((min-width:|width>=?|max-width:|width<=?)(.+)\)", term.replace(" ", ""))
    if bound is None:
        return term in ("", "all", "screen")
    is_least = bound[1].startswith(("min", "width>"))
    return ((pixels(bound[2]) or 0) <= _SCREEN_PIXELS) == is_least


def _specificity(selector: str) -> tuple[int, int, int]:
    classes = len(re.findall(r"[.\[]|:(?!not|is|where)", selector))
    return selector.count("#"), classes, len(re.findall(r"(?:^|[\s>+~(])[a-zA-Z]", selector))


def style_of(node: LexborNode) -> Style:
    return _parsed(node.attrs.get("style") or "")


@lru_cache(maxsize=1024)
def _parsed(declarations: str) -> Style:
    style: dict[str, str] = {}
    for name, text, _ in sorted(_DECLARATION.findall(declarations.lower()), key=lambda found: bool(found[2])):
        if name in ("background", "margin", "padding", "font"):  # A shorthand resets what it stands for.
            style = {key: kept for key, kept in style.items() if not key.startswith(f"{name}-")}
        style[name] = text
    return style


def pixels(length: str) -> float | None:
    """A length in pixels, if it can be known without laying out the page."""
    match = _LENGTH.fullmatch(length)
    if match is None:
        return None
    if match[2] in _PIXELS:
        return float(match[1]) * _PIXELS[match[2]]
    return None if float(match[1]) else 0


def side(style: Style, box: str, edge: str) -> float:
    """The `margin` or `padding` at one edge, in pixels."""
    values = style.get(box, "").split()[:4] or [""]
    length = style.get(f"{box}-{edge}") or values[_EDGES[edge][len(values) - 1]]
    if percentage := re.fullmatch(r"(\d+(?:\.\d+)?)%", length):
        return float(percentage[1]) * _SCREEN_PIXELS / 100
    return pixels(length) or 0


def colour(text: str) -> str:
    """Six hex digits, or a name such as `transparent`. It is empty for a picture, a variable or a blend."""
    text = re.sub(r"\s+none\b|\bnone\s+", "", text.strip().lower())
    if match := re.fullmatch(r"#?([0-9a-f]{6})|#([0-9a-f]{3})", text):
        return match[1] or "".join(digit * 2 for digit in match[2])
    if re.fullmatch(r"(?:rgb|hsl)a?\((?:[^\s,/]+[\s,/]+){3}0(?:\.0+)?%?\s*\)|#[0-9a-f]{6}00|#[0-9a-f]{3}0", text):
        return "transparent"
    if match := re.fullmatch(r"rgba?\(\s*(\d{1,3})[\s,]+(\d{1,3})[\s,]+(\d{1,3})(?:[\s,/]+1(?:\.0+)?)?\s*\)", text):
        return bytes(min(int(part), 255) for part in match.groups()).hex()
    if re.fullmatch(r"hsl\([^%]*%[\s,]+100%\s*\)", text):
        return "ffffff"
    return _COLOURS.get(text, text) if text.isalpha() and text not in ("initial", "unset", "revert") else ""
