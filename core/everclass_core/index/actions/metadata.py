"""What an operator attaches to classes, such as a SKU or a price."""

import logging
from collections.abc import Iterable, Mapping

from pydantic import ValidationError
from pydantic_core import to_json

from everclass_core.api.answers import Metadata
from everclass_core.errors import Invalid, TooLarge
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.log import record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.labels import label_identity
from everclass_core.records.catalog import ClassMetadata

MAX_METADATA_BYTES = 4096  # it goes out with every prediction
_MAX_NESTING_SENT = 150  # clients' parsers stop at 200, of which an answer takes a few

log = logging.getLogger(__name__)


def set_metadata(index: Index, class_id: int, values: Metadata, actor: str) -> None:
    def operation(tx: Transaction) -> None:
        label = Catalog(tx).existing(class_id).label
        put_metadata(tx, {class_id: check_size(values, label)})
        record(tx, actor, "metadata", repr(label))

    index.transact(operation)


def update_metadata(index: Index, by_label: Mapping[str, Metadata], actor: str) -> None:
    """Updates all the classes' metadata or none. Other keys stay, and None deletes one."""

    def operation(tx: Transaction) -> None:
        classes = Catalog(tx).by_identity()
        if unknown := [each for each in by_label if label_identity(each) not in classes]:
            more = f", nor {len(unknown) - 5} more" if len(unknown) > 5 else ""
            raise Invalid(
                "unknown_label",
                f"No class is called {', '.join(map(repr, unknown[:5]))}{more}, so nothing was "
                "changed: fix or remove those rows.",
            )
        ids = {label: classes[label_identity(label)].id for label in by_label}
        values = metadata_of(tx, list(ids.values()))
        for label, changes in by_label.items():
            merged = values.get(ids[label], {}) | changes
            values[ids[label]] = check_size(
                {k: v for k, v in merged.items() if v is not None}, label
            )
        put_metadata(tx, values)
        record(tx, actor, "metadata", f"Classes: {len(values)}")

    index.transact(operation)


def put_metadata(tx: Transaction, by_class: Mapping[int, Metadata]) -> None:
    tx.metadata.put({each: ClassMetadata(values=values) for each, values in by_class.items()})
    tx.metadata_revision.set((tx.metadata_revision.get() or 0) + 1)


def metadata_of(state: State, class_ids: list[int]) -> dict[int, Metadata]:
    return _readable(state.metadata.as_json(class_ids))


def all_metadata(state: State) -> dict[int, Metadata]:
    return metadata_of(state, list(range(1, len(state.classes) + 1)))


def _readable(texts: Iterable[tuple[int, str]]) -> dict[int, Metadata]:
    """Leaves out what cannot be read or sent, so that its class is still served."""
    found = {}
    for class_id, text in texts:
        try:
            values = ClassMetadata.model_validate_json(text).values
        except ValidationError:
            values = None
        if values is None or nesting(values) > _MAX_NESTING_SENT:
            log.error("The metadata of class %d cannot be read: set it again", class_id)
        else:
            found[class_id] = values
    return found


def nesting(value: object) -> int:
    """How deep the lists and objects of a JSON value go."""
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(nesting, value.values() if isinstance(value, dict) else value), default=0)


def check_size(values: Metadata, label: str) -> Metadata:
    try:
        size = len(to_json(values))
    except ValueError:  # half of a surrogate pair
        raise Invalid("bad_request", f"The metadata of {label!r} is not valid Unicode.") from None
    if size > MAX_METADATA_BYTES:
        raise TooLarge(
            "too_large",
            f"The metadata of {label!r} is over {MAX_METADATA_BYTES} bytes as JSON: keep a key to "
            "your own database in it instead.",
        )
    return values
