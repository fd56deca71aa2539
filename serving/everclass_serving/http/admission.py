"""Reading request bodies within their limits, and sharing the memory that they may fill."""

import asyncio
import io
import time
from collections.abc import AsyncGenerator, AsyncIterator

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everclass_core.errors import EverclassError, Overloaded, TooLarge, TooSlow
from everclass_core.process.machine import return_freed_memory
from everclass_core.settings import Settings
from everclass_serving.http.compression import Decompressor
from everclass_serving.http.problems import BodyRefused

MIB = 2**20
MAX_JSON_BYTES = 8 * MIB  # for a route that sets no limit
STALL_SECONDS = 60.0
UPLOAD_STALL_SECONDS = 600.0  # it holds no memory, and its sender may be packing it meanwhile
SLOW_SECONDS = 2.0

_LARGE_BYTES = 16 * MIB
_UNPACKED_FREELY, _MAX_EXPANSION = 32 * MIB, 100
_BODY = "everclass.body"


def limited_stream(
    request: Request, limit: int, setting: str | None, *, on_disk: bool = False
) -> AsyncIterator[bytes]:
    """The body, unpacked. It ends in 413 past the limit, or in 429 if memory has no room for it."""
    body: _BodyReader = request.scope[_BODY]
    body.limit, body.setting, body.on_disk = limit, setting, on_disk
    return request.stream()


async def read_body(request: Request, limit: int, setting: str | None) -> bytes:
    with io.BytesIO() as body:
        async for chunk in limited_stream(request, limit, setting):
            body.write(chunk)
        return body.getvalue()


def reserve_memory(request: Request, size: int) -> None:
    """Takes room for the answer beside the body's, or raises a 429."""
    request.scope[_BODY].take(size)


class Admission:
    """Middleware that charges each body for the bytes that have arrived, until it is answered.

    A stated length reserves nothing. When room runs out, bodies that are still arriving give way
    if they are slow or larger than the one that asks, so a slow sender costs only itself.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        # One largest body, and beside it a full queue of ordinary ones.
        self.free = settings.max_image_bytes + settings.max_waiting_requests * MIB
        self.arriving: set[_BodyReader] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        body = scope[_BODY] = _BodyReader(self, Headers(scope=scope), receive)
        try:
            await self._app(scope, body.receive, send)
        finally:
            body.release()
            await body.messages.aclose()
            if body.size > _LARGE_BYTES and not body.on_disk:
                return_freed_memory()  # or each thread would leave its peak behind


class _BodyReader:
    def __init__(self, admission: Admission, headers: Headers, receive: Receive) -> None:
        self.limit, self.on_disk = MAX_JSON_BYTES, False
        self.setting: str | None = None
        self.size = self.held = 0
        self.began = time.monotonic()
        self.messages = self._unpacked(headers.get("content-encoding", ""))
        self._admission, self._receive = admission, receive
        self._stated = int(headers.get("content-length", 0))
        self._timeout: asyncio.Timeout | None = None
        self._dropped = False

    async def receive(self) -> Message:
        try:
            # After the body, a streaming answer waits here for the client to leave.
            return await anext(self.messages, None) or await self._receive()
        except EverclassError as error:
            raise BodyRefused(error) from None

    def take(self, size: int) -> None:
        admission, wanted = self._admission, max(self._stated, self.held + size)
        if self._dropped:
            raise self._too_slow()
        if size > admission.free:
            slow = time.monotonic() - SLOW_SECONDS
            for other in sorted(admission.arriving - {self}, key=lambda each: -each.held):
                if size > admission.free and (other.held > wanted or other.began < slow):
                    other.drop()
        if size > admission.free:
            message = "Too many bytes are waiting: retry in a second, or send smaller images."
            raise Overloaded("overloaded", message)
        admission.free -= size
        self.held += size

    def release(self) -> None:
        self._admission.arriving.discard(self)
        self._admission.free += self.held
        self.held = 0

    def drop(self) -> None:
        self.release()
        self._dropped = True
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    async def _unpacked(self, encoding: str) -> AsyncGenerator[Message, None]:
        self._check_limit(self._stated)
        decompressor, received, more = Decompressor(encoding), 0, True
        while more:
            message = await self._next_message()
            if message["type"] != "http.request":
                yield message
                return
            data, more = message.get("body", b""), message.get("more_body", False)
            self._check_limit(received := received + len(data))
            if not (more or encoding or self.on_disk or self.size):  # all at once, as is usual
                self.size = received
                self.take(received)
                yield message
                return
            for piece in decompressor.feed(data, last=not more):
                self.size += len(piece)
                self._check_limit(self.size)
                if piece and not self.on_disk:
                    _check_expansion(received, self.size)
                    self.take(len(piece))
                    self._admission.arriving.add(self)
                yield {"type": "http.request", "body": piece, "more_body": True}
                if encoding:
                    await asyncio.sleep(0)  # other requests go on meanwhile
        self._admission.arriving.discard(self)
        yield {"type": "http.request", "body": b"", "more_body": False}

    async def _next_message(self) -> Message:
        seconds = UPLOAD_STALL_SECONDS if self.on_disk else STALL_SECONDS
        try:
            async with asyncio.timeout(0 if self._dropped else seconds) as self._timeout:
                return await self._receive()
        except TimeoutError:
            raise self._too_slow() from None
        finally:
            self._timeout = None

    def _too_slow(self) -> EverclassError:
        if self._dropped:
            message = "Others needed the memory while this body was arriving: retry in a second."
            return Overloaded("overloaded", message)
        return TooSlow("stalled", "The request's body stopped coming: send it again.")

    def _check_limit(self, size: int) -> None:
        if size > self.limit:
            advice = f"split it, or raise {self.setting}" if self.setting else "split it"
            raise TooLarge("too_large", f"The request is over {self.limit} bytes: {advice}.")


def _check_expansion(packed: int, unpacked: int) -> None:
    """Refuses a body that swells as no photo does, long before it has filled its limit."""
    if unpacked > _UNPACKED_FREELY + _MAX_EXPANSION * packed:
        message = f"The body unpacks to over {_MAX_EXPANSION} times its size: send it uncompressed."
        raise TooLarge("too_large", message)
