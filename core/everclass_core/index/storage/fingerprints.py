"""The fingerprints of untrained weights files. Each follows from its file, so no step needs one."""

import json
from typing import Any


class Fingerprints:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._key = prefix + "fingerprints"

    def all(self) -> dict[str, list[float]]:
        """By the file's digest."""
        return {digest: json.loads(text) for digest, text in self._redis.hgetall(self._key).items()}

    def put(self, digest: str, fingerprint: list[float]) -> None:
        self._redis.hset(self._key, digest, json.dumps(fingerprint))
