"""Running a request in a child process, which can be killed and which returns its memory."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from everclass_core.errors import Unavailable
from everclass_core.process.machine import PHASE_NICENESS, make_session_give_way
from everclass_training.worker.child.messages import Event, Request

RunChild = Callable[[Request, Callable[[Event], None]], Event]


def run_child(request: Request, watch: Callable[[Event], None]) -> Event:
    """Returns the result. `watch` runs several times a second; if it raises, the child dies."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "everclass_training.worker.child.child_main",
        str(os.getpid()),
    ]
    # Its own session, which is spared a terminal's Ctrl-C and can be given a low priority.
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    make_session_give_way(child.pid, PHASE_NICENESS)
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_and_collect, args=(child, request, lines), daemon=True).start()
    try:
        while True:
            try:
                line = lines.get(timeout=0.2)
            except queue.Empty:
                watch(Event())
                continue
            if not line.endswith(b"\n"):
                raise Unavailable("crashed", _describe_death(child.wait()))
            event = Event.model_validate_json(line)
            if event.failure:
                raise event.failure.as_error()
            if event.start or event.phase or event.remade is not None:
                return event
            watch(event)
    finally:
        child.kill()
        child.wait()


def _send_and_collect(
    child: subprocess.Popen[bytes], request: Request, lines: queue.SimpleQueue[bytes]
) -> None:
    assert child.stdin
    assert child.stdout
    with suppress(BrokenPipeError), child.stdin:
        child.stdin.write(request.model_dump_json().encode())
    with child.stdout:
        for line in child.stdout:
            lines.put(line)
    lines.put(b"")


def _describe_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return (
            "the training process was killed, most likely for lack of memory: lower "
            "EVERCLASS_MEMORY_BUDGET_GB or the recipe's batch size"
        )
    return f"the training process ended with status {code} (see the worker's log)"
