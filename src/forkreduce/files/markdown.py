"""Markdown, kept as it was typed: rendering would eat the stars of a redaction, or a `<Name>` placeholder."""

from __future__ import annotations

import re
from itertools import pairwise

from markdown_it import MarkdownIt

from ..types.text import clean_text
from .content import Content, Paragraph
from .markup import struck
from .text import decode_text, unix_newlines

_FRONT_MATTER = re.compile(r"---\n(?:\w[^\n]*:[^\n]*\n)(?:[^\n]+\n)*?---\n")
_STRUCK_BY_TAG = re.compile(r"<(del|s|strike)>([^<]*)</\1>")


def read_markdown(data: bytes) -> Content:
    text = _STRUCK_BY_TAG.sub(lambda match: struck(match[2]), unix_newlines(decode_text(data)))
    # Front matter would otherwise parse as an underlined heading.
    front = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    body = text[len(front) :]
    tokens = MarkdownIt().disable("inline").parse(clean_text(body).replace("\xa0", " "))
    headings = {
        token.map[0]: following.content
        for token, following in pairwise(tokens)
        if token.map and token.type == "heading_open"
    }
    lines = body.split("\n")
    starts = sorted({0, len(lines), *(token.map[0] for token in tokens if token.map)})
    paragraphs = [Paragraph("\n".join(lines[a:b]), heading=headings.get(a, "")) for a, b in pairwise(starts)]
    return Content([Paragraph(front), *paragraphs])
