"""Redis times a key by the wall clock, so setting the clock back prolongs every lease and lock."""

from typing import Any

_CAP = """
local left = redis.call('PTTL', KEYS[1])
if left > tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return left ~= -2
"""


def is_held(redis: Any, key: str, seconds: float) -> bool:
    """Whether the key exists. If it has over `seconds` left, it is cut back to that."""
    return bool(redis.eval(_CAP, 1, key, round(1000 * seconds)))
