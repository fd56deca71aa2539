"""The Celery app. A message only wakes a worker; the job's record in the index is the truth."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError
from redis.connection import parse_url

from everclass_core.classifiers.own_settings import home_of
from everclass_core.index.transactions.connection import redis_url
from everclass_core.records.jobs import Lane
from everclass_core.records.record import FORMAT
from everclass_core.settings import Settings

WAKE = "everclass.wake"


def make_celery(settings: Settings) -> Any:
    """Makes the app of a deployment's workers, which is the same for all its classifiers."""
    url, tls = _for_celery(redis_url(settings))
    app = Celery("everclass", set_as_current=False)
    app.conf.update(
        broker_url=url,
        broker_use_ssl=tls,
        broker_transport_options={
            "global_keyprefix": f"{home_of(settings)}:{FORMAT}:celery:",
            "socket_connect_timeout": 2,
            "socket_timeout": 5,
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,  # a demoted server answers a waiting worker with an error
        task_default_queue="work",
        task_ignore_result=True,
        task_publish_retry=False,
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
    )
    return app


def _for_celery(url: str) -> tuple[str, dict[str, Any] | None]:
    """The index's URL as a broker's, and its TLS options.

    Celery fails on redis-py's other options, and accepts any certificate unless it is told not to.
    """
    if url.startswith("unix://"):
        return url.replace("unix://", "redis+socket://", 1).replace("?db=", "?virtual_host="), None
    parts, options = urlsplit(url), parse_url(url)
    login = ":".join(quote(options.get(name, ""), safe="") for name in ("username", "password"))
    address = parts.netloc.rpartition("@")[2]
    tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
    return (
        f"{parts.scheme}://{login}@{address}/{options.get('db', 0)}",
        {"ssl_cert_reqs": "required"} | tls if parts.scheme == "rediss" else None,
    )


def wake_worker(app: Any, lane: Lane = Lane.HEAD) -> None:
    """Failing is harmless: workers send again for any job that is left waiting."""
    # A connection of its own, since a pooled one would stay on a demoted server after a failover.
    with suppress(OperationalError, RedisError), app.connection_for_write() as connection:
        app.send_task(WAKE, args=[lane.value], connection=connection)
