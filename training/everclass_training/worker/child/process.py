"""Running a request in the trainer: a child process, which can be killed and returns its memory.

Loading torch takes longer than a small phase, so a trainer that has answered waits a while for the
next request, from any classifier. One that has failed or was interrupted is never used again.
"""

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
from everclass_core.settings import Settings
from everclass_training.worker.child.messages import Event, Request

Watch = Callable[[Event], None]
RunChild = Callable[[Request, Watch], Event]

# glibc would hand each step's tensors back to the system, and fault them in again at the next.
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}


def run_child(settings: Settings, request: Request, watch: Watch) -> Event:
    """Returns the result. `watch` runs several times a second; if it raises, the child dies."""
    trainer = _waiting.take() or _Trainer()
    try:
        answer = trainer.ask(request.but(namespace=settings.namespace), watch)
    except BaseException:
        trainer.kill()
        raise
    start = answer.start.start if answer.start else None
    phases_are_likely = answer.phase or (start and not start.frozen)
    _waiting.keep(trainer, settings.trainer_idle_seconds if phases_are_likely else 0)
    return answer


class _Trainer:
    def __init__(self) -> None:
        module = "everclass_training.worker.child.child_main"
        # Its own session, which is spared a terminal's Ctrl-C and can be given a low priority.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(os.getpid())],
            env=_REUSE_MEMORY | dict(os.environ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        make_session_give_way(self.process.pid, PHASE_NICENESS)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._collect, daemon=True).start()

    def ask(self, request: Request, watch: Watch) -> Event:
        # A large request fills the pipe until the child reads it, and `watch` must run meanwhile.
        threading.Thread(target=self._send, args=(request,), daemon=True).start()
        while True:
            try:
                line = self._lines.get(timeout=0.2)
            except queue.Empty:
                watch(Event())
                continue
            if not line.endswith(b"\n"):
                raise Unavailable("crashed", _describe_death(self.process.wait()))
            event = Event.model_validate_json(line)
            if event.failure:
                raise event.failure.as_error()
            if event.start or event.phase or event.remade is not None:
                return event
            watch(event)

    def kill(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()

    def _send(self, request: Request) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError, ValueError):  # it has died, or was killed
            self.process.stdin.write(f"{request.model_dump_json()}\n".encode())
            self.process.stdin.flush()

    def _collect(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")


class _Waiting:
    """The one trainer that this worker keeps between requests."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._trainer: _Trainer | None = None
        self._timer: threading.Timer | None = None

    def take(self) -> _Trainer | None:
        with self._lock:
            trainer, self._trainer = self._trainer, None
            if self._timer:
                self._timer.cancel()
        if trainer and trainer.process.poll() is not None:  # this must cost no job an attempt
            trainer.kill()
            return None
        return trainer

    def keep(self, trainer: _Trainer, seconds: float) -> None:
        with self._lock:
            if seconds and self._trainer is None:
                self._trainer = trainer
                self._timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self.dismiss)
                self._timer.daemon = True
                self._timer.start()
                return
        trainer.kill()

    def dismiss(self) -> None:
        if trainer := self.take():
            trainer.kill()


_waiting = _Waiting()


def _describe_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return (
            "the training process was killed, most likely for lack of memory: lower "
            "EVERCLASS_MEMORY_BUDGET_GB or the recipe's batch size"
        )
    return f"the training process ended with status {code} (see the worker's log)"
