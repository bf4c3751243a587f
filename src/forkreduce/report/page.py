"""The review page: one file that needs nothing else."""

from __future__ import annotations

import base64
import gzip
import hashlib
from collections import Counter
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from ..results.items import Status
from ..results.parts import readable
from ..results.reviews import Review
from ..types.estimate import dollars
from ..types.text import clean_text, counted, page_list
from .highlights import Highlights
from .overview import Overview


def render(overview: Overview) -> str:
    style, script = (files(__package__).joinpath("assets", name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
    return (
        _templates()
        .get_template("page.html")
        .render(
            overview=overview,
            policy=policy + "base-uri 'none'; form-action 'none'",
            style=Markup(style),
            script=Markup(script),
            document_html=_document_html,
            packed=_packed,
        )
    )


def _document_html(review: Review, number: int) -> Markup:
    items = [*review.findings, *review.answers]
    anchors = {id(item): f"d{number}-f{place}" for place, item in enumerate(review.findings, 1)}
    anchors |= {id(item): f"d{number}-a{place}" for place, item in enumerate(review.answers, 1)}
    html = (
        _templates()
        .get_template("document.html")
        .render(
            review=review,
            prefix=f"d{number}",
            highlights=Highlights(quote for item in items for quote in item.verified_quotes),
            anchor=lambda item: anchors[id(item)],
        )
    )
    return Markup(html)


def _packed(html: str) -> str:
    """A corpus keeps each document's page compressed until it is opened."""
    return base64.b64encode(gzip.compress(html.encode(), compresslevel=6, mtime=0)).decode()


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _encodable(value: object) -> object:
    """A model can send half of a surrogate pair, which no file can hold."""
    return clean_text(value) if type(value) is str else value


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        finalize=_encodable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(Counter=Counter, Status=Status, counted=counted, dollars=dollars, page_list=page_list)
    environment.filters["readable"] = readable
    return environment
