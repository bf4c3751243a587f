"""The review page: one file that needs nothing else."""

from __future__ import annotations

import base64
import gzip
import hashlib
from collections import Counter
from collections.abc import Iterable
from functools import cache, partial
from importlib.resources import files

import jinja2
from markupsafe import Markup

from ..citations.search import PassageSearch
from ..results.corrections import marking_data
from ..results.items import Status, assurance
from ..results.parts import readable
from ..results.reviews import Review
from ..types.documents import Block
from ..types.estimate import dollars
from ..types.text import clean_text, counted, page_list
from . import labels
from .highlights import Highlights, unread_before
from .overview import Overview

_STYLES = ("page.css", "answers.css", "source.css", "grid.css", "phone.css", "print.css", "marks.css")
_SCRIPTS = ("page.js", "search.js", "documents.js", "grid.js", "source.js", "answers.js", "lists.js", "navigation.js")


def render(overview: Overview, served: bool = False) -> str:
    """The page. One that is `served` lets a reviewer mark answers, and may call its own server to save them."""
    style = _joined(_STYLES)
    script = _joined([*_SCRIPTS, "marks.js"] if served else _SCRIPTS)
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
    if served:
        policy += "connect-src 'self'; "
    return (
        templates()
        .get_template("page.html")
        .render(
            overview=overview,
            policy=policy + "base-uri 'none'; form-action 'none'",
            style=Markup(style),
            script=Markup(script),
            document_html=partial(_document_html, served=served),
            packed=_packed,
        )
    )


def _joined(names: Iterable[str]) -> str:
    return "\n".join(files(__package__).joinpath("assets", name).read_text("utf-8") for name in names)


def _document_html(overview: Overview, review: Review, served: bool) -> Markup:
    answers = overview.answers_of(review)
    items = [*review.findings, *(each for item in answers for each in (item, *item.entries))]
    addresses = {
        id(item): f"{labels.link(review.name)}&finding={place}" for place, item in enumerate(review.findings, 1)
    }
    addresses |= {id(item): labels.link(review.name, item.id) for item in answers}
    closest = _closest_passages(review)
    html = (
        templates()
        .get_template("document.html")
        .render(
            review=review,
            answers=answers,
            served=served,
            highlights=Highlights(quote for item in items for quote in item.verified_quotes),
            closest=closest,
            block_anchors={block.block_id: f"b{place}" for place, block in enumerate(_blocks_in(closest), 1)},
            address=lambda item: addresses[id(item)],
        )
    )
    return Markup(html)


def _closest_passages(review: Review) -> dict[str, list[tuple[Block, str]]]:
    """For each answer that found nothing: where a reader should look first, each block with its best sentence."""
    missing = [item for item in review.answers if item.found_nothing]
    search = PassageSearch(review.documents if missing else ())
    return {
        item.id: [(block, search.best_sentence(block, item.title)) for block in search.closest(item.title)]
        for item in missing
    }


def _blocks_in(closest: dict[str, list[tuple[Block, str]]]) -> Iterable[Block]:
    return {block.block_id: block for passages in closest.values() for block, _ in passages}.values()


def _packed(html: str) -> str:
    """A corpus keeps each document's page compressed until it is opened."""
    return base64.b64encode(gzip.compress(html.encode(), compresslevel=4, mtime=0)).decode()


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _encodable(value: object) -> object:
    """A model can send half of a surrogate pair, which no file can hold."""
    return clean_text(value) if type(value) is str and not value.isprintable() else value


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        finalize=_encodable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        Counter=Counter, Status=Status, counted=counted, dollars=dollars, page_list=page_list, assurance=assurance
    )
    environment.globals.update(link=labels.link, unread_before=unread_before, without_opening=labels.without_opening)
    environment.filters.update(readable=readable, direction=labels.direction, escaped=labels.escaped)
    environment.filters.update(name_of=labels.name_of, value_of=labels.value_of, rank_of=labels.rank_of)
    environment.tests["open"] = labels.needs_attention
    environment.globals.update(marking_data=marking_data)
    return environment
