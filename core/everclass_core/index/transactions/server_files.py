"""Redis's own files, which keep what was overwritten until they are written afresh."""

import time
from typing import Any

from redis import ResponseError

from everclass_core.index.transactions.index import Index

_PATIENCE_SECONDS = 120
_BUSY = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")


def rewrite_server_files(index: Index) -> str | None:
    """Returns why some may still hold earlier values, or None if none does."""
    redis = index.keyspace.redis
    try:
        info = redis.info("persistence")
        if info["aof_enabled"]:
            _run(redis, "BGREWRITEAOF", "aof_last_bgrewrite_status")
        # A server that keeps no snapshot must not be given one.
        loaded_one = not info["aof_enabled"] and info.get("rdb_last_load_keys_loaded")
        if loaded_one or info.get("rdb_saves") or redis.config_get("save").get("save"):
            _run(redis, "BGSAVE", "rdb_last_bgsave_status")
        replicas = redis.info("replication")["connected_slaves"]
    except (ResponseError, _NotWritten) as error:  # a hosted Redis may refuse these commands
        return str(error).strip()
    return "it has replicas, which keep files of their own" if replicas else None


class _NotWritten(Exception):
    pass


def _run(redis: Any, command: str, status: str) -> None:
    """Runs a rewrite. One that is already running began too early, so it is waited out."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        _await_idle(redis, deadline)
        try:
            redis.execute_command(command)
            break
        except ResponseError as error:
            if not any(words in str(error) for words in ("in progress", "child process")):
                raise
    if _await_idle(redis, deadline)[status] != "ok":
        raise _NotWritten(f"{command} failed")


def _await_idle(redis: Any, deadline: float) -> dict[str, Any]:
    while time.monotonic() < deadline:
        info: dict[str, Any] = redis.info("persistence")
        if not any(info.get(each) for each in _BUSY):
            return info
        time.sleep(0.05)
    raise _NotWritten(f"it was still writing after {_PATIENCE_SECONDS} seconds")
