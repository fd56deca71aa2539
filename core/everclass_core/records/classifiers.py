"""The record of a classifier."""

from datetime import datetime
from typing import Any

from everclass_core.records.record import Record

DEFAULT_ID = "default"
"""The id of the classifier that answers without a prefix, whatever its name."""


class Classifier(Record):
    name: str
    id: str  # its index's identity, so it differs when a name is deleted and made again
    # The rest is None for a namespace that began as a deployment's default.
    home: str | None = None  # the default classifier of the deployment that made it
    created_at: datetime | None = None
    recipe: str | dict[str, Any] | None = None  # as asked for; None is the default classifier's
