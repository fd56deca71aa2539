"""A typed client for the HTTP API. Its methods are in `calls/`, by subject."""

from everclass.calls.classifiers import ClassifierCalls
from everclass.calls.classifying import ClassifyingCalls
from everclass.calls.connection import DEFAULT_URL
from everclass.calls.downloading import DownloadCalls
from everclass.calls.evidence import EvidenceCalls
from everclass.calls.images import ImageCalls
from everclass.calls.keys import KeyCalls
from everclass.calls.reviewing import ReviewCalls
from everclass.calls.trials import TrialCalls
from everclass.calls.uploading import UploadingCalls

__all__ = ["DEFAULT_URL", "Client"]


class Client(
    ClassifyingCalls,
    UploadingCalls,
    DownloadCalls,
    ReviewCalls,
    EvidenceCalls,
    ImageCalls,
    KeyCalls,
    ClassifierCalls,
    TrialCalls,
):
    """Raises `EverclassError`, with the API's `code`, `message` and `status`."""
