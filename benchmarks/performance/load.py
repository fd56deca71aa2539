"""Clients that each send a photo, wait for the answer, and send the next.

They share the cores with the server, so they write ready bytes to a socket: an HTTP library would
cost as much as a small model.
"""

import asyncio
import itertools
import math
import multiprocessing
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import uvloop

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_CLIENTS_OF_A_PROCESS = 128


@dataclass(frozen=True)
class Target:
    port: int
    path: str
    form_field: str | None = None  # without it, the photo is the body

    def request(self, photo: bytes) -> bytes:
        kind, body = "application/octet-stream", photo
        if self.form_field:
            kind, boundary = "multipart/form-data; boundary=0a1b2c3d4e5f", "--0a1b2c3d4e5f"
            disposition = f'Content-Disposition: form-data; name="{self.form_field}"; filename="a"'
            start = f"{boundary}\r\n{disposition}\r\nContent-Type: image/jpeg\r\n\r\n"
            body = start.encode() + photo + f"\r\n{boundary}--\r\n".encode()
        headers = f"Host: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
        return f"POST {self.path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body


@dataclass
class Timings:
    spans: list[tuple[float, float]] = field(default_factory=list)  # of the answered requests
    seconds: float = 0
    failed: int = 0
    last_answer: bytes = b""
    cpu_seconds: float = 0  # of the clients, or of the timed call

    def __add__(self, other: "Timings") -> "Timings":
        spans, failed = self.spans + other.spans, self.failed + other.failed
        seconds, cpu = self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds
        return Timings(spans, seconds, failed, other.last_answer, cpu)

    @property
    def rate(self) -> float:
        return len(self.spans) / self.seconds

    def ms(self, percentile: float) -> float:
        return 1000 * float(np.percentile([end - start for start, end in self.spans], percentile))


def timed(work: Callable[[], object], seconds: float) -> Timings:
    """The same, for a call within this process."""
    timings, began, used = Timings(), time.monotonic(), time.thread_time()
    while (start := time.monotonic()) - began < seconds:
        work()
        timings.spans.append((start, time.monotonic()))
    timings.seconds, timings.cpu_seconds = time.monotonic() - began, time.thread_time() - used
    return timings


def load(target: Target, photos: Sequence[bytes], clients: int, seconds: float) -> Timings:
    """Runs the clients, in several processes if one might hold the server back."""
    if clients <= _CLIENTS_OF_A_PROCESS:
        return _load(target, photos, clients, seconds)
    shares = np.array_split(range(clients), math.ceil(2 * clients / _CLIENTS_OF_A_PROCESS))
    with multiprocessing.get_context("fork").Pool(len(shares)) as pool:  # which start at once
        parts = pool.starmap(_load, [(target, photos, len(each), seconds) for each in shares])
    return replace(sum(parts, Timings()), seconds=max(each.seconds for each in parts))


def _load(target: Target, photos: Sequence[bytes], clients: int, seconds: float) -> Timings:
    deadline = time.monotonic() + seconds
    return load_until(target, photos, clients, lambda: time.monotonic() > deadline)


def load_until(
    target: Target, photos: Sequence[bytes], clients: int, done: Callable[[], bool]
) -> Timings:
    requests, timings = itertools.cycle([target.request(photo) for photo in photos]), Timings()

    async def everyone() -> None:
        began, used = time.monotonic(), time.thread_time()
        await asyncio.gather(*(_client(target, requests, done, timings) for _ in range(clients)))
        timings.seconds, timings.cpu_seconds = time.monotonic() - began, time.thread_time() - used

    uvloop.run(everyone())
    return timings


async def _client(
    target: Target, requests: Iterator[bytes], done: Callable[[], bool], timings: Timings
) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", target.port)
    for sent in itertools.count():
        if sent and done():
            break
        start = time.monotonic()
        writer.write(next(requests))
        head = await reader.readuntil(b"\r\n\r\n")
        timings.last_answer = await reader.readexactly(int(_LENGTH.findall(head)[0]))
        if head.startswith(b"HTTP/1.1 200"):
            timings.spans.append((start, time.monotonic()))
        else:
            timings.failed += 1
    writer.close()
