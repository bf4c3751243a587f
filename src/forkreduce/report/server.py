"""The page on this computer's loopback address, where a reviewer can mark its answers."""

from __future__ import annotations

import asyncio
import hmac
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from aiohttp import web
from pydantic import BaseModel, ValidationError

from ..results.marks import Decision
from ..types.errors import ForkReduceError, require_argument
from .live import LivePage
from .originals import read_original

if TYPE_CHECKING:
    from .saved import SavedReview

T = TypeVar("T")

_HOST = "127.0.0.1"
_MOST_BODY_BYTES = 256 * 1024
_QUIET_SECONDS = 2
"""The files are written once the reviewer has paused for this long."""
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}
_STATUSES = {"bad_mark": 400, "missing_file": 404, "answer_changed": 409}

_LOG = logging.getLogger("forkreduce")
# aiohttp's own messages can repeat a request's first line, which holds the token.
_SILENT = logging.Logger("forkreduce.server")
_SILENT.disabled = True


class _NewMark(BaseModel, extra="forbid", strict=True):
    document: str
    id: str
    seen: str
    """Stands for the answer and the document that the page showed."""
    decision: Decision
    answer: str | None = None
    note: str = ""
    cite: list[tuple[str, str]] = []


@asynccontextmanager
async def serving(review: SavedReview, port: int) -> AsyncIterator[str]:
    """Serve the review, and give its address. At the end the files in its folder get the last marks."""
    require_argument(isinstance(port, int) and 0 <= port <= 65535, "port must be a number from 0 to 65535.")
    with ThreadPoolExecutor(1) as thread:
        server = _Server(review, thread)
        runner = web.AppRunner(server.application(), access_log=None, logger=_SILENT, shutdown_timeout=5)
        await runner.setup()
        try:
            await web.TCPSite(runner, _HOST, port).start()
        except OSError as error:
            await runner.cleanup()
            raise ForkReduceError(f"Cannot listen on port {port}. Choose another.", code="bad_argument") from error
        server.port = runner.addresses[0][1]
        writing = asyncio.create_task(server.keep_files_current())
        try:
            yield f"http://{_HOST}:{server.port}/{server.token}/"
        finally:
            await runner.cleanup()
            server.is_closing.set()
            await writing


class _Server:
    """The routes and their guards. All work on the review is done in one thread, so it needs no lock."""

    def __init__(self, review: SavedReview, thread: ThreadPoolExecutor) -> None:
        self.token = secrets.token_urlsafe(24)
        self.port = 0
        self.is_closing = asyncio.Event()
        self._review = review
        self._thread = thread
        self._page = LivePage(review, self._address_of)
        self._saves = 0
        self._has_unwritten = bool(review.marks)
        self._files_problem = ""

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=_MOST_BODY_BYTES)
        application.router.add_get("/{key}/", self._get_page)
        application.router.add_get("/{key}/marks", self._get_marks)
        application.router.add_post("/{key}/marks", self._post_mark)
        application.router.add_get("/{key}/originals/{original}/{name}", self._get_original)
        application.on_response_prepare.append(_add_headers)
        return application

    async def keep_files_current(self) -> None:
        """Write the folder's page and tables in each pause after a mark, and at the end."""
        while not self.is_closing.is_set():
            saves = self._saves
            with suppress(TimeoutError):
                await asyncio.wait_for(self.is_closing.wait(), _QUIET_SECONDS)
            if self._has_unwritten and self._saves == saves and not self.is_closing.is_set():
                await self._write_files()
        if self._has_unwritten or self._files_problem:
            await self._write_files()
        if self._files_problem:
            _LOG.warning(self._files_problem)

    async def _write_files(self) -> None:
        self._has_unwritten = False
        try:
            await asyncio.to_thread(self._review.write)
            self._files_problem = ""
        except ForkReduceError as error:
            if error.code == "folder_in_use":  # That run writes the marks, unless it fails or has read them already.
                self._has_unwritten = True
            if error.code != "folder_in_use" or self.is_closing.is_set():
                self._files_problem = f"The marks are saved, but not every file in the folder shows them yet. {error}"

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        host = request.headers.get("Host")
        if host not in (f"{_HOST}:{self.port}", f"localhost:{self.port}"):
            raise web.HTTPForbidden(text="This server answers only at its own address.")
        if request.headers.get("Origin") not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text="This server answers only its own page.")
        original = request.match_info.get("original")
        key = self.token if original is None else self._key_of(original)
        if not hmac.compare_digest(_bytes(request.match_info.get("key", "")), _bytes(key)):
            raise web.HTTPForbidden(text="Open the whole address that was given when this server started.")
        try:
            return await handler(request)
        except ForkReduceError as error:
            return web.Response(status=_STATUSES.get(error.code, 500), body=_bytes(str(error)), charset="utf-8")

    async def _get_page(self, request: web.Request) -> web.Response:
        html = await self._in_thread(self._page.html)
        return web.Response(body=html, content_type="text/html", charset="utf-8")

    async def _get_marks(self, request: web.Request) -> web.Response:
        return await self._changes(request)

    async def _post_mark(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="A mark is sent as JSON.")
        try:
            new = _NewMark.model_validate_json(await request.read())
        except ValidationError:
            raise web.HTTPBadRequest(text="That is not a mark.") from None

        def save() -> None:
            review, item = self._page.find(new.document, new.id, new.seen)
            self._review.mark_item(review, item, new.decision, new.answer, new.note, new.cite)

        await self._in_thread(save)
        self._saves += 1
        self._has_unwritten = True
        return await self._changes(request)

    async def _changes(self, request: web.Request) -> web.Response:
        changes = await self._in_thread(lambda: self._page.changes(request.query.get("since", "")))
        return web.json_response({**changes, "problem": self._files_problem})

    async def _get_original(self, request: web.Request) -> web.Response:
        file, document = await self._in_thread(lambda: self._page.original(request.match_info["original"]))
        content = await asyncio.to_thread(read_original, file, document)
        name = f"filename*=UTF-8''{quote(_bytes(file.name), safe='')}"
        if file.name.lower().endswith(".pdf"):
            headers = {"Content-Disposition": f"inline; {name}"}
            return web.Response(body=content, content_type="application/pdf", headers=headers)
        # Any other file is only downloaded, so that no script in it runs on the review's origin.
        headers = {"Content-Disposition": f"attachment; {name}", "Content-Security-Policy": "sandbox"}
        return web.Response(body=content, content_type="application/octet-stream", headers=headers)

    def _address_of(self, original: str, name: str) -> str:
        return f"/{self._key_of(original)}/originals/{original}/{quote(_bytes(name), safe='')}"

    def _key_of(self, original: str) -> str:
        """Each file has a key of its own, since a PDF can learn its own address."""
        return hmac.new(_bytes(self.token), _bytes(original), "sha256").hexdigest()[:32]

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
