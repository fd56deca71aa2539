"""A connection's guards, on bytes that arrive whole and in pieces."""

import asyncio
import re
from unittest.mock import Mock

import pytest
from starlette.requests import Request
from starlette.responses import Response
from uvicorn import Config
from uvicorn.server import ServerState

from everclass_serving.http.protocol import MAX_HEAD_BYTES, MAX_PIPELINED, HttpProtocol

GET = b"GET / HTTP/1.1\r\nHost: a\r\n"
POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"
SIZED = b"Content-Length: 5\r\n\r\nphoto"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n5\r\nphoto\r\n0\r\n"
LONG = b"Cookie: " + b"a" * 3 * MAX_HEAD_BYTES + b"\r\n\r\n"


async def echo(scope, receive, send):
    body = await Request(scope, receive).body()
    late = dict(scope["headers"]).get(b"late", b"")
    await Response(b"<%b>" % (body + late))(scope, receive, send)


def exchange(sent, step):
    """Returns each answer's status or echo, and whether the connection was closed."""
    transport = Mock(get_extra_info=lambda *_: None)
    transport.is_closing = lambda: transport.close.called
    written = []
    transport.write = lambda data: transport.close.called or written.append(data)

    async def talk():
        state = ServerState()
        protocol = HttpProtocol(Config(echo, log_config=None, proxy_headers=False), state, {})
        protocol.connection_made(transport)
        for at in range(0, len(sent), step):
            protocol.data_received(sent[at : at + step])
        while state.tasks and not transport.close.called:
            await asyncio.sleep(0)

    asyncio.run(talk())
    found = re.findall(rb"HTTP/1.1 (4\d\d)|<(\w*)>", b"".join(written))
    return [
        int(status) if status else body.decode() for status, body in found
    ], transport.is_closing()


@pytest.mark.parametrize("step", [7, 2**20])
@pytest.mark.parametrize(
    ("sent", "answers", "closed"),
    [
        pytest.param(2 * (POST + OFFER + SIZED), ["photo"] * 2, False, id="h2c"),
        pytest.param(POST + OFFER + CHUNKED + b"\r\n", ["photo"], False, id="h2c in chunks"),
        pytest.param(GET + OFFER + b"\r\n" + POST + SIZED, ["", "photo"], False, id="h2c, no body"),
        pytest.param(POST + CHUNKED + b"Late: x\r\n\r\n", ["photo"], False, id="a trailer"),
        pytest.param(b"GET / HTTP/1.0\r\n\r\n", [""], True, id="HTTP/1.0"),
        pytest.param(GET + LONG, [431], True, id="a long head"),
        pytest.param(POST + CHUNKED + LONG, [], True, id="a long trailer"),
        pytest.param(GET + b"\r\n" + GET + LONG, [], True, id="a long head behind another"),
        pytest.param(b"GET / HTTP/1.1\r\n\r\n", [400], True, id="no host"),
        pytest.param(GET + b"Host: b\r\n\r\n", [400], True, id="two hosts"),
        pytest.param(POST + b"Content-Length: 5\r\n" + CHUNKED, [400], True, id="two lengths"),
        pytest.param(b"CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n", [400], True, id="a tunnel"),
        pytest.param(POST + CHUNKED[:-3] + b"z\r\n", [], True, id="a broken chunk"),
        pytest.param((GET + b"\r\n") * (MAX_PIPELINED + 2), [], True, id="too far ahead"),
    ],
)
def test_a_connection(sent, answers, closed, step):
    assert exchange(sent, step) == (answers, closed)
