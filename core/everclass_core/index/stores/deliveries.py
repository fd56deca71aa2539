"""Which notifications the webhook has yet to accept, and when each is due. Workers share them."""

import math
from typing import Any

# The first call starts from the present. New ones are due at once, in the order of their numbers.
_TAKE = """
local stored, now = tonumber(ARGV[1]), tonumber(redis.call('TIME')[1])
redis.call('SET', KEYS[1], stored, 'NX')
local queued = tonumber(redis.call('GET', KEYS[1]))
for number = queued + 1, stored do
  redis.call('ZADD', KEYS[2], number / 1e12, number)
  redis.call('SET', KEYS[1], number)
end
if redis.call('EXISTS', KEYS[3]) == 1 then return nil end
local due = redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now, 'LIMIT', 0, 1)[1]
if due then redis.call('ZADD', KEYS[2], now + ARGV[2], due) end
return due
"""
_POSTPONE = "redis.call('ZADD', KEYS[1], 'XX', redis.call('TIME')[1] + ARGV[2], ARGV[1])"


class Deliveries:
    def __init__(self, redis: Any, prefix: str, paused: str) -> None:
        """`paused` is a key that all classifiers share, as they do the webhook."""
        self._redis = redis
        self._queued, self._due, self._paused = prefix + "queued", prefix + "due", paused

    def begin(self) -> None:
        """Has a new classifier's notifications posted from the first, however late `take` comes."""
        self._redis.set(self._queued, 0)

    def end(self) -> None:
        """Has the next `take` start from the present again."""
        self._redis.delete(self._queued)

    def take(self, stored: int, seconds: int) -> int | None:
        """Takes the first of `stored` notifications that is due. It is due again after
        `seconds`."""
        number = self._redis.eval(_TAKE, 3, self._queued, self._due, self._paused, stored, seconds)
        return None if number is None else int(number)

    def postpone(self, number: int, seconds: float) -> None:
        self._redis.eval(_POSTPONE, 1, self._due, number, seconds)

    def pause(self, seconds: float) -> None:
        """Keeps all workers from taking any for that long."""
        self._redis.set(self._paused, "", px=math.ceil(1000 * seconds))

    def finish(self, number: int) -> None:
        self._redis.zrem(self._due, number)
