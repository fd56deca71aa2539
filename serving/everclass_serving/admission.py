"""Admitting request bodies by their size, before any of them is read into memory."""

import asyncio
import io
import zlib
from collections.abc import Callable
from contextlib import suppress

from fastapi import Request
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everclass_core.errors import EverclassError, Invalid, Overloaded, TooLarge
from everclass_core.machine import return_freed_memory
from everclass_core.settings import Settings

MIB = 2**20
MAX_JSON_BYTES = 8 * MIB  # for a route that sets no limit; parsed, it may be 25 times as large
LARGE_BYTES = 16 * MIB
STALL_SECONDS = 60.0

_LIMIT, _ON_DISK = "everclass.body_limit", "everclass.body_on_disk"
_MAKE_ROOM = "everclass.make_room"
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_PACKED_PIECE = 8192  # it may unpack to a thousand times this


class Refused(HTTPException):
    """Carries an error past FastAPI, which turns any other from reading a body into a 400."""

    def __init__(self, error: EverclassError) -> None:
        super().__init__(error.status)
        self.error = error


def limit_body(request: Request, limit: int, setting: str | None, *, on_disk: bool = False) -> None:
    """For a route that reads its own body. One that goes to disk needs no room in memory."""
    request.scope[_LIMIT] = limit, f"split it, or raise {setting}" if setting else "split it"
    request.scope[_ON_DISK] = on_disk


async def read_body(request: Request, settings: Settings) -> bytes:
    """One with images to classify. If it comes compressed, the limits hold for it unpacked too."""
    limit_body(request, settings.max_image_bytes, "EVERCLASS_MAX_IMAGE_BYTES")
    with io.BytesIO() as body:
        async for chunk in request.stream():
            body.write(chunk)
        if request.headers.get("content-encoding", "").lower() not in ("gzip", "deflate"):
            return body.getvalue()
        return await _inflate(body, request.scope[_MAKE_ROOM])


async def _inflate(packed: io.BytesIO, make_room: Callable[[int], None]) -> bytes:
    inflater, size = zlib.decompressobj(_GZIP_OR_ZLIB), packed.tell()
    packed.seek(0)
    with io.BytesIO() as body, suppress(zlib.error):
        while not inflater.eof and (piece := packed.read(_PACKED_PIECE)):
            body.write(inflater.decompress(piece))
            make_room(max(size, body.tell()))
            await asyncio.sleep(0)  # other requests go on meanwhile
        if inflater.eof and not (inflater.unused_data or packed.read(1)):
            return body.getvalue()
    raise Invalid("bad_request", "The body is not what its Content-Encoding says: send it again.")


def memory_for_bodies(settings: Settings) -> int:
    """One largest body, and beside it a full queue of ordinary ones."""
    return settings.max_image_bytes + settings.max_waiting_requests * MIB


class Admission:
    """A body takes its room when its route first asks for it, and keeps that until the answer.

    So a request without the key, which is refused before its body is read, takes none.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._taken = 0  # only the event loop changes it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        stated = int(Headers(scope=scope).get("content-length", 0))
        mine = received = 0
        complete = False

        def make_room(size: int) -> None:
            nonlocal mine
            limit, advice = scope.get(_LIMIT, (MAX_JSON_BYTES, "split it"))
            if size > limit:
                raise Refused(
                    TooLarge("too_large", f"The request is over {limit} bytes: {advice}.")
                )
            if size <= mine or scope.get(_ON_DISK):
                return
            if self._taken + size - mine > memory_for_bodies(scope["app"].state.context.settings):
                message = "Too many bytes are waiting: retry in a second, or send smaller images."
                raise Refused(Overloaded("overloaded", message))
            self._taken, mine = self._taken + size - mine, size

        async def receive_admitted() -> Message:
            nonlocal received, complete
            if complete:  # a streaming answer waits here for the client to leave
                return await receive()
            make_room(stated)
            try:
                async with asyncio.timeout(STALL_SECONDS if mine else None):
                    message = await receive()
            except TimeoutError:
                raise Refused(_stalled()) from None
            received += len(message.get("body", b""))
            complete = not message.get("more_body")
            make_room(received)  # its length need not have been stated
            return message

        scope[_MAKE_ROOM] = make_room
        try:
            await self._app(scope, receive_admitted, send)
        finally:
            self._taken -= mine
            del scope[_MAKE_ROOM]  # it refers to the scope
            # Or each thread and each refused body would leave its peak behind.
            if (mine > LARGE_BYTES) if complete else (mine and received > MIB):
                return_freed_memory()


def _stalled() -> EverclassError:
    error = EverclassError("stalled", "The request's body stopped coming: send it again.")
    error.status = 408
    return error
