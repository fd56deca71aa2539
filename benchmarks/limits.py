"""Inputs past each limit, and slow bodies, while another client classifies.

Usage: python -m benchmarks.limits
It starts its own Redis and service, with the tests' hand-made model of 1,000 classes, and caps the
service's memory at 2 GB (Linux). It exits with 1 if a refusal takes over a second, or if a classify
beside it fails or takes over a second.
"""

import base64
import gzip
import json
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil

from everclass_core.settings import Settings
from tests.support.pictures import COLOURS, swatch
from tests.support.processes import RedisServer, service_process
from tests.support.service import publish_colours

MB, MIB, CAP = 10**6, 2**20, 2 * 10**9
RED = base64.b64encode(swatch("red")).decode()
KEY = "Authorization: Bearer key"
FORM = "Content-Type: multipart/form-data; boundary=b"
CLASSIFY, INFER = "POST /v1/classify", "POST /v2/models/everclass/infer"


def request(call: str, body: bytes = b"", *headers: str, stated: int = 0, key: str = KEY) -> bytes:
    lines = [f"{call} HTTP/1.1", "Host: localhost", key, f"Content-Length: {stated or len(body)}"]
    return "\r\n".join([*lines, *headers, "", ""]).encode() + body


def form(call: str, options: bytes, count: int = 1) -> bytes:
    part = b"--b\r\nContent-Disposition: form-data; %b\r\n\r\n1\r\n" % options
    return request(call, part * count + b"--b--\r\n", FORM)


def as_json(call: str, value: object) -> bytes:
    return request(call, json.dumps(value, separators=(",", ":")).encode())


PAST_A_LIMIT: dict[str, Callable[[], bytes]] = {
    "a header of 100 MB": lambda: request(CLASSIFY, b"", "Cookie: " + "a" * 100 * MB),
    "a million headers": lambda: request(CLASSIFY, b"", *["a: b"] * 10**6),
    "a URL of 100 MB": lambda: request(f"{CLASSIFY}?{'a' * 100 * MB}"),
    "a body of 300 MB": lambda: request(CLASSIFY, bytes(300 * MB)),
    "gzip of 1 GB, as JSON": lambda: request(
        "POST /v1/rebuild", gzip.compress(bytes(10 * MB)) * 100, "Content-Encoding: gzip"
    ),
    "gzip of 1 GB, as an image": lambda: request(
        CLASSIFY, gzip.compress(bytes(10 * MB)) * 100, "Content-Encoding: gzip"
    ),
    "200,000 text fields": lambda: form(CLASSIFY, b'name="top_k"', 200_000),
    "200,000 text fields, uploaded": lambda: form("POST /v1/batches", b'name="a"', 200_000),
    "200,000 files": lambda: form(CLASSIFY, b'name="files"; filename="a"', 200_000),
    "a form of blank lines": lambda: request(CLASSIFY, b"\r\n" * 25 * MB, FORM),
    "a file name of 50 MB, in a form": lambda: form(CLASSIFY, b"filename=" + b"a" * 50 * MB),
    "a file name of 50 MB, in JSON": lambda: as_json(
        "POST /v1/feedback?label=red", {"image": {"name": "a" * 50 * MB, "data": RED}}
    ),
    "8 MB of empty objects": lambda: as_json(
        "POST /v1/review/dismiss", {"images": [{}] * 2_700_000}
    ),
    "19,000 unknown fields": lambda: as_json("POST /v1/rebuild", dict.fromkeys(range(19_000))),
    "metadata 200 deep": lambda: request(
        "PATCH /v1/classes/1", b'{"metadata":' + b'{"a":' * 200 + b"1" + b"}" * 201
    ),
    "a table of 8 million lines": lambda: request("POST /v1/metadata", b"a\n" * 8 * MB),
    "a tensor of 20 million numbers": lambda: request(INFER, b"[" + b"0," * 20 * MB + b"0]"),
    "1,000 images with top_k=1000": lambda: as_json(
        CLASSIFY, {"images": [RED] * 1000, "top_k": 1000}
    ),
}
UNFINISHED: dict[str, tuple[int, Callable[[], bytes]]] = {
    "48 strangers state 8 MiB": (
        48,
        lambda: request("POST /v1/rebuild", b"{", stated=8 * MIB, key="Accept: */*"),
    ),
    "2 state 192 MiB": (2, lambda: request(CLASSIFY, b"{", stated=192 * MIB)),
    "4 stop at the end of 192 MiB": (
        4,
        lambda: request(CLASSIFY, bytes(192 * MIB), stated=192 * MIB + 1),
    ),
    "500 stop at the end of 1 MiB": (500, lambda: request(CLASSIFY, bytes(MIB), stated=MIB + 1)),
}


