"""Follows a classifier's live version: load and warm it beside the old one, then switch."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from redis import RedisError

from everclass_core.errors import DamagedBlob, EverclassError, Unavailable
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.transactions.index import Index
from everclass_core.index.versions.history import kept_version
from everclass_core.inference.loading import LoadedModel, ModelLoader
from everclass_core.records.versions import Version
from everclass_core.settings import Settings
from everclass_serving.inference.dtype_choice import DtypeChoice, DtypeChooser
from everclass_serving.inference.residents import Resident, Residents
from everclass_serving.metrics.process import ClassifierMetrics

log = logging.getLogger(__name__)

MAX_OTHER_VERSIONS = 4
"""Loaded beside a classifier's live one, so that no caller crowds the other classifiers out."""
_RETRY_SECONDS = 5.0
_CATCH_UP_SECONDS = 30.0


class Switcher:
    """Holds the models that this process has loaded for one classifier.

    The live one is replaced when another goes live. While it is unloaded, only its record is.
    """

    def __init__(
        self,
        settings: Settings,
        index: Index,
        loader: ModelLoader,
        residents: Residents,
        metrics: ClassifierMetrics,
        *,
        on_unload: Callable[[], None] | None,
    ) -> None:
        """Without `on_unload`, the live version is loaded at once, and stays so."""
        self.choice: DtypeChoice | None = None
        self.load_error: str | None = None
        self.live: Version | None = None  # as last read
        self.copied: Version | None = None  # the last live one that is on this machine's disk
        self._index = index
        self._loader = loader
        self._chooser = DtypeChooser(settings, index, loader)
        self._stored_dtype = ""  # of the live version
        self._residents = residents
        self.metrics = metrics
        self._on_unload = on_unload
        self._always_loaded = on_unload is None
        self._found_no_version = False
        self._lock, self._others_lock = threading.Lock(), threading.Lock()
        self._waking, self._loading_other = asyncio.Lock(), asyncio.Lock()
        self._others: dict[int, LoadedModel] = {}
        self._used_at: dict[int | None, float] = {}
        self._failed: tuple[int, float, str] | None = None  # the version, until when, and why
        self._choose_at = 0.0
        residents.add(self)

    @property
    def model(self) -> LoadedModel | None:
        """The served model, if it is loaded."""
        choice = self.choice
        return choice.model if choice else None

    @property
    def serving(self) -> int | None:
        """The version that answers the next request, unless it then fails to load."""
        version = model.version if (model := self.model) else None if self.load_error else self.live
        return version.id if version else None

    @property
    def ready(self) -> bool:
        """Whether it can classify, or there is no version yet and uploads must reach it.

        A process whose former version still serves stays ready. Otherwise one version that does
        not load would take every replica out of service.
        """
        return self.model is not None or self._found_no_version

    async def model_for(self, number: int | None = None) -> LoadedModel:
        """The served model, or any kept version's, which is loaded if need be.

        A request calls this once, so that one version answers all of it.
        """
        if model := self.loaded(number):
            return model
        if number is None and self.live is None:
            raise self.no_model()
        # In turns, so that a classifier's callers never fill the threads that load for all.
        async with self._waking if number is None else self._loading_other:
            return self.loaded(number) or await self._residents.in_thread(self.load, number)

    def load(self, number: int | None = None) -> LoadedModel:
        """As `model_for`, for a thread."""
        if model := self.loaded(number):
            return model
        if number is None:
            return self._wake()
        if self.choice is None and self.serving == number:
            self._wake()
        return self.loaded(number) or self.load_aside(kept_version(self._index, number))

    def load_aside(self, version: Version) -> LoadedModel:
        """Loads a version without serving it, and keeps it a while, as calls come in runs."""
        with self._others_lock:
            if model := self.loaded(version.id):
                return model
            model = self._load(version).model
            by_use = sorted(self._others, key=lambda number: -self._used_at.get(number, 0))
            for number in by_use[MAX_OTHER_VERSIONS - 1 :]:
                self.unload(number)
            self._used_at[version.id], self._others[version.id] = time.monotonic(), model
        self._residents.make_room()
        return model

    def check_loads(self, version: Version) -> None:
        self.load_aside(version)

    def catch_up(self) -> None:
        """Switches to the live version now. A route does so before it reports a promotion."""
        if self._lock.acquire(timeout=_CATCH_UP_SECONDS):
            try:
                self._switch_if_behind()
            finally:
                self._lock.release()
        if self._others:
            for number in self._others.keys() & self._index.retired.all():
                self.unload(number)

    def choose_again(self) -> None:
        """Switches to a variant once it has passed. No new version waits for this."""
        if (present := self.choice) is None or time.monotonic() < self._choose_at:
            return
        version = present.model.version
        if not present.provisional and self._chooser.variant_of(version) == present.variant:
            return
        self._choose_at = time.monotonic() + _RETRY_SECONDS
        choice = self._load(version, may_time=True)
        with self._lock:
            if self.choice is present:
                self._serve(choice)
        if not choice.provisional:
            self._choose_at = 0

    def residents(self) -> Iterator[Resident]:
        for number, model in [(None, self.model), *self._others.copy().items()]:
            if model is not None:
                stays = number is None and self._always_loaded
                yield Resident(self, number, model, self._used_at.get(number, 0), stays)

    def unload(self, number: int | None = None) -> None:
        """Lets go of the served model, or of another. Requests that have it keep it."""
        if number is not None:
            self._others.pop(number, None)
            self._used_at.pop(number, None)
        elif self._lock.acquire(blocking=False):  # or else it is in use
            self.choice = None
            self.metrics.note_unloaded(self.live.id if self.live else None)
            self._lock.release()
            if self._on_unload:
                self._on_unload()

    def close(self) -> None:
        with self._lock:
            self.choice = self.live = None
            self.metrics.note_unloaded(None)
        self._others.clear()
        if self._on_unload:
            self._on_unload()

    def loaded(self, number: int | None = None) -> LoadedModel | None:
        """The served model or that version's, if it is in memory. This counts as a use."""
        model = self.model
        if number is None or (model and model.version.id == number):
            number = None
        else:
            model = self._others.get(number)
        if model:
            self._used_at[number] = time.monotonic()
        return model

    def _wake(self) -> LoadedModel:
        with self._lock:
            if self.choice is None and self.live:
                self._switch_to(self.live, may_time=False)
            if self.choice is None and self.live and self.copied not in (None, self.live):
                with suppress(EverclassError):  # it would still serve, had it stayed loaded
                    self._serve(self._load(self.copied or self.live))
            model = self.loaded()
        if model is None:
            raise self.no_model()
        self._residents.make_room()
        return model

    def no_model(self) -> Unavailable:
        advice = "There is no model yet: upload images of two classes or more."
        if self.live:
            advice = f"Version {self.live.id} is still loading: try again in a moment."
        return Unavailable("no_model", self.load_error or advice)

    def _switch_if_behind(self) -> None:
        wanted = self._index.current.get()
        self._found_no_version = wanted is None
        if wanted is None:
            self.load_error = None
            return
        if self.live is None or self.live.id != wanted:
            live = self._index.versions[wanted]
            self._stored_dtype = self._index.bases[live.base].dtype
            self.live, self.load_error = live, None
        if self.model and self.model.version.id == wanted:
            self.load_error = None
        elif self.choice or self._always_loaded or self.load_error:
            self._switch_to(self.live, may_time=self.choice is None)
        else:
            self.metrics.note_unloaded(wanted)

    def _switch_to(self, version: Version, *, may_time: bool) -> None:
        if self._failed and self._failed[0] == version.id and time.monotonic() < self._failed[1]:
            self.load_error = self._failed[2]
            return
        try:
            choice = self._load(version, may_time=may_time)
        except EverclassError as error:
            if error.message != self.load_error:
                log.error("%s", error.message)
            self._failed = (version.id, time.monotonic() + _RETRY_SECONDS, error.message)
            self.load_error = error.message
        else:
            self._serve(choice)
            self.load_error = None

    def _serve(self, choice: DtypeChoice) -> None:
        before, self.choice = self.choice, choice
        number, provider = choice.model.version.id, choice.model.trunk.provider
        self._used_at.setdefault(None, time.monotonic())
        self.unload(number)
        self.metrics.note_serving(number, provider, choice.dtype)
        if not before or (before.model.version.id, before.dtype) != (number, choice.dtype):
            log.info("Serving version %d on %s in %s", number, provider, choice.dtype)

    def _choose(self, version: Version, may_time: bool) -> DtypeChoice:
        try:
            return self._chooser.choose(version, self.choice, may_time=may_time)
        except RedisError:
            if self.choice or version not in (self.live, self.copied):
                raise
        model, reason = self._loader.load(version), "Redis was away when it was loaded."
        return DtypeChoice(model, self._stored_dtype, reason, None, provisional=True)

    def _load(self, version: Version, *, may_time: bool = False) -> DtypeChoice:
        try:
            with self._residents.loading():
                choice = self._choose(version, may_time)
                self._residents.watch(choice.model)
                return choice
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
