"""One classifier, as a worker holds it: its lanes, its upkeep, and what it last needed."""

import math
import threading
import time
from contextlib import AbstractContextManager, nullcontext

from everclass_core.blobs.store import Store
from everclass_core.classifiers.registry import Classifiers
from everclass_core.index.jobs import claims
from everclass_core.index.stores.analyses import advisory_lock
from everclass_core.index.stores.signs import Signs
from everclass_core.index.upgrades import stored_tables
from everclass_core.process.logs import log_context
from everclass_core.records.classifiers import DEFAULT_ID, Classifier
from everclass_core.records.jobs import Lane
from everclass_training.recipes.recipe import builtin_names
from everclass_training.worker.child.messages import Event
from everclass_training.worker.child.process import Watch
from everclass_training.worker.lanes.head_lane import HeadLane
from everclass_training.worker.lanes.heartbeat import Heartbeat
from everclass_training.worker.lanes.phase_lane import PhaseLane
from everclass_training.worker.lanes.runner import Runner
from everclass_training.worker.upkeep.chores import Upkeep

IDLE_SECONDS = 600


class Member:
    def __init__(
        self,
        classifiers: Classifiers,
        classifier: Classifier,
        stopping: threading.Event,
        webhook_gone: threading.Event,
    ) -> None:
        self.classifier = classifier
        self.is_default = classifier.id == DEFAULT_ID
        self.settings = settings = classifiers.settings_of(classifier)
        self.store = Store(settings)
        self.index = self.store.index
        self.upkeep = Upkeep(settings, self.index, stopping, webhook_gone)
        self.runners = {
            lane: Runner(settings, self.index, lane, self._work, stopping) for lane in Lane
        }
        self.signs: Signs | None = None
        self.changed_at = -math.inf
        self.wanted: set[Lane] = set()  # the lanes that have work and no worker
        self.fault: str | None = None  # why that cannot be told
        self.runs_elsewhere = False  # on another deployment's workers
        self.last_turn = dict.fromkeys(Lane, -math.inf)
        self.chores_due: dict[str, tuple[float, float]] = {}  # the last run, and the least pause
        self._classifiers = classifiers
        self._lanes: dict[Lane, HeadLane | PhaseLane] = {}
        self._tried_to_start = False
        self._opened_at = time.monotonic()
        self._unloaded_after: float | None = None

    @property
    def is_loaded(self) -> bool:
        return bool(self._lanes)

    def logging(self) -> AbstractContextManager[None]:
        return nullcontext() if self.is_default else log_context(classifier=self.classifier.name)

    def settle_recipe(self) -> None:
        """Fits the worker's own recipe to the default classifier."""
        phases = self._lanes[Lane.PHASE] = PhaseLane(self.settings, self.index)
        phases.settle_recipe()

    def unload(self) -> None:
        """Frees the graphs and embeddings that the lanes keep from job to job."""
        self._lanes = {}

    def unload_upkeep(self) -> None:
        """Frees what the chores keep from run to run, once each time that it has become idle."""
        is_idle = time.monotonic() - max(self.changed_at, self._opened_at) > IDLE_SECONDS
        if is_idle and not self.is_default and self._unloaded_after != self.changed_at:
            self._unloaded_after = self.changed_at
            self.upkeep.unload()

    def start_ahead(self) -> None:
        """Spares the first job the wait for a start. If this fails, that job says why."""
        if not self._tried_to_start and not self.is_default:
            self._tried_to_start = True
            if missing := set(builtin_names()).difference(self.index.recipes.all()):
                self.index.transact(lambda tx: tx.recipes.add(missing))
            self._start(lambda _: None)

    def _work(self, claim: claims.Claim, heartbeat: Heartbeat) -> None:
        if not self.is_default:
            self._start(heartbeat.watch)
        if (lane := self._lanes.get(claim.lane)) is None:
            kind = HeadLane if claim.lane is Lane.HEAD else PhaseLane
            lane = self._lanes[claim.lane] = kind(self.settings, self.index)
        lane.work(claim, heartbeat)

    def _start(self, watch: Watch) -> None:
        """Gives a new classifier the base to learn from. One thread of one worker does it."""
        if self._has_start():
            return
        keys = self.index.keyspace
        with advisory_lock(keys.redis, keys.prefix + "lease:start") as hold:
            while not hold():
                watch(Event())
                time.sleep(0.1)
            if self._has_start():
                return
            if (recipe := self.classifier.recipe) is not None:
                self._classifiers.check_recipe(recipe)  # the service may not have known the names
            else:
                home = Store(self._classifiers.settings_of(self._classifiers.default)).index
                base = home.working_base(home.live_version())
                recipe = stored_tables(base) | {"extends": None} if base else "default"

            def holding(event: Event) -> None:
                hold()
                watch(event)

            PhaseLane(self.settings, self.index).settle_recipe(recipe, holding)

    def _has_start(self) -> bool:
        return self.index.start.get() is not None or self.index.current.get() is not None
