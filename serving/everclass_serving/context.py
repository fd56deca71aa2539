"""What one service process holds, and how routes get at it."""

from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.types import Scope

from everclass_core.blobs.store import Store
from everclass_core.index.transactions.index import Index
from everclass_core.inference.loading import ModelLoader
from everclass_core.process.broker import make_celery
from everclass_core.process.machine import usable_cores
from everclass_core.review import Review
from everclass_core.settings import Settings
from everclass_serving.evidence.assessor import Assessor
from everclass_serving.evidence.examiner import Examiner
from everclass_serving.inference.class_metadata import MetadataCopy
from everclass_serving.inference.classifier import Classifier
from everclass_serving.inference.dtype_choice import DtypeChooser
from everclass_serving.inference.observer import Observer
from everclass_serving.inference.queue import InferenceQueue
from everclass_serving.inference.switcher import Switcher


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.index = Index(settings)
        self.blobs = Store(settings)
        self.celery: Any = make_celery(settings)
        cores = settings.cores or max(1, usable_cores() // settings.service_processes)
        # Connections are not spread evenly, so a process may use cores that others leave idle.
        threads = settings.cores or min(usable_cores(), 4 * cores)
        queue = InferenceQueue(cores, threads, settings.max_image_pixels)
        loader = ModelLoader(self.blobs, settings.device, cores)
        self.switcher = Switcher(self.index, DtypeChooser(settings, self.index, loader), queue)
        self.review = Review(settings, self.index)
        self.observer = Observer(settings, self.index, self.review)
        self.metadata = MetadataCopy(self.index)
        self.classifier = Classifier(settings, self.switcher, queue, self.metadata, self.observer)
        self.examiner = Examiner(settings, self.index, self.blobs, self.review)
        self.assessor = Assessor(self.index, self.blobs)
        self.spool_dir = settings.work_dir / "spool"
        self.spool_dir.mkdir(parents=True, exist_ok=True)

    def start(self) -> None:
        for each in (self.metadata, self.switcher, self.observer):
            each.start()

    def stop(self) -> None:
        for each in (self.switcher, self.metadata, self.observer):
            each.stop()


def context_of(scope: Scope) -> Context:
    """The context that a request is for."""
    context: Context = scope["app"].state.context
    return context


async def _context(request: Request) -> Context:
    return context_of(request.scope)


Ctx = Annotated[Context, Depends(_context)]
