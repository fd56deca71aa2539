"""Earlier versions that can go live again."""

from everclass_core.errors import Conflict
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.log import once_live
from everclass_core.index.transactions.schema import State
from everclass_core.records.versions import Version


def rollback_target(state: State) -> Version:
    """The last version that was live without the batch that the live one learned last."""
    if (live := state.live_version()) is not None:
        for number in once_live(state):
            version = state.versions[number]
            if live.covers[-1] not in Catalog(state).with_repeats(version.covers):
                return version
    raise Conflict(
        "nothing_to_roll_back",
        "No version was live before the latest batch: see `everclass models` for ones to promote.",
    )


def kept_version(state: State, number: int) -> Version:
    if number in state.retired.all():
        raise Conflict(
            "retired",
            f"Version {number} is retired and its weights are gone: withdraw batches instead, "
            "and raise EVERCLASS_KEEP_VERSIONS to keep more.",
        )
    return state.versions[number]
