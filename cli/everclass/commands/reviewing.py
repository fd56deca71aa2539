"""`everclass review` and `everclass suspects`."""

from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.classes import Label
from everclass.commands.output import AsJson, Url, note, pass_on, print_json, print_table, report
from everclass.commands.waiting import check_outcome, follow
from everclass_core.errors import Invalid, NotFound
from everclass_core.records.review import REVIEW_IS_OFF, KeptImage

review = typer.Typer(help="List the classified images that were kept, group them, or teach them.")
suspects = typer.Typer(help="List the images whose label is probably wrong, or confirm some.")

_WAIT_SECONDS = 60
_SHORT_ID = 12

Limit = Annotated[int, typer.Option(min=1, help="How many to list.")]
Ids = Annotated[list[str] | None, typer.Argument(help="Ids of kept images.")]
InGroup = Annotated[
    str | None, typer.Option("--group", help="All of a group: see `everclass review groups`.")
]


@review.callback(invoke_without_command=True)
def list_kept(
    context: typer.Context, limit: Limit = 50, url: Url = None, as_json: AsJson = False
) -> None:
    if pass_on(context, url, as_json):
        return
    with Client(url) as client:
        _say_if_off(client)
        found = client.review(limit)
    if as_json:
        print_json(found)
    else:
        _print_kept(found)


def _print_kept(found: list[KeptImage]) -> None:
    answers = (f"unknown (nearest: {i.label})" if i.unknown else i.label for i in found)
    rows = ((i.id, i.name, a, f"{i.confidence:.1%}") for i, a in zip(found, answers, strict=True))
    print_table(("id", "name", "answer", "confidence"), rows)


@review.command()
def candidates(label: Label, limit: Limit = 6, url: Url = None, as_json: AsJson = False) -> None:
    """List the kept images likeliest to be of a class. Answer with `label` or `reject`."""
    with Client(url) as client:
        found = client.candidates(label, limit, wait=_WAIT_SECONDS)
    report(found, as_json, f"{label!r} is {found.readiness.state} ({found.readiness.message}).")
    if found.message:
        note(found.message)
    elif not as_json:
        _print_kept(found.items)


@review.command()
def reject(label: Label, images: list[str], url: Url = None, as_json: AsJson = False) -> None:
    """Say that kept images are not of a class, so that it does not offer them again."""
    with Client(url) as client:
        found = client.reject_candidates(label, images)
    report(found, as_json, f"Images rejected: {found.rejected}.")


@review.command()
def groups(url: Url = None, as_json: AsJson = False) -> None:
    """List the groups of kept images, likely new classes first."""
    with Client(url) as client:
        _say_if_off(client)
        found = client.groups(wait=_WAIT_SECONDS)
    if as_json:
        print_json(found)
        return
    print_table(
        ("group", "images", "likely new", "nearest class"),
        (
            (g.images[0][:_SHORT_ID], len(g.images), "yes" * g.likely_new, g.nearest_label)
            for g in found
        ),
    )


@review.command()
def label(
    name: Annotated[str, typer.Argument(metavar="LABEL", help="A known label, or a new one.")],
    images: Ids = None,
    group: InGroup = None,
    confirmed: Annotated[
        bool, typer.Option("--confirmed", help="You looked at each: never hold them as wrong.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job's end.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Teach kept images."""
    with Client(url) as client:
        batch = client.label_images(
            _chosen(client, images, group), name, confirmed=confirmed or None
        )
        for skipped in batch.skipped:
            note(f"skipped {skipped.name}: {skipped.reason}")
        report(
            batch, as_json, f"Batch {batch.id}, job {batch.job}: {batch.accepted} images accepted."
        )
        if wait:
            check_outcome(follow(client, batch.job))


@review.command()
def dismiss(
    images: Ids = None, group: InGroup = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Delete kept images without teaching them."""
    with Client(url) as client:
        found = client.dismiss(_chosen(client, images, group))
    report(found, as_json, f"Images dismissed: {found.dismissed}.")


@suspects.callback(invoke_without_command=True)
def list_suspects(
    context: typer.Context, limit: Limit = 100, url: Url = None, as_json: AsJson = False
) -> None:
    if pass_on(context, url, as_json):
        return
    with Client(url) as client:
        found = client.suspects(wait=_WAIT_SECONDS)
    if len(found) > limit:
        note(f"The first {limit} of {len(found)}: --limit shows more.")
    if as_json:
        print_json(found[:limit])
        return
    rows = ((s.id, s.name, s.label, s.suggested, f"{s.score:.2f}") for s in found[:limit])
    print_table(("id", "name", "label", "suggested", "score"), rows)


@suspects.command()
def confirm(
    images: Annotated[list[str], typer.Argument(help="See `everclass suspects`.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Say that these labels are right. To change one, see `everclass images`."""
    with Client(url) as client:
        found = client.confirm(images)
    report(found, as_json, f"Labels confirmed: {found.confirmed}.")


def _say_if_off(client: Client) -> None:
    if not client.status().review_size:
        note(REVIEW_IS_OFF)


def _chosen(client: Client, images: list[str] | None, group: str | None) -> list[str]:
    """A group is named by one of its images, since its rank may change at any moment."""
    if group is None:
        if not images:
            raise Invalid("bad_request", "Name some images, or a --group.")
        return images
    for each in client.groups() if len(group) >= _SHORT_ID else ():
        if any(image.startswith(group) for image in each.images):
            return [*each.images, *(images or ())]
    raise NotFound("not_found", f"There is no group {group!r}: see `everclass review groups`.")
