"""What Word works out from a paragraph's style: whether it is a heading, and its automatic number."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..markup import integer, is_same_colour, numeral

_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_LEVELS = range(9)
_OFF = (None, "0", "false", "off")


def value(element: Element | None, path: str) -> str | None:
    for tag in path.split("/"):  # Finding one tag at a time is several times faster than finding a path.
        if element is None:
            break
        element = element.find(tag)
    return None if element is None else element.get("val", "")


def is_on(element: Element, path: str) -> bool:
    return value(element, path) not in _OFF


def shading(element: Element | None, around: str) -> str:
    """The colour that a `shd` element puts behind text. It is empty where that cannot be known."""
    if element is None or element.get("val") == "nil":
        return around
    if element.get("val", "clear") != "clear":  # a pattern of two colours
        return ""
    fill = element.get("fill", "auto").lower()
    return around if fill == "auto" else fill


class Styles:
    def __init__(self, root: Element) -> None:
        self._by_id = {style.get("styleId"): style for style in root.iterfind("style")}

    def chain(self, style_id: str | None) -> Iterator[Element]:
        """A style, then the ones that it is based on."""
        seen = set()
        while style_id and style_id in self._by_id and style_id not in seen:
            seen.add(style_id)
            yield self._by_id[style_id]
            style_id = value(self._by_id[style_id], "basedOn")

    def setting(self, element: Element, path: str) -> str | None:
        """A paragraph's `pPr/...` or a run's `rPr/...` property: its own, or else its style's."""
        holders = (element, *self.chain(value(element, "pPr/pStyle") or value(element, "rPr/rStyle")))
        return next((found for holder in holders if (found := value(holder, path)) is not None), None)

    def is_on(self, element: Element, path: str) -> bool:
        return self.setting(element, path) not in _OFF

    def run_setting(self, run: Element, paragraph: Element, path: str) -> str | None:
        """A run's `rPr/...` property, which its paragraph's style may also set."""
        own = self.setting(run, path)
        return self.setting(paragraph, path) if own is None else own

    def is_hidden(self, run: Element, paragraph: Element) -> bool:
        half_points = integer(self.run_setting(run, paragraph, "rPr/sz"), 20)
        return self.run_setting(run, paragraph, "rPr/vanish") not in _OFF or half_points <= 2

    def blends_in(self, run: Element, paragraph: Element, paper: str) -> bool:
        """Whether the run has the colour of what is behind it, which is `paper` unless it is shaded."""
        ink = (self.run_setting(run, paragraph, "rPr/color") or "auto").lower()
        if ink == "auto":
            return False
        for element, path in ((paragraph, "pPr/shd"), (paragraph, "rPr/shd"), (run, "rPr/shd")):
            holders = (element, *self.chain(value(element, "pPr/pStyle") or value(element, "rPr/rStyle")))
            found = (shade for holder in holders for shade in holder.iterfind(path))
            paper = shading(next(found, None), paper)
        highlight = self.run_setting(run, paragraph, "rPr/highlight") or "none"
        behind = {"none": paper, "white": "ffffff", "black": "000000"}.get(highlight, "")
        return is_same_colour(ink, behind)

    def shades_cells(self, table: Element) -> bool:
        styles = self.chain(value(table, "tblPr/tblStyle"))
        return any(style.find(".//shd") is not None for style in styles)

    def is_heading(self, paragraph: Element) -> bool:
        if level := self.setting(paragraph, "pPr/outlineLvl"):
            return integer(level, 9) in _LEVELS
        names = (value(style, "name") or "" for style in self.chain(value(paragraph, "pPr/pStyle")))
        return any(re.fullmatch(r"title|heading \d", name.lower()) for name in names)


class Numbering:
    """Counts numbered paragraphs in document order. Word stores only the rules, never the "4.2" that it shows."""

    def __init__(self, root: Element, styles: Styles) -> None:
        self._styles = styles
        definitions = {each.get("abstractNumId"): each for each in root.iterfind("abstractNum")}
        by_style = {value(each, "styleLink"): each for each in definitions.values()}
        self._levels: dict[str | None, dict[int, Element]] = {}
        self._restarts: dict[tuple[str | None, int], int] = {}
        # Lists that share a definition continue each other's count.
        shared: dict[Element, dict[int, int]] = defaultdict(dict)
        self._counts: dict[str | None, dict[int, int]] = {}
        for entry in root.iterfind("num"):
            list_id = entry.get("numId")
            definition = definitions.get(value(entry, "abstractNumId"), entry)
            definition = by_style.get(value(definition, "numStyleLink") or "", definition)
            levels = [*definition.iterfind("lvl"), *entry.iterfind("lvlOverride/lvl")]
            self._levels[list_id] = {integer(level.get("ilvl"), 0): level for level in levels}
            self._counts[list_id] = shared[definition]
            for override in entry.iterfind("lvlOverride[startOverride]"):
                self._restarts[list_id, integer(override.get("ilvl"), 0)] = integer(value(override, "startOverride"), 1)

    def next_label(self, paragraph: Element) -> str:
        list_id = self._styles.setting(paragraph, "pPr/numPr/numId")
        levels = self._levels.get(list_id, {})
        depth = self._depth(paragraph, levels)
        if depth not in levels:
            return ""
        self._advance(list_id, depth)
        if value(levels[depth], "numFmt") == "bullet":
            return "•"
        decimal = is_on(levels[depth], "isLgl")
        return re.sub(
            r"%([1-9])",
            lambda match: _written(self._counts[list_id], levels, int(match[1]) - 1, decimal),
            value(levels[depth], "lvlText") or "",
        )

    def _depth(self, paragraph: Element, levels: dict[int, Element]) -> int:
        style = value(paragraph, "pPr/pStyle")
        linked = next((depth for depth, level in levels.items() if style and value(level, "pStyle") == style), None)
        if linked is None or value(paragraph, "pPr/numPr/ilvl"):
            return integer(self._styles.setting(paragraph, "pPr/numPr/ilvl"), 0)
        return linked

    def _advance(self, list_id: str | None, depth: int) -> None:
        counts, levels = self._counts[list_id], self._levels[list_id]
        following = counts[depth] + 1 if depth in counts else _start(levels[depth])
        counts[depth] = self._restarts.pop((list_id, depth), following)
        for other, level in levels.items():
            if other < depth and other not in counts:
                counts[other] = self._restarts.pop((list_id, other), _start(level))
            elif other > depth and depth < integer(value(level, "lvlRestart"), other):
                counts.pop(other, None)


def _start(level: Element | None) -> int:
    return integer(value(level, "start"), 0)


def _written(counts: dict[int, int], levels: dict[int, Element], depth: int, decimal: bool) -> str:
    number = counts.get(depth, _start(levels.get(depth)))
    form = value(levels.get(depth), "numFmt") or ""
    if form == "none":
        return ""
    if form == "decimalZero":
        return f"{number:02}"
    return numeral(number, "1" if decimal else _NUMERALS.get(form, "1"))
