"""What a service process holds for one classifier, and how routes get at it."""

from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, Request
from starlette.types import Scope

from everclass_core.blobs.store import Store
from everclass_core.errors import EverclassError
from everclass_core.index.transactions.index import Index
from everclass_core.inference.loading import ModelLoader
from everclass_core.records.classifiers import DEFAULT_ID
from everclass_core.records.classifiers import Classifier as ClassifierRecord
from everclass_core.review import Review
from everclass_serving.evidence.assessor import Assessor
from everclass_serving.evidence.examiner import Examiner
from everclass_serving.inference.class_metadata import MetadataCopy
from everclass_serving.inference.classifier import Classifier
from everclass_serving.inference.local_copies import CopiesFirst
from everclass_serving.inference.observer import Observer
from everclass_serving.inference.switcher import Switcher
from everclass_serving.metrics.process import ClassifierMetrics

if TYPE_CHECKING:
    from everclass_serving.hub import Hub

CONTEXT = "everclass.context"


class Context:
    """There may be hundreds, so it has no thread or connection of its own, and reads nothing
    until it is asked to."""

    def __init__(self, hub: "Hub", record: ClassifierRecord) -> None:
        self.hub = hub
        self.record = record
        self.name = record.name
        self.is_default = record.id == DEFAULT_ID
        self.was_read = False
        self.settings = settings = hub.classifiers.settings_of(record)
        self.index = Index(settings)
        self.blobs = Store(settings)
        self.celery = hub.celery
        self.spool_dir = hub.spool_dir
        self.metrics = ClassifierMetrics("" if self.is_default else self.name)
        # The default classifier is never unloaded, and so needs no copies.
        weights: Any = self.blobs if self.is_default else CopiesFirst(hub.copies, self.blobs)
        self.switcher = Switcher(
            settings,
            self.index,
            ModelLoader(weights, hub.engine),
            hub.residents,
            self.metrics,
            on_unload=None if self.is_default else self._unload,
        )
        self.review = Review(settings, self.index)
        self.observer = Observer(settings, self.index, self.review, hub.waiting_room, self.metrics)
        self.metadata = MetadataCopy(self.index)
        self.classifier = Classifier(self)
        self.examiner = Examiner(settings, self.index, self.blobs, self.review)
        self.assessor = Assessor(self.index, self.blobs)

    def catch_up(self) -> None:
        """Reads what classifying needs of the index. It is called after each commit."""
        if not self.is_default:
            self.index.check_exists()
        try:
            self.metadata.catch_up()
            self.switcher.catch_up()
            self.classifier.catch_up()
        except EverclassError:
            self.was_read = True  # a record is damaged, and asking again would not help
            raise
        self.was_read = True

    def flush(self) -> None:
        """Stores what has been counted. It is called once a second."""
        self.observer.count()
        self.classifier.flush()

    def close(self) -> None:
        """Lets go of everything, once the classifier is deleted."""
        self.observer.close()
        self.switcher.close()

    def _unload(self) -> None:
        """Lets go of what only a busy classifier needs."""
        self.observer.forget_scenes()


def context_of(scope: Scope) -> Context:
    """The context that a request is for."""
    context: Context = scope[CONTEXT]
    return context


async def _context(request: Request) -> Context:
    return context_of(request.scope)


Ctx = Annotated[Context, Depends(_context)]
