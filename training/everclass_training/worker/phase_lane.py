"""Work that needs torch, in a child process: phases and rebuilds."""

import logging
import shutil
from collections.abc import Callable
from typing import Any

from everclass_core.index import claims
from everclass_core.index.catalog import training_images
from everclass_core.index.publishing import Snapshot, set_start
from everclass_core.index.store import Index
from everclass_core.records import Base, Rebuild
from everclass_core.settings import Settings
from everclass_training.learning.recipes import builtin_names
from everclass_training.worker.child import run_child
from everclass_training.worker.embeddings import Embedder
from everclass_training.worker.keeper import LeaseKeeper
from everclass_training.worker.messages import Event, PhaseRequest, Request, StartRequest
from everclass_training.worker.publisher import Publisher
from everclass_training.worker.samples import samples_of
from everclass_training.worker.workspace import checkpoint_folder

log = logging.getLogger(__name__)

RunChild = Callable[[Request, Callable[[Event], None]], Event]


class PhaseLane:
    def __init__(self, settings: Settings, index: Index, run: RunChild = run_child) -> None:
        self._run = run
        self._settings = settings
        self._index = index
        self._embedder = Embedder(settings, index)
        self._own_recipes: dict[str, dict[str, Any]] = {}

    def settle_recipe(self) -> None:
        """The worker's recipe holds for the model that it finds; a rebuild brings its own."""
        live = self._index.live_version()
        base = self._index.working_base(live)
        request = StartRequest(
            recipe=self._settings.recipe, starts=self._starts(), present=base, in_use=bool(live)
        )
        result = self._run(Request(start=request), lambda _: None).start
        assert result is not None
        base = set_start(self._index, result.start) if result.start else base
        assert base is not None
        self._own_recipes = {base.origin: result.recipe}
        self._index.redis.sadd(self._index.recipes_key, *builtin_names())
        log.info("Learning with the recipe %s", result.recipe["name"])

    def work(self, held: claims.Claim, keeper: LeaseKeeper) -> None:
        index, now = self._index, Snapshot.of(self._index)
        publisher = Publisher(self._settings, index, self._embedder, held, keeper)
        parent, batches = index.working_base(now.live), held.batches
        assert parent is not None
        if rebuild := held.jobs[0].rebuild:
            parent, batches = self._start_for(rebuild, parent, keeper), now.covers([])
            if parent.frozen:
                publisher.publish(parent)
                return
        request = None if parent.frozen else self._request(now, parent, batches)
        if request is None:
            claims.finish(index, held)
        elif base := self._held_back(held, request):
            publisher.publish(base, index.exemplars(base))
        else:
            result = self._run(
                Request(job_ids=tuple(job.id for job in held.jobs), phase=request), keeper.watch
            ).phase
            assert result is not None
            log.info("Batches %s: trained on %s", batches, result.device)
            self._embedder.adopt(result.base, result.embeddings)
            kept = index.images.many(key for keys in result.exemplars.values() for key in keys)
            size = sum(image.size for image in kept.values())
            base = result.base.but(exemplar_count=len(kept), exemplar_bytes=size)
            publisher.publish(base, result.exemplars)
        shutil.rmtree(checkpoint_folder(self._settings), ignore_errors=True)

    def _request(self, now: Snapshot, parent: Base, batches: list[int]) -> PhaseRequest | None:
        absorbed = now.catalog.in_use(parent.absorbed)
        images = training_images(self._index, batches, absorbed)
        if not images:
            return None
        stored = self._index.exemplars(parent)
        remaining = samples_of(self._index, now.catalog, parent, stored, absorbed).exemplars
        # Edits may have moved exemplars to a class that the parent has no row for.
        moved = {
            key: each for each, keys in remaining.items() if each not in stored for key in keys
        }
        return PhaseRequest(
            recipe=self._recipe_for(parent),
            parent=parent,
            exemplars={each: remaining[each] for each in stored if each in remaining},
            images=moved | images,
            absorbed=list(dict.fromkeys([*absorbed, *batches])),
        )

    def _held_back(self, held: claims.Claim, request: PhaseRequest) -> Base | None:
        """The very base that `request` would make, if a pause kept it from going live."""
        made = held.jobs[0].full
        if made is None or made.version is None or made.outcome != "ready":
            return None
        base = self._index.bases[self._index.versions[made.version].base]
        return (
            base if (base.parent, base.absorbed) == (request.parent.id, request.absorbed) else None
        )

    def _start_for(self, rebuild: Rebuild, present: Base, keeper: LeaseKeeper) -> Base:
        recipe = rebuild.recipe or self._recipe_for(present) | {"extends": None}
        request = StartRequest(recipe=recipe, starts=self._starts(), present=None, in_use=False)
        result = self._run(Request(start=request), keeper.watch).start
        assert result is not None
        assert result.start is not None
        return set_start(self._index, result.start)

    def _recipe_for(self, base: Base) -> dict[str, Any]:
        return self._own_recipes.get(base.origin, base.recipe)

    def _starts(self) -> list[Base]:
        return [base for base in self._index.bases.all() if not base.phases]
