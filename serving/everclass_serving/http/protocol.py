"""How uvicorn handles a connection, before a request reaches the API."""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from everclass_core.errors import HeadersTooLarge
from everclass_serving.http.problems import error_response

MAX_HEAD_BYTES = 64 * 1024
"""A request's URL and headers together."""
IDLE_SECONDS = 75
"""Longer than the 60 s for which load balancers keep a connection, so that they close it first."""
MAX_PIPELINED = 128
"""Requests that one connection has sent ahead of their turn."""


class HttpProtocol(HttpToolsProtocol):
    """HTTP/1.1 with a bounded request head, and a deadline for it.

    uvicorn's own takes headers of any size, and drops the body of a request that offers
    `Upgrade: h2c`, as Java's HttpClient and `curl --http2` do.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unparsed = 0  # bytes since a head, a piece of a body or a request last ended
        self.timeout_keep_alive = IDLE_SECONDS
        self.timeout_keep_alive_task = self.loop.call_later(
            IDLE_SECONDS, self.timeout_keep_alive_handler
        )

    def data_received(self, data: bytes) -> None:
        """Parses the data. Only a whole request head stops the idle timer, not a trickle of it."""
        view = memoryview(data)
        while view and not self.transport.is_closing():
            piece = view[: MAX_HEAD_BYTES - self._unparsed]
            self._unparsed += len(piece)
            try:
                view = view[self._parse(piece) :]
            except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                self.send_400_response("Invalid HTTP request received.")
            if self._unparsed >= MAX_HEAD_BYTES:
                self.send_400_response("")

    def _parse(self, piece: memoryview) -> int:
        """Returns how many of the bytes it took."""
        try:
            self.parser.feed_data(piece)
        except httptools.HttpParserUpgrade as offer:
            # The parser stops at such a head for good, so another gets it without the offer.
            start = b"%b %b HTTP/%b" % (
                self.parser.get_method(),
                self.url,
                self.parser.get_http_version().encode(),
            )
            fields = (b"%b: %b" % each for each in self.headers if each[0] != b"upgrade")
            self.parser = httptools.HttpRequestParser(self)
            self.parser.feed_data(b"\r\n".join([start, *fields, b"\r\n"]))
            return int(offer.args[0])
        return len(piece)

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if self.parser.should_upgrade():
            return
        hosts = sum(name == b"host" for name, _ in self.headers)
        if hosts > 1 or (not hosts and self.parser.get_http_version() == "1.1"):
            raise ValueError("A request names one host.")
        if len(self.pipeline) >= MAX_PIPELINED:
            raise ValueError("Too many requests were sent ahead.")
        self._unset_keepalive_if_required()
        super().on_headers_complete()
        self.headers = []  # or trailers would join the headers

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed = 0
        super().on_message_complete()
        if self.cycle and not self.parser.should_upgrade():
            self.cycle.more_body = False  # which uvicorn leaves set after an early answer

    def send_400_response(self, msg: str) -> None:
        if self.transport.is_closing():
            return
        # A request was taken up, and this would pass for its answer or follow that.
        if self.cycle and (self.cycle.more_body or not self.cycle.response_complete):
            self.transport.close()
        elif self._unparsed < MAX_HEAD_BYTES:
            super().send_400_response(msg)
        else:
            advice = (
                f"The URL and headers are over {MAX_HEAD_BYTES} bytes: send images as the body."
            )
            body = bytes(error_response("", HeadersTooLarge("too_large", advice)).body)
            self.transport.write(
                b"HTTP/1.1 431 Request Header Fields Too Large\r\nConnection: close\r\n"
                b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
                % (len(body), body)
            )
            self.transport.close()

    def _should_upgrade(self) -> bool:
        """Has uvicorn pass over a request with an offer, since it is parsed again."""
        return True
