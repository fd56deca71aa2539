"""Telling services at once that a live version has changed. They also poll, so this may fail."""

from contextlib import suppress
from typing import Any, Self

from redis import RedisError, ResponseError

_CHANNEL = "everclass:live"


def announce(redis: Any) -> None:
    with suppress(RedisError):  # an ACL may forbid it, which is why it is no part of the commit
        redis.publish(_CHANNEL, "")


class Listener:
    def __init__(self, redis: Any) -> None:
        self._pubsub = redis.pubsub()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pubsub.close()

    def wait(self, seconds: float) -> None:
        """Returns at an announcement, or after `seconds`."""
        with suppress(ResponseError):  # refused once, it then only waits
            if not self._pubsub.subscribed:
                self._pubsub.subscribe(_CHANNEL)
            while self._pubsub.get_message(timeout=seconds):
                seconds = 0
