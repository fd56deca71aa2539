"""Runs `everclass` commands, each in a fork of a process that has done their imports already."""

import atexit
import functools
import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

_ROOT = Path(__file__).parents[2]
in_use = threading.Lock()
"""Whoever calls `run_forked` holds it, since the server runs one command at a time."""


def run_forked(arguments, env):
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        request = [arguments, dict(env or os.environ), *map(str, (Path.cwd(), out, err))]
        server = _server()
        try:
            print(json.dumps(request), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:  # such as a test's timeout: a late answer must reach no other test
            _server.cache_clear()
            _stop(server)
            raise
        return subprocess.CompletedProcess(arguments, status, out.read_text(), err.read_text())


@functools.cache
def _server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen([sys.executable, "-m", __name__], cwd=_ROOT, process_group=0, **pipes)
    atexit.register(_stop, server)
    return server


def _stop(server):
    if server.poll() is None:
        os.killpg(server.pid, 9)
        server.communicate()


def _serve():
    import everclass_core.maintenance.checking
    import everclass_core.maintenance.restore  # noqa: F401

    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            os._exit(_become_command(*json.loads(line)))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_command(arguments, env, cwd, out, err):
    from everclass.main import main

    for number, path in enumerate((os.devnull, out, err)):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as end:
        return end.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


if __name__ == "__main__":
    _serve()
