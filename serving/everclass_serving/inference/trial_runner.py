"""A process's part in a trial: it lets the canary answer its share, and compares both versions."""

import asyncio
import logging
import random
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from redis import RedisError

from everclass_core.blobs.files import Blobs
from everclass_core.errors import EverclassError
from everclass_core.index.actions import trials
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import Transaction
from everclass_core.inference.head import LinearHead, VersionHead
from everclass_core.inference.loading import LoadedModel
from everclass_core.records.trials import Trial
from everclass_core.records.versions import Version
from everclass_serving.inference.fan_out import ModelOutput
from everclass_serving.inference.switcher import Switcher

log = logging.getLogger(__name__)

_RETRY_SECONDS = 30


class Rival(NamedTuple):
    """The model on trial."""

    trial: Trial
    model: LoadedModel


class _Running(NamedTuple):
    trial: Trial
    live: int | None  # the version beside which it was found fit to run
    version: Version
    head: VersionHead


class TrialRunner:
    def __init__(self, index: Index, blobs: Blobs, switcher: Switcher, *, keeps: bool) -> None:
        """`keeps` says whether images are kept for review."""
        self._index = index
        self._blobs = blobs
        self._switcher = switcher
        self._keeps = keeps
        self._running: _Running | None = None
        self._loading: asyncio.Task[None] | None = None
        self._lost_redis = False
        self._following, self._counting = threading.Lock(), threading.Lock()
        self._counted_trial = 0
        self._counts = Counter[str]()
        self._differing: dict[str, str] = {}
        self._differed: dict[str, str] = {}  # before the last flush, when it may not have been kept

    def catch_up(self) -> None:
        """Follows the index, and ends a trial that has been overtaken."""

        def settle(tx: Transaction) -> tuple[Trial, int | None, Version] | None:
            trial = trials.settle(tx)
            return (trial, tx.current.get(), trials.as_tried(tx, trial)) if trial else None

        with self._following:
            found = self._index.running_trial() and self._index.transact(settle)
            if not found:
                self._running = None
            elif not self._running or self._running[:3] != found:
                self._running, version = None, found[2]
                try:
                    stored = LinearHead.from_bytes(self._blobs.get(version.head))
                    if self._switcher.model:  # or else the classifier is idle
                        self._switcher.load(version.id)
                    self._running = _Running(*found, VersionHead.of(version, stored))
                except EverclassError as error:  # the live version answers alone
                    log.warning("The trial has to wait: %s", error)

    def rival(self, live: LoadedModel) -> Rival | None:
        """What runs beside `live`. If that is not loaded, it is left out until it is."""
        if (running := self._running) is None or running.live != live.version.id:
            return None
        if model := self._switcher.loaded(running.version.id):
            return Rival(running.trial, replace(model, version=running.version, head=running.head))
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._load(running.version.id))
        return None

    async def loaded_rival(self, live: LoadedModel) -> Rival | None:
        """As `rival`, for a caller that can wait."""
        if running := self._running:
            with suppress(EverclassError):
                await self._switcher.model_for(running.version.id)
        return self.rival(live)

    def draws(self, trial: Trial) -> bool:
        """Whether the canary answers a request. It does not while nobody could stop it."""
        return random.random() < trial.share and not self._lost_redis

    def count_answered(self, trial: Trial, predictions: int) -> None:
        with self._counting:
            self._counts_of(trial)["answered"] += predictions

    def compare(
        self,
        rival: Rival,
        live: Version,
        outputs: Sequence[tuple[ModelOutput, ModelOutput]],
        *,
        whole: bool,
    ) -> None:
        """Counts pairs of the live version's and the rival's outputs, for a photo's regions."""
        for own, other in outputs:
            was = live.classes[own.probabilities.argmax()].id
            now = rival.model.version.classes[other.probabilities.argmax()].id
            with self._counting:
                self._counts_of(rival.trial)["agreed" if was == now else f"{was}:{now}"] += 1
                if was != now and whole and self._keeps:
                    self._differing[own.digest] = f"{was}:{now}"

    def flush(self) -> None:
        """Stores the counts since the last call. They are dropped while Redis is away."""
        with self._counting:
            trial, counts, self._counts = self._counted_trial, self._counts, Counter()
            differing = self._differed | self._differing
            self._differed, self._differing = self._differing, {}
        try:
            if counts:
                self._index.traffic.count_trial(trial, counts)
            elif self._running:
                self._index.commits()
            self._index.review.note_differences(trial, differing)
        except RedisError:
            self._lost_redis = True
        else:
            self._lost_redis = False

    def _counts_of(self, trial: Trial) -> Counter[str]:
        if trial.id != self._counted_trial:
            self._counted_trial, self._counts = trial.id, Counter()
            self._differing, self._differed = {}, {}
        return self._counts

    async def _load(self, number: int) -> None:
        try:
            await self._switcher.model_for(number)
        except (EverclassError, RedisError) as error:
            log.warning("The trial has to wait: %s", error)
            await asyncio.sleep(_RETRY_SECONDS)
