"""`everclass backup`, `everclass restore` and `everclass check`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everclass.commands.output import AsJson, note, progress_bar, report
from everclass_core.errors import Invalid, Unavailable
from everclass_core.settings import load_settings

if TYPE_CHECKING:
    from everclass_core.maintenance.backup import Summary
    from everclass_core.maintenance.deployment import Deployment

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
Only = Annotated[
    str | None, typer.Option("--classifier", help="Only this classifier.", show_default="all")
]


def backup(place: Place, data: Data = None, force: Force = False, as_json: AsJson = False) -> None:
    """Copy every classifier out, running or not. A later backup writes only what is new."""
    with _deployment(data, must_exist=True) as deployment:
        done = deployment.back_up(place, force=force)
    _report("Backed up", done, as_json)
    _raise_failures(deployment)


def restore(
    place: Annotated[
        str | None,
        typer.Argument(help="A folder, or an s3:// URL.", show_default="the store's own copy"),
    ] = None,
    data: Data = None,
    classifier: Only = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Bring back a lost Redis from the blob store, or copy a backup into a new instance."""
    if place:
        _check_exists(place)
    with _deployment(data, must_exist=not place) as deployment:
        done = deployment.restore(place, classifier, force=force)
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
    classifier: Only = None,
    as_json: AsJson = False,
) -> None:
    """Read every stored image and model, and name what is missing or damaged."""
    if source and not repair:
        raise Invalid("bad_request", "--from is part of a repair: give --repair too.")
    if source:
        _check_exists(source)
    with _deployment(data, must_exist=True) as deployment:
        found = deployment.check(classifier, source, repair=repair, adopt=adopt)
    lines = []
    for name, each in found.items():
        whose, count = f" of {name}" if len(found) > 1 else "", len(each.damaged) or "none"
        lines.append(f"Checked {each.blobs} blobs{whose}: {count} missing or damaged.")
        lines += [*each.repairs, *(damage.message for damage in each.damaged)]
    if found:
        (_, first), *others = found.items()
        report(first.but(namespaces=dict(others)), as_json, "\n".join(lines))
    _raise_failures(deployment, alone=not found)
    if any(each.damaged for each in found.values()):
        raise typer.Exit(1)


def _raise_failures(deployment: "Deployment", *, alone: bool = False) -> None:
    if alone and len(deployment.failures) == 1:
        raise next(iter(deployment.failures.values()))
    for name, error in deployment.failures.items():
        note(f"warning: {name}: {error.message}")
    if deployment.failures:
        names = ", ".join(deployment.failures)
        raise Unavailable("incomplete", f"It failed for {names}: see above.")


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
    if done:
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
def _deployment(data: Path | None, *, must_exist: bool) -> "Iterator[Deployment]":
    from redis import RedisError

    from everclass.local.supervisor import state_of
    from everclass_core.index.transactions.connection import redis_unavailable
    from everclass_core.maintenance.deployment import Deployment

    settings, data = load_settings(), data or Path("everclass-data")
    is_remote = settings.redis_url and settings.blob_url
    if must_exist and not is_remote and not data.is_dir():
        raise Invalid("bad_data_folder", f"There is no data folder {data}: name it with --data.")
    try:
        with (
            nullcontext(settings) if is_remote else state_of(settings, data) as reaching,
            progress_bar() as show,
        ):
            yield Deployment(
                reaching, show, lambda text: note(f"warning: {text}"), is_folder=not is_remote
            )
    except RedisError as error:
        raise redis_unavailable(error) from error
