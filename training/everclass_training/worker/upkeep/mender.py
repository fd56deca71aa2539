"""Making lost graphs, heads and breakdowns again. Weights come only from a backup or a rebuild."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from everclass_core.blobs.store import Store
from everclass_core.errors import EverclassError
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions import mending, retention
from everclass_core.maintenance.damage import describe
from everclass_core.records.versions import Version
from everclass_core.settings import Settings
from everclass_training.worker.child.messages import Event, Request
from everclass_training.worker.child.process import run_child
from everclass_training.worker.lanes.heartbeat import Heartbeat, Stopping
from everclass_training.worker.publishing import selection
from everclass_training.worker.publishing.embeddings import Embedder
from everclass_training.worker.publishing.evaluation import evaluate
from everclass_training.worker.publishing.fitting import calibrate, fit
from everclass_training.worker.publishing.predictor import Predictor
from everclass_training.worker.publishing.selection import FittingSet, Model, ScoringSet

log = logging.getLogger(__name__)

_one_at_a_time = threading.Lock()


class Mender:
    """Makes lost blobs again. It needs no lease, since two workers would write the same ones."""

    def __init__(self, settings: Settings, index: Index, stopping: threading.Event) -> None:
        self._settings = settings
        self._index = index
        self._blobs = Store(settings)
        self._heartbeat = _NoLease(stopping)

    def store_is_there(self) -> bool:
        """Whether the store has anything. If not, as on an unmounted disk, no one blob is to
        blame."""
        return any(map(self._blobs.find, retention.model_blobs(self._index)))

    def inspect(self) -> set[str]:
        """The bad blobs among the live version's, and among all heads and breakdowns."""
        index, live = self._index, self._index.live_version()
        digests = retention.blobs_of_version(index, live) if live else set()
        for version in retention.kept_versions(index):
            digests |= {version.head, index.evaluations[version.id].breakdown or version.head}
        return self._unreadable(digests)

    def mend(self, suspects: set[str]) -> set[str]:
        """Makes them again or gives up what needs them. Returns those still needed and bad."""
        with _one_at_a_time:
            if not self._still_lost(suspects) or not self.store_is_there():
                return self._still_lost(suspects)
            lost = self._unreadable(retention.model_blobs(self._index))  # damage seldom comes alone
            for damage in describe(self._index, lost):
                log.warning("%s is missing or damaged", damage.what)
            self._remake_graphs(lost)
            self._remake_heads(self._still_lost(lost))
            self._remake_breakdowns(self._still_lost(lost))
            # Other lost blobs wait for a backup's copy, since their versions may still serve.
            mending.give_up(self._index, self._still_lost(lost & suspects))
            for damage in describe(self._index, still_lost := self._still_lost(lost)):
                log.error("%s", damage.message)
            return suspects & still_lost

    def _unreadable(self, digests: set[str]) -> set[str]:
        return {digest for digest in digests if self._blobs.find(digest) is None}

    def _still_lost(self, digests: set[str]) -> set[str]:
        return self._unreadable(digests & retention.model_blobs(self._index))

    def _remake_graphs(self, lost: set[str]) -> None:
        for number in sorted(base.id for base in retention.kept_bases(self._index)):
            base = self._index.bases[number]  # read again: its trunk may have been replaced
            graphs = self._unreadable({base.trunk_onnx, base.top_onnx} & lost)
            if graphs and lost.isdisjoint({base.trunk_weights, base.learner_weights}):
                with _logging_failure():
                    request = Request(remake=base)
                    remade = run_child(self._settings, request, self._heartbeat.watch).remade
                    mending.replace_graphs(self._index, remade or {})
                lost = lost - graphs  # a second try would fail as the first did

    def _remake_heads(self, lost: set[str]) -> None:
        index, live = self._index, self._index.live_version()
        mending.drop_own_heads(index, lost)
        predictor = Predictor(Embedder(self._settings, index), self._heartbeat)
        versions = {each.head: each for each in retention.kept_versions(index)}
        for head, version in (versions | ({live.head: live} if live else {})).items():
            if head not in lost:
                continue
            with _logging_failure():
                fitting, scoring = index.read(partial(_select, version))
                model = fit(predictor, fitting)  # from the same images, this stores the same head
                if version == live and model.version.head != head:
                    model = calibrate(predictor, model, scoring)
                    evaluation = evaluate(predictor, model, scoring)
                    baseline = index.evaluations[version.id].baseline
                    evaluation = evaluation.but(baseline=baseline)
                    successor = model.version.but(base=version.base)
                    mending.replace_live_head(index, head, successor, evaluation)
        mending.give_up(index, self._unreadable(lost & versions.keys()))

    def _remake_breakdowns(self, lost: set[str]) -> None:
        index = self._index
        predictor = Predictor(Embedder(self._settings, index), self._heartbeat)
        for version in retention.kept_versions(index):
            if (former := index.evaluations[version.id].breakdown) in lost:
                with _logging_failure():
                    scoring = index.read(partial(_select_for_scoring, version))
                    model = Model(index.bases[version.base], version)
                    if new := evaluate(predictor, model, scoring).breakdown:
                        retention.replace_breakdown(index, former, new)


def _select(version: Version, state: State) -> tuple[FittingSet, ScoringSet]:
    base, covers = state.bases[version.base], Catalog(state).remaining(version.covers)
    fitting = selection.select_for_fitting(Catalog(state), base, state.exemplars(base), covers)
    return fitting, _select_for_scoring(version.but(covers=covers, classes=fitting.classes), state)


def _select_for_scoring(version: Version, state: State) -> ScoringSet:
    """Selects what to score, less the baseline of forgetting, which may be damaged too."""
    scoring = selection.select_for_scoring(Catalog(state), version.covers, version.classes)
    return replace(scoring, baseline=None)


@contextmanager
def _logging_failure() -> Iterator[None]:
    """Logs a failure, so that one blob that cannot be made again does not hold up the others."""
    try:
        yield
    except EverclassError as error:
        if error.code == "blob_store_unavailable":
            raise  # nothing may be given up for a fault that will pass
        log.error("Cannot make a blob again. %s", error.message)


class _NoLease(Heartbeat):
    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping

    def watch(self, event: Event) -> None:
        if self._stopping.is_set():
            raise Stopping

    def report(self, stage: str, done: int, total: int, loss: float | None = None) -> None:
        self.watch(Event())
