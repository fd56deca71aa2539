"""Works through the open jobs: claim, learn, judge, publish."""

import logging
import shutil
import threading
from typing import Any

from redis import RedisError

from everclass_core.arrays import trim
from everclass_core.blobs import Blobs
from everclass_core.errors import EverclassError
from everclass_core.index import claims, versions
from everclass_core.index.catalog import training_images
from everclass_core.index.store import Index, LeaseLost
from everclass_core.settings import GIB, Settings
from everclass_training.worker.child import run_child
from everclass_training.worker.evaluation import Evaluator
from everclass_training.worker.keeper import LeaseKeeper, Stopping
from everclass_training.worker.messages import Failure, PhaseRequest, Request, StartRequest
from everclass_training.worker.publishing import judge, score_again
from everclass_training.worker.workspace import cache_root, checkpoint_folder

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings) -> None:
        self.index = Index(settings)
        self.stopping = threading.Event()
        self.busy = False
        self._settings = settings
        self._blobs = Blobs(settings)
        self.index.check()
        self._recipe = self._start()

    def _start(self) -> dict[str, Any]:
        live = self.index.live_version()
        request = StartRequest(stored=self.index.bases.find(live.base if live else 0))
        result = run_child(Request(start=request), watch=lambda _: None).start
        assert result is not None
        if result.new_start:
            versions.set_start(self.index, result.new_start)
        log.info("Learning with the recipe %s", result.recipe["name"])
        return result.recipe

    def drain(self) -> None:
        self.busy = True
        try:
            while not self.stopping.is_set() and (
                held := claims.claim(self.index, self._settings.lease_seconds)
            ):
                try:
                    self._attempt(held)
                except LeaseLost:
                    log.warning("Batches %s: the lease is gone; nothing published", held.batches)
                trim(cache_root(self._settings), round(self._settings.cache_gb * GIB))
        except RedisError as error:
            log.warning("Redis does not answer, so jobs wait until it is back: %s", error)
        finally:
            self.busy = False

    def _attempt(self, held: claims.Claim) -> None:
        log.info("Batches %s: started", held.batches)
        try:
            with LeaseKeeper(
                self.index, held, self._settings.lease_seconds, self.stopping
            ) as keeper:
                self._work(held, keeper)
        except Stopping:
            claims.release(self.index, held)
        except (LeaseLost, RedisError):
            raise
        except Exception as error:
            failure = Failure.of(error)
            unforeseen = not isinstance(error, EverclassError)
            log.error("Batches %s: %s", held.batches, failure.message, exc_info=unforeseen)
            end = claims.release if failure.may_pass else claims.fail
            end(self.index, held, failure.message)

    def _work(self, held: claims.Claim, keeper: LeaseKeeper) -> None:
        index, live = self.index, held.live
        evaluator = Evaluator(self._settings, self._blobs, keeper.report)
        parent = index.bases[live.base if live else 0]
        images = training_images(index, held.batches, parent.absorbed)
        if not images:
            evaluation = score_again(index, evaluator, live) if live else None
            versions.finish_scoring(index, held, evaluation)
            return
        request = PhaseRequest(
            recipe=self._recipe,
            parent=parent,
            exemplars=index.exemplars(parent),
            images=images,
            batches=held.batches,
        )
        result = run_child(Request(phase=request), keeper.watch).phase
        assert result is not None
        candidate = judge(index, evaluator, result, live, self._settings.max_forgetting)
        version = versions.publish(index, held, candidate)
        shutil.rmtree(checkpoint_folder(self._settings), ignore_errors=True)
        verdict = version.rejected or "promoted"
        log.info("Version %d, trained on %s: %s", version.id, result.device, verdict)
