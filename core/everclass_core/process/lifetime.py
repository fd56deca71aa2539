"""Ties a process's life to its parent's, however the parent ends."""

import os
import threading
import time
from collections.abc import Callable


def when_orphaned(parent_pid: int, action: Callable[[], object]) -> None:
    """The parent passes its own pid, since it may be gone before the child can ask."""

    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.1)
        action()

    threading.Thread(target=watch, name="orphan-watch", daemon=True).start()
