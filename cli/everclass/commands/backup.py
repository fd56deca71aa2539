"""`everclass backup`, `everclass restore` and `everclass check`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everclass.commands.output import AsJson, note, progress_bar, report
from everclass_core.errors import Invalid, Unavailable
from everclass_core.settings import Settings, load_settings

if TYPE_CHECKING:
    from everclass_core.maintenance.backup import Summary

Place = Annotated[str, typer.Argument(help="A folder, or an s3:// URL.")]
Data = Annotated[
    Path | None,
    typer.Option(
        envvar="EVERCLASS_DATA",
        help="The data folder of `up`, running or not.",
        show_default="EVERCLASS_REDIS_URL and EVERCLASS_BLOB_URL, else everclass-data",
    ),
]
Force = Annotated[
    bool, typer.Option("--force", help="Replace even another instance, or a later state of this.")
]
_OTHERS = "namespaces"  # the folder of a backup that has the backups of other namespaces


def backup(place: Place, data: Data = None, force: Force = False, as_json: AsJson = False) -> None:
    """Copy all state out, while the service runs or not. A later backup writes only what is new."""
    from everclass_core.blobs.store import Store
    from everclass_core.maintenance.backup import back_up

    with _instance(data, must_exist=True) as settings:
        found = Store(settings).index.namespaces()
        others = [each for each in found if each != settings.namespace]
        advice = "back each up to a place of its own, with EVERCLASS_NAMESPACE"
        places = _places(settings, place, others, advice, has_own=settings.namespace in found)
        done = _copy(partial(back_up, force=force), settings, places)
    _report("Backed up", done, as_json)


def restore(
    place: Annotated[
        str | None,
        typer.Argument(help="A folder, or an s3:// URL.", show_default="the store's own copy"),
    ] = None,
    data: Data = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Bring back a lost Redis from the blob store, or copy a backup into a new instance."""
    from everclass_core.blobs.files import Blobs, open_backup
    from everclass_core.blobs.index_copy import has_copy
    from everclass_core.blobs.store import Store
    from everclass_core.maintenance import restore
    from everclass_core.records.record import FORMAT

    if place:
        _check_exists(place)
    with _instance(data, must_exist=not place) as settings:
        if place:
            advice = f"restore each from {place}/{_OTHERS}/NAME, with EVERCLASS_NAMESPACE"
            others = open_backup(place, _OTHERS).folders()
            has_own = has_copy(open_backup(place, "backup"))
        else:
            advice, url = "restore each with EVERCLASS_NAMESPACE", str(settings.blob_url)
            copied = {n for n in Blobs(url, "").folders() if has_copy(Blobs(url, f"{n}/{FORMAT}"))}
            others = sorted(copied - {settings.namespace, *Store(settings).index.namespaces()})
            has_own = settings.namespace in copied
        places = _places(settings, place, others, advice, has_own=has_own)
        done = _copy(partial(restore.restore, force=force), settings, places)
    _report("Restored", done, as_json)
    if not place:
        note("Not in the store's copy: later changes, and images that were kept for review.")


def check(
    repair: Annotated[
        bool,
        typer.Option("--repair", help="Have derived files made again, and give up what is lost."),
    ] = False,
    source: Annotated[
        str | None, typer.Option("--from", help="With --repair: first copy from this backup.")
    ] = None,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="First give the store to this index, whosever it is.")
    ] = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Read every stored image and model, and name what is missing or damaged."""
    from everclass_core.blobs.store import Store
    from everclass_core.maintenance import restore
    from everclass_core.maintenance.checking import check_blobs

    if source and not repair:
        raise Invalid("bad_request", "--from is part of a repair: give --repair too.")
    if source:
        _check_exists(source)
    with _instance(data, must_exist=True) as settings, progress_bar() as show:
        store = Store(settings)
        if adopt:
            restore.adopt(store)
        found = check_blobs(store.index, store, show, repair=repair, source=source)
    lines = [f"Checked {found.blobs} blobs: {len(found.damaged) or 'none'} missing or damaged."]
    lines += [*found.repairs, *(each.message for each in found.damaged)]
    report(found, as_json, "\n".join(lines))
    if found.damaged:
        raise typer.Exit(1)


def _places(
    settings: Settings, place: str | None, others: list[str], advice: str, *, has_own: bool
) -> dict[str, str | None]:
    """Gives each namespace's place. A data folder goes whole, unless one namespace is asked for."""
    asked = load_settings()
    if others and (asked.redis_url or "namespace" in asked.model_fields_set):
        note(f"warning: The namespaces {', '.join(others)} are left out: {advice}.")
        others = []
    own = {settings.namespace: place} if has_own or not others else {}
    return own | {name: place and f"{place.rstrip('/')}/{_OTHERS}/{name}" for name in others}


def _copy(
    copy: "Callable[..., Summary]", settings: Settings, places: dict[str, str | None]
) -> "dict[str, Summary]":
    from everclass_core.blobs.store import Store

    with progress_bar() as show:
        return {
            name: copy(
                Store(settings.model_copy(update={"namespace": name})),
                place,
                lambda count, total: show("copying", count / total),
            )
            for name, place in places.items()
        }


def _report(verb: str, done: "dict[str, Summary]", as_json: bool) -> None:
    lines = []
    for name, each in done.items():
        whose = f" of {name}" if len(done) > 1 else ""
        when = f", as of {each.as_of:%Y-%m-%d %H:%M:%S} UTC" if each.as_of else ""
        counts = f"{each.batches} batches, {each.versions} versions and {each.blobs} blobs"
        lines.append(f"{verb} {counts}{whose}{when}.")
        for damage in each.damaged:
            note(f"warning: {damage.message}")
        if each.unindexed:
            note(
                f"warning: The store has {len(each.unindexed)} images{whose} that are newer than "
                "this index, and will delete them: upload them again. --json gives their ids."
            )
    (_, first), *others = done.items()
    report(first.but(namespaces=dict(others)), as_json, "\n".join(lines))
    if not all(each.complete for each in done.values()):
        raise Unavailable(
            "damaged_blob", f"{verb} all but the damaged files above, which cannot be made again."
        )


def _check_exists(place: str) -> None:
    if "://" not in place and not Path(place).is_dir():
        raise Invalid("bad_backup", f"There is no folder {place}: give what `backup` was given.")


@contextmanager
def _instance(data: Path | None, *, must_exist: bool) -> Iterator[Settings]:
    from redis import RedisError

    from everclass.local.supervisor import state_of
    from everclass_core.index.transactions.connection import redis_unavailable

    settings, data = load_settings(), data or Path("everclass-data")
    is_remote = settings.redis_url and settings.blob_url
    if must_exist and not is_remote and not data.is_dir():
        raise Invalid("bad_data_folder", f"There is no data folder {data}: name it with --data.")
    try:
        with nullcontext(settings) if is_remote else state_of(settings, data) as reaching:
            yield reaching
    except RedisError as error:
        raise redis_unavailable(error) from error