def send(connection: socket.socket, data: bytes) -> None:
    with suppress(OSError):  # the service may close it before the end
        connection.sendall(data)


def refusal(port: int, data: bytes) -> tuple[str, float]:
    """The status, and the seconds from the request's first byte to the answer's."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        sender = threading.Thread(target=send, args=(connection, data))
        started = time.perf_counter()
        sender.start()
        status = connection.recv(12)[9:].decode()
        seconds = time.perf_counter() - started
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        sender.join()
    return status, seconds


def hold_open(port: int, data: bytes, count: int) -> tuple[str, float]:
    with ExitStack() as stack:
        for _ in range(count):
            send(stack.enter_context(socket.create_connection(("127.0.0.1", port))), data)
        time.sleep(3)
    return "-", 0


@contextmanager
def classifying(url: str) -> Iterator[list[tuple[bool, float]]]:
    """For each request of another client, whether it was answered and in how many seconds."""
    answers: list[tuple[bool, float]] = []
    done, image = threading.Event(), swatch("red")

    def ask() -> None:
        while not (done.wait(0.01) and answers):
            answer = http.post("/v1/classify", content=image)
            answers.append((answer.is_success, answer.elapsed.total_seconds()))

    with httpx.Client(base_url=url, headers=dict([KEY.split(": ")]), timeout=120) as http:
        (thread := threading.Thread(target=ask)).start()
        try:
            yield answers
        finally:
            done.set()
            thread.join()


def peak_mb(process: psutil.Process) -> int:
    """The most that it has held since the last call."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 // MB


def measure(url: str, service: psutil.Process) -> bool:
    port, passed = int(url.rpartition(":")[2]), True
    print("| input | status | seconds | classified beside it | slowest, s | peak MB |")
    print("|---|---|---|---|---|---|")
    cases = {name: (0, make) for name, make in PAST_A_LIMIT.items()} | UNFINISHED
    for name, (count, make) in cases.items():
        data = make()
        with classifying(url) as answers:
            status, seconds = hold_open(port, data, count) if count else refusal(port, data)
        answered, slowest = sum(ok for ok, _ in answers), max(each for _, each in answers)
        cells = (name, status, f"{seconds:.2f}", f"{answered} of {len(answers)}", f"{slowest:.2f}")
        print(f"| {' | '.join(cells)} | {peak_mb(service)} |", flush=True)
        passed &= (
            status[:1] in ("4", "-") and answered == len(answers) and max(seconds, slowest) < 1
        )
    return passed


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as redis:
        settings = Settings(
            redis_url=redis.url, blob_url=f"{folder}/blobs", work_dir=Path(folder, "work")
        )
        shades = np.random.default_rng(0).integers(1, 256, (999, 3))
        COLOURS.update({f"shade {at}": tuple(each) for at, each in enumerate(shades)})
        publish_colours(settings, ["red", *list(COLOURS)[-999:]])
        options = {"api_key": "key", "service_processes": 1, "log": subprocess.DEVNULL}
        with service_process(settings, **options) as (url, launcher):
            service = max(
                psutil.Process(launcher.pid).children(recursive=True),
                key=lambda each: "worker.service" in " ".join(each.cmdline()),
            )
            service.rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
            passed = measure(url, service) and service.is_running()
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
