"""How uvicorn handles a connection, before a request reaches the API."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from everclass_core.errors import HeadersTooLarge
from everclass_serving.http.problems import error_response

MAX_HEAD_BYTES = 64 * 1024
"""A request's URL and headers together."""
IDLE_SECONDS = 75
"""Longer than the 60 s for which load balancers keep a connection, so that they close it first."""


class HttpProtocol(H11Protocol):
    """HTTP/1.1 with a bounded request head, and a deadline for it.

    uvicorn's default parser takes headers of any size, and drops the body of a request that offers
    `Upgrade: h2c`, as Java's HttpClient and `curl --http2` do.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.conn = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        self.timeout_keep_alive = IDLE_SECONDS
        self.timeout_keep_alive_task = self.loop.call_later(
            IDLE_SECONDS, self.timeout_keep_alive_handler
        )

    def data_received(self, data: bytes) -> None:
        """Parses the data. Only a whole request head stops the idle timer, not a trickle of it."""
        view = memoryview(data)
        while self.conn.their_state is h11.IDLE and view:
            # h11 measures only an incomplete head, so it must not get a longer one all at once.
            room = MAX_HEAD_BYTES + 1 - len(self.conn.trailing_data[0])
            self.conn.receive_data(view[:room].tobytes())
            self.handle_events()
            view = view[room:]
        if view and not self.transport.is_closing():
            self.conn.receive_data(view.tobytes())
            self.handle_events()

    def send_400_response(self, msg: str) -> None:
        if self.conn.our_state is not h11.IDLE:  # the request was taken up, and its body is broken
            self.transport.close()
        elif len(self.conn.trailing_data[0]) <= MAX_HEAD_BYTES:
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
        return False
