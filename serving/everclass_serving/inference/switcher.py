"""Follows the live version: load and warm it beside the old one, then switch."""

import logging
import threading
import time
import weakref
from collections.abc import Callable

from redis import RedisError

from everclass_core.errors import DamagedBlob, EverclassError, Unavailable
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.transactions.index import Index
from everclass_core.inference.loading import LoadedModel
from everclass_core.process.machine import return_freed_memory
from everclass_core.records.versions import Version
from everclass_serving.inference.dtype_choice import DtypeChoice, DtypeChooser
from everclass_serving.inference.queue import InferenceQueue
from everclass_serving.metrics.process import note_dtype, note_serving

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 5.0
_CATCH_UP_SECONDS = 30.0


class Switcher:
    """Holds the model that this process serves, and replaces it when another goes live."""

    def __init__(self, index: Index, chooser: DtypeChooser, queue: InferenceQueue) -> None:
        self.choice: DtypeChoice | None = None
        self.load_error: str | None = None
        self._index = index
        self._found_no_version = False
        self._chooser = chooser
        self._queue = queue
        self._lock, self._aside_lock = threading.Lock(), threading.Lock()
        self._aside: LoadedModel | None = None
        self._failed: tuple[int, float] | None = None  # the version, and when to try it again
        self._former: Callable[[], LoadedModel | None] | None = None
        self._stopped = threading.Event()

    @property
    def model(self) -> LoadedModel | None:
        """The served model. A request reads this once, so that one version answers all of it."""
        choice = self.choice
        return choice.model if choice else None

    @property
    def ready(self) -> bool:
        """Whether it can classify, or there is no version yet and uploads must reach it.

        A process whose former version still serves stays ready. Otherwise one version that does
        not load would take every replica out of service.
        """
        return self.model is not None or self._found_no_version

    def start(self) -> None:
        self._poll()
        threading.Thread(target=self._follow, name="switcher", daemon=True).start()
        threading.Thread(target=self._follow_variant, name="variant", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def catch_up(self) -> None:
        """Switches to the live version now. A route does so before it reports a promotion."""
        if self._lock.acquire(timeout=_CATCH_UP_SECONDS):
            try:
                self._switch_if_behind()
            finally:
                self._lock.release()

    def load_aside(self, version: Version) -> LoadedModel:
        """Loads a version without serving it. The last one is kept, as calls come in runs."""
        with self._aside_lock:
            if (model := self._aside) is None or model.version.id != version.id:
                model = self._aside = self._load(version).model
            return model

    def check_loads(self, version: Version) -> None:
        with self._lock:
            self._load(version)

    def _follow(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            self._poll()
            if self._former is not None and self._former() is None:  # its last request has ended
                self._former = None
                with self._lock, self._queue.lending_a_core():
                    return_freed_memory()

    def _follow_variant(self) -> None:
        """Switches to a variant when one passes, on a thread that no new version waits for."""
        pause = _POLL_SECONDS
        while not self._stopped.wait(pause):
            pause = _RETRY_SECONDS
            try:
                if self._choose_again():
                    pause = _POLL_SECONDS
            except RedisError:
                pause = 1
            except EverclassError as error:
                log.error("%s", error.message)
            except Exception:
                log.exception("Cannot read the live version's variant")

    def _choose_again(self) -> bool:
        """Chooses the dtype again if need be. Returns False if a later try may do better."""
        if (present := self.choice) is None:
            return True
        version = present.model.version
        if not present.provisional and self._index.variants.of(version) == present.variant:
            return True
        choice = self._load(version, may_time=True)
        with self._lock:
            if self.choice is present:
                self._serve(choice)
        return not choice.provisional

    def _poll(self) -> None:
        try:
            self.catch_up()
        except RedisError:
            self._stopped.wait(1)  # classifying needs no Redis; other routes report its absence
        except Exception:
            log.exception("Cannot read the live version")
            self._stopped.wait(_RETRY_SECONDS)

    def _switch_if_behind(self) -> None:
        wanted = self._index.current.get()
        self._found_no_version = wanted is None
        if wanted is None or (self.model and self.model.version.id == wanted):
            self.load_error = None
            return
        if self._failed and self._failed[0] == wanted and time.monotonic() < self._failed[1]:
            return
        try:
            choice = self._load(self._index.versions[wanted], may_time=self.choice is None)
        except EverclassError as error:
            self._failed = (wanted, time.monotonic() + _RETRY_SECONDS)
            if error.message != self.load_error:
                log.error("%s", error.message)
            self.load_error = error.message
        else:
            self._serve(choice)
            self.load_error = None

    def _serve(self, choice: DtypeChoice) -> None:
        before, self.choice, self._aside = self.choice, choice, None
        self._former = weakref.ref(before.model) if before else lambda: None
        number, provider = choice.model.version.id, choice.model.trunk.provider
        if is_swap := before is None or before.model.version.id != number:
            note_serving(number, provider)
        if is_swap or (before and before.dtype != choice.dtype):
            note_dtype(choice.dtype)
            log.info("Serving version %d on %s in %s", number, provider, choice.dtype)

    def _load(self, version: Version, *, may_time: bool = False) -> DtypeChoice:
        try:
            with self._queue.lending_a_core():
                return self._chooser.choose(version, self.choice, may_time=may_time)
        except RedisError:
            raise
        except DamagedBlob as error:
            DamageReports(self._index).add([error.digest])
            raise Unavailable(
                "version_does_not_load",
                f"Version {version.id} does not load. A worker has been asked to make its blob "
                f"{error.digest} again, which is missing or damaged. If this lasts, run "
                "`everclass check --repair`, which says what is lost.",
            ) from error
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise Unavailable(
                "version_does_not_load", f"Version {version.id} does not load. {error}"
            ) from error
