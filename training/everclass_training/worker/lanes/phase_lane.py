"""Work that needs torch, in a child process: phases and rebuilds."""

import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from everclass_core.blobs.store import Mismatch
from everclass_core.cache.arrays import untrimmed
from everclass_core.cache.work_files import cache_root, checkpoint_folder
from everclass_core.classifiers.registry import siblings_of
from everclass_core.errors import DamagedBlob, NotFound
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.samples import Exemplars, samples_of
from everclass_core.index.catalog.splits import training_images
from everclass_core.index.jobs import claims
from everclass_core.index.jobs.queue import unlearned_batches
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.index.upgrades import stored_tables
from everclass_core.index.versions.publishing import Snapshot, set_start
from everclass_core.index.versions.retention import blobs_of_base
from everclass_core.process.machine import gpu_present
from everclass_core.records.jobs import PhasePlan, Rebuild
from everclass_core.records.versions import UNNUMBERED, Base
from everclass_core.settings import Settings
from everclass_training.recipes.recipe import builtin_names
from everclass_training.worker.child.messages import (
    PhaseRequest,
    Request,
    StartRequest,
    StartResult,
)
from everclass_training.worker.child.process import RunChild, Watch, run_child
from everclass_training.worker.lanes.heartbeat import Heartbeat
from everclass_training.worker.lanes.planner import Planner
from everclass_training.worker.publishing.embeddings import Embedder
from everclass_training.worker.publishing.predictor import Predictor
from everclass_training.worker.publishing.publisher import Publisher
from everclass_training.worker.publishing.selection import own_head_fits
from everclass_training.worker.settling import settle

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _PhaseInputs:
    request: PhaseRequest
    batches: list[int]
    revision: int


@dataclass(frozen=True)
class _PhaseOutput:
    base: Base
    exemplars: Exemplars


