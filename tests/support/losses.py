"""Losing an instance's index or its store."""

from contextlib import contextmanager
from pathlib import Path

from redis import Redis


def _redis(settings):
    return Redis.from_url(settings.redis_url.get_secret_value())


def empty_redis(settings):
    """Of this namespace alone, since tests share a server."""
    with _redis(settings) as redis:
        if keys := list(redis.scan_iter(f"{settings.namespace}:*", count=10_000)):
            redis.delete(*keys)


def snapshot_of_redis(settings):
    """Returns a call that takes Redis back to this moment."""
    with _redis(settings) as redis:
        dumped = {key: redis.dump(key) for key in redis.scan_iter(f"{settings.namespace}:*")}

    def go_back():
        empty_redis(settings)
        with _redis(settings) as redis:
            for key, value in dumped.items():
                redis.restore(key, 0, value)

    return go_back


@contextmanager
def unmounted(settings):
    """The store's folder is an empty mount point, and must still be empty afterwards."""
    folder = Path(settings.blob_url)
    away = folder.rename(folder.with_name(f"{folder.name}-away"))
    folder.mkdir()
    try:
        yield
    finally:
        folder.rmdir()
        away.rename(folder)


def as_a_release_left_it(settings):
    """Takes away the identity, which earlier releases did not write."""
    with _redis(settings) as redis:
        names = ("1:identity", "1:inherited-versions", "copy:commit")
        redis.delete(*(f"{settings.namespace}:{name}" for name in names))
    for path in Path(settings.blob_url, settings.namespace, "1").glob("*.json*"):
        path.unlink()
