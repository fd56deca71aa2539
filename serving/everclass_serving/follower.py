"""The threads that keep every classifier's context up to date. Their number is fixed."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from redis import RedisError

from everclass_core.errors import EverclassError, NotFound
from everclass_core.index.transactions.announcements import Listener
from everclass_core.index.transactions.commits import COUNTER
from everclass_core.process.logs import log_context
from everclass_core.records.versions import Version
from everclass_serving.context import Context

if TYPE_CHECKING:
    from everclass_serving.hub import Hub

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_LISTING_SECONDS = 1.0
_RETRY_SECONDS = 5.0
_SWAPS_AT_ONCE = 4
_GATHERING_SECONDS = 0.25  # so that one write to Redis serves many kept images

_Position = tuple[str | None, ...]


class Follower:
    """Hears of a new version at once, and of any other commit from one poll for all classifiers."""

    def __init__(self, hub: "Hub") -> None:
        self._hub = hub
        self._redis = hub.default.index.keyspace.redis
        self._stopped = threading.Event()
        self._list_at = 0.0
        self._copied: list[Version] | None = None
        self._threads = ThreadPoolExecutor(_SWAPS_AT_ONCE, "swap")
        self._seen = WeakKeyDictionary[Context, _Position]()
        self._swaps = WeakKeyDictionary[Context, Future[None]]()
        self._retry_at = WeakKeyDictionary[Context, float]()

    def start(self) -> None:
        """Returns once every classifier has been read, and the default one is loaded."""
        hub = self._hub
        with _logged("Cannot read the classifiers"):
            self._poll()
        for swap in list(self._swaps.values()):
            swap.result()
        self._threads.submit(self._load_trunks)
        threading.Thread(target=self._follow, name="follower", daemon=True).start()
        self._every(1, "tidy", hub.residents.tidy)
        self._every(1, "tally", self._for_each(Context.flush))
        self._every(0.5, "variant", self._for_each(lambda each: each.switcher.choose_again()))
        self._every(1, "copies", self._copy_live_versions)
        if hub.settings.review_size:
            keep = self._for_each(lambda each: each.observer.keep())
            self._every(_GATHERING_SECONDS, "observer", keep)

    def stop(self) -> None:
        self._stopped.set()

    def _follow(self) -> None:
        with Listener(self._redis) as listener:
            pause = 0.0
            while not self._stopped.wait(pause):
                pause = 1
                with _logged("Cannot read the classifiers"):
                    listener.wait(_POLL_SECONDS)
                    self._poll()
                    pause = 0

    def _poll(self) -> None:
        if time.monotonic() > self._list_at:
            with _logged("Cannot list the classifiers", unless_redis=True):
                self._hub.refresh()
            self._list_at = time.monotonic() + _LISTING_SECONDS
        contexts = self._hub.contexts()
        # The counter alone might come back to the same number after a restore.
        keys = [c.index.keyspace.prefix + key for c in contexts for key in (COUNTER, "current")]
        values = iter(self._redis.mget(keys))
        for context, *position in zip(contexts, values, values, strict=True):
            behind = self._seen.get(context) != tuple(position) or context.switcher.load_error
            busy = (swap := self._swaps.get(context)) and not swap.done()
            if behind and not busy and time.monotonic() > self._retry_at.get(context, 0):
                self._swaps[context] = self._threads.submit(self._catch_up, context, (*position,))

    def _catch_up(self, context: Context, position: _Position) -> None:
        with _about(context), _logged("Cannot read the live version"):
            try:
                context.catch_up()
                self._seen[context] = position
            except NotFound as error:
                if error.code != "no_such_classifier":
                    raise
                self._hub.refresh()
            except Exception as error:
                if not isinstance(error, RedisError):
                    self._retry_at[context] = time.monotonic() + _RETRY_SECONDS
                raise

    def _load_trunks(self) -> None:
        """Loads one classifier of each trunk, so that the others answer soon when first asked."""
        hub = self._hub
        by_trunk = {v.trunk_onnx: c for c in hub.contexts()[::-1] if (v := c.switcher.live)}
        for context in list(by_trunk.values())[: hub.settings.loaded_tops]:
            with _about(context), _logged("Cannot load the live version"):
                context.switcher.load()

    def _copy_live_versions(self) -> None:
        others = [each for each in self._hub.contexts() if not each.is_default]
        for context in others:
            switcher = context.switcher
            if (live := switcher.live) and live is not switcher.copied:
                with suppress(EverclassError, RedisError):  # loading it says what is wrong
                    if self._hub.copies.add(live, context.blobs):
                        switcher.copied = live
        # Not before all are read, or a start without Redis would delete every copy.
        if self._list_at and all(each.was_read for each in others):
            copied = [v for c in others for v in (c.switcher.copied, c.switcher.live) if v]
            if copied != self._copied:
                self._hub.copies.keep_only(copied)
                self._copied = copied

    def _for_each(self, step: Callable[[Context], None]) -> Callable[[], None]:
        def run() -> None:
            for context in self._hub.contexts():
                with _about(context), _logged("A step in the background failed", unless_redis=True):
                    step(context)

        return run

    def _every(self, seconds: float, name: str, step: Callable[[], None]) -> None:
        def repeat() -> None:
            while not self._stopped.wait(seconds):
                with _logged("A step in the background failed"):
                    step()

        threading.Thread(target=repeat, name=name, daemon=True).start()


@contextmanager
def _about(context: Context) -> Iterator[None]:
    with log_context(**({} if context.is_default else {"classifier": context.name})):
        yield


@contextmanager
def _logged(failure: str, *, unless_redis: bool = False) -> Iterator[None]:
    """Logs an error and goes on. Classifying needs no Redis; other routes report its absence."""
    try:
        yield
    except RedisError:
        if unless_redis:
            raise
    except EverclassError as error:
        log.error("%s", error.message)
    except Exception:
        log.exception(failure)
