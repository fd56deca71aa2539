"""What a service process holds once, for all its classifiers."""

import threading
from contextlib import suppress
from typing import Any

from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from everclass_core.classifiers.registry import Classifiers
from everclass_core.errors import EverclassError, Unavailable
from everclass_core.index.transactions.index import no_such_classifier
from everclass_core.inference.engine import Engine
from everclass_core.process.broker import make_celery
from everclass_core.settings import Settings
from everclass_serving.context import Context
from everclass_serving.follower import Follower
from everclass_serving.http.keyring import Keyring
from everclass_serving.inference.local_copies import LocalCopies
from everclass_serving.inference.observer import WaitingRoom
from everclass_serving.inference.queue import InferenceQueue
from everclass_serving.inference.residents import Residents
from everclass_serving.uploads.spooling import remove_abandoned


class Hub:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.classifiers = Classifiers(settings)
        self.keyring = Keyring(settings)
        self.celery: Any = make_celery(settings)
        self.queue = InferenceQueue.of(settings)
        self.engine = Engine(settings.device, self.queue.cores)
        self.residents = Residents(self.queue, settings.loaded_tops, settings.idle_seconds)
        self.copies = LocalCopies(settings)
        self.waiting_room = WaitingRoom()
        self.spool_dir = settings.work_dir / "spool"
        self.spool_dir.mkdir(parents=True, exist_ok=True)
        remove_abandoned(self.spool_dir)
        self.default = Context(self, self.classifiers.default)
        self._contexts = {self.default.name: self.default}  # replaced, never changed
        self._refreshing = threading.Lock()
        self._follower = Follower(self)

    def start(self) -> None:
        self.keyring.start()
        with suppress(RedisError, Unavailable):  # workers do it too
            self.classifiers.discover()
        self._follower.start()

    def stop(self) -> None:
        self._follower.stop()
        self.keyring.stop()

    def contexts(self) -> list[Context]:
        """Those of all classifiers, by name, but the default one first."""
        return list(self._contexts.values())

    async def find(self, name: str) -> Context:
        """A classifier's context, or `NotFound`. Only for a new name does this ask Redis."""
        context = self._contexts.get(name)
        if context and (context.was_read or context.is_default):
            return context
        return await run_in_threadpool(self.look_up, name)

    def look_up(self, name: str) -> Context:
        """As `find`, for a thread, and it always asks Redis."""
        record = self.classifiers.get(name)
        if (context := self._contexts.get(name)) is None or context.record.id != record.id:
            self.refresh()
        if (context := self._contexts.get(name)) is None:
            raise no_such_classifier(name)
        try:
            context.catch_up()
        except EverclassError:
            context.index.check_exists()  # a damaged classifier can still be mended or deleted
        return context

    def refresh(self) -> None:
        """Makes a context for each new classifier, and drops those of deleted ones."""
        with self._refreshing:
            records, before = self.classifiers.all(), self._contexts
            contexts = {
                name: known
                if (known := before.get(name)) and known.record.id == record.id
                else Context(self, record)
                for name, record in records.items()
            }
            gone = [each for name, each in before.items() if contexts.get(name) is not each]
            if gone and self.default.index.identity.get() is None:
                return  # Redis has lost its data, and classifying must go on until a restore
            self._contexts = contexts
        for each in gone:
            each.close()