class PhaseLane:
    def __init__(self, settings: Settings, index: Index, run: RunChild | None = None) -> None:
        self._run = run or partial(run_child, settings)
        self._settings = settings
        self._index = index
        self._embedder = Embedder(settings, index)
        self._own_recipes: dict[str, dict[str, Any]] = {}

    def settle_recipe(
        self, recipe: str | dict[str, Any] | None = None, watch: Watch = lambda _: None
    ) -> None:
        """Fits a recipe, or else the worker's, to the model that it finds."""
        live = self._index.live_version()
        base = self._index.working_base(live)
        recipe = recipe or self._settings.recipe
        starts = [] if live else self._whole_starts()
        if base and not live and base not in starts:
            recipe = recipe or stored_tables(base) | {"extends": None}
        request = StartRequest(recipe=recipe, starts=starts, present=base, in_use=bool(live))
        result = self._settle(request, watch)
        base = set_start(self._index, result.start) if result.start else base
        assert base is not None
        self._own_recipes = {base.origin: result.recipe}
        self._index.transact(lambda tx: tx.recipes.add(builtin_names()))
        log.info("Learning with the recipe %s", result.recipe["name"])

    def work(self, claim: claims.Claim, heartbeat: Heartbeat) -> None:
        rebuild = claim.jobs[0].rebuild
        start = self._start_for(rebuild, heartbeat) if rebuild else None
        # The head lane trims the cache after each job, and would take a phase's inputs with it.
        with untrimmed(cache_root(self._settings)):
            plan = self._index.read(partial(self._plan, claim, start))
            trained = (
                self._train(claim, plan, heartbeat) if isinstance(plan, _PhaseInputs) else plan
            )
            if trained is None:
                claims.finish(self._index, claim)
            else:
                predictor = Predictor(self._embedder, heartbeat)
                publisher = Publisher(self._settings, self._index, predictor, claim)
                publisher.publish(trained.base, trained.exemplars)
        shutil.rmtree(checkpoint_folder(self._settings), ignore_errors=True)

    def _plan(
        self, claim: claims.Claim, start: Base | None, state: State
    ) -> _PhaseInputs | _PhaseOutput | None:
        """A phase to run, a base that needs none, or nothing to publish."""
        catalog, parent = Catalog(state), start or state.working_base(state.live_version())
        assert parent is not None
        if parent.frozen:
            return _PhaseOutput(start, {}) if start else None
        batches = Snapshot.of(state, []).covers if start else claim.batches
        before = catalog.remaining(catalog.absorbed_by(parent))
        absorbed = list(dict.fromkeys([*before, *batches]))
        if earlier := _base_made_in_pause(state, claim, parent, absorbed):
            return _PhaseOutput(earlier, state.exemplars(earlier))
        stored = state.exemplars(parent)
        if not (images := training_images(catalog, batches, before)):
            if unlearned_batches(state).keys().isdisjoint(batches):
                return None
            # Other batches brought the same images, so the parent has absorbed these as well.
            head = parent.head if own_head_fits(state, parent) else None
            same = parent.but(id=UNNUMBERED, parent=parent.id, head=head, absorbed=absorbed)
            return _PhaseOutput(same.but(revision=state.revision()), stored)
        remaining = samples_of(catalog, parent, stored, before).exemplars
        # Edits may have moved exemplars to a class that the parent has no row for.
        moved = {
            key: each for each, keys in remaining.items() if each not in stored for key in keys
        }
        request = PhaseRequest(
            recipe=self._recipe_for(parent),
            parent=parent,
            exemplars={each: remaining[each] for each in stored if each in remaining},
            images=moved | images,
            absorbed=absorbed,
        )
        return _PhaseInputs(request, batches, state.revision())

    def _train(
        self, claim: claims.Claim, training: _PhaseInputs, heartbeat: Heartbeat
    ) -> _PhaseOutput:
        planner = Planner(self._settings, Predictor(self._embedder, heartbeat), training.request)
        if plan := planner.plan():
            log.info("Batches %s. %s", training.batches, plan.reason)
            claims.note_plan(self._index, claim, PhasePlan(phase=plan.phase, reason=plan.reason))
        if plan and plan.phase == "none":
            result = planner.absorb()
        else:
            phase = training.request.but(plan=plan)
            request = Request(job_ids=tuple(job.id for job in claim.jobs), phase=phase)
            answer = self._run(request, heartbeat.watch)
            assert answer.phase is not None
            result = answer.phase
            log.info("Batches %s: trained on %s", training.batches, result.device)
        if result.carried:
            self._index.shards.add(result.base, result.carried, carried=True)
        if result.embeddings:
            self._index.shards.add(result.base, result.embeddings)
        kept = self._index.images.many(key for keys in result.exemplars.values() for key in keys)
        base = result.base.but(
            fitted_to=training.batches,
            revision=training.revision,
            exemplar_count=len(kept),
            exemplar_bytes=sum(image.size for image in kept.values()),
        )
        return _PhaseOutput(base, result.exemplars)

    def _start_for(self, rebuild: Rebuild, heartbeat: Heartbeat) -> Base:
        present = self._index.working_base(self._index.live_version())
        assert present is not None
        recipe = rebuild.recipe or self._recipe_for(present) | {"extends": None}
        request = StartRequest(
            recipe=recipe, starts=self._whole_starts(), present=None, in_use=False
        )
        result = self._settle(request, heartbeat.watch)
        assert result.start is not None
        if rebuild.recipe:  # it may be the very one that this worker's own recipe took over from
            self._own_recipes.pop(result.start.origin, None)
        return set_start(self._index, result.start)

    def _settle(self, request: StartRequest, watch: Watch) -> StartResult:
        """Loads torch only to export, or to ask it whether a GPU works when that matters."""
        device = self._settings.device
        for cuda in (False, True) if device != "cpu" and gpu_present() else (False,):
            if settle(request, cuda=cuda) is None and (start := self._borrow(request, cuda)):
                request = request.but(starts=[*request.starts, start])
        result = settle(request, cuda=False) if device != "cuda" else None
        if result and result.start and device == "auto" and gpu_present():
            result = None  # a new start takes the backbone that suits the device
        result = result or self._run(Request(start=request), watch).start
        assert result is not None
        return result

    def _borrow(self, request: StartRequest, cuda: bool) -> Base | None:
        """Copies a start from another classifier, so that the two share a trunk. A start has seen
        no image."""
        for store in siblings_of(self._settings):
            found = settle(request.but(starts=_starts_of(store.index)), cuda=cuda)
            if found and found.start:
                with suppress(DamagedBlob, NotFound, Mismatch):  # the other's trouble
                    for digest in blobs_of_base(found.start):
                        self._embedder.blobs.take(store, digest)
                    return found.start
        return None

    def _recipe_for(self, base: Base) -> dict[str, Any]:
        return self._own_recipes.get(base.origin) or stored_tables(base)

    def _whole_starts(self) -> list[Base]:
        """The starts that are whole. One that has lost a blob is fetched and exported again."""
        find = self._embedder.blobs.find
        return [base for base in _starts_of(self._index) if all(map(find, blobs_of_base(base)))]


def _starts_of(index: Index) -> list[Base]:
    return [each for each in index.bases.all() if each.trunk_onnx and not each.phases]


def _base_made_in_pause(
    state: State, claim: claims.Claim, parent: Base, absorbed: list[int]
) -> Base | None:
    """The very base that this phase would make, if a pause kept it from going live."""
    made = claim.jobs[0].full
    if made is None or made.version is None or made.outcome != "ready":
        return None
    base = state.bases[state.versions[made.version].base]
    same = (base.parent, Catalog(state).absorbed_by(base)) == (parent.id, absorbed)
    return base if same else None
