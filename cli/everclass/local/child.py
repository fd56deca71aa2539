"""One supervised process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from everclass.local import tether
from everclass_core.process.machine import WORKER_NICENESS, make_session_give_way

_MAX_BACKOFF_SECONDS = 30.0
_HEALTHY_AFTER_SECONDS = 30.0


class Child:
    def __init__(
        self, name: str, command: list[str], environment: dict[str, str], logs: Path, lock: int
    ) -> None:
        self.name = name
        self.log = logs / f"{name}.log"
        self._command = command
        self._environment = environment
        self._lock = lock
        self._backoff = 0.0
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        self._started_at = time.monotonic()
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", tether.__file__, str(os.getpid()), *self._command],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only `up`, which stops them in order
                pass_fds=[self._lock],  # the folder stays locked until the last of them is gone
            )
        if self.name == "worker":
            make_session_give_way(self._process.pid, WORKER_NICENESS)

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    def last_words(self) -> str:
        lines = (
            self.log.read_bytes()[self._log_start :].decode(errors="replace").strip().splitlines()
        )
        return lines[-1] if lines else ""

    def keep_running(self) -> bool:
        """Restart it if it has ended, later each time that it soon ends again.

        Returns whether it has only just been found dead.
        """
        if not self.ended:
            return False
        now = time.monotonic()
        if self._restart_at is None:
            self._kill_group()
            was_healthy = now - self._started_at > _HEALTHY_AFTER_SECONDS
            self._backoff = 0 if was_healthy else min(2 * self._backoff + 0.5, _MAX_BACKOFF_SECONDS)
            self._restart_at = now + self._backoff
            return True
        if now >= self._restart_at:
            self._restart_at = None
            self._start()
        return False

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def wait_until_gone(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(tether.GRACE_SECONDS + 2)
        if self._restart_at is None:  # otherwise done already, and the id may be another's now
            self._kill_group()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
