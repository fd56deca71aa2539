"""Connecting to Redis, with calls that fail promptly when it is down."""

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from everclass_core.errors import Invalid, Unavailable
from everclass_core.settings import Settings


def redis_url(settings: Settings) -> str:
    if settings.redis_url is None:
        raise Invalid("no_redis", "Set EVERCLASS_REDIS_URL to a Redis, or run `everclass up`.")
    return settings.redis_url.get_secret_value()


def connect(settings: Settings) -> Redis:
    try:
        return Redis.from_url(
            redis_url(settings),
            decode_responses=True,
            socket_connect_timeout=2,
            socket_timeout=20,  # indexing a batch of 200,000 images is one call
            retry=Retry(NoBackoff(), 1),  # once, for a pooled connection that outlived a restart
        )
    except ValueError:
        raise Invalid(
            "no_redis", "Fix EVERCLASS_REDIS_URL: it is a redis://, rediss:// or unix:// URL."
        ) from None


def redis_unavailable(error: RedisError) -> Unavailable:
    return Unavailable(
        "redis_unavailable",
        f"Redis does not answer ({str(error).rstrip('.')}): start it or fix EVERCLASS_REDIS_URL, "
        "then retry.",
    )
