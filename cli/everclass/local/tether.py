"""Runs a command that cannot outlive `everclass up`, even when `up` is killed outright.

Usage: tether.py PARENT_PID COMMAND..., as the leader of a new process group. It is run as a
plain script and imports nothing of Everclass, so that it stays small.
"""

import os
import signal
import subprocess
import sys
import time

GRACE_SECONDS = 8
ORPHAN_GRACE_SECONDS = 2


def main() -> None:
    parent, command = int(sys.argv[1]), sys.argv[2:]
    asked_to_stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: asked_to_stop.append(number))
    child = subprocess.Popen(command)
    while child.poll() is None and os.getppid() == parent and not asked_to_stop:
        time.sleep(0.1)
    child.terminate()
    try:
        sys.exit(child.wait(GRACE_SECONDS if asked_to_stop else ORPHAN_GRACE_SECONDS))
    except subprocess.TimeoutExpired:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
