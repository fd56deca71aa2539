"""`everclass images`."""

from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.classes import Label
from everclass.commands.output import (
    AsJson,
    Url,
    Yes,
    confirm,
    print_json,
    print_table,
    report,
    report_edit,
)
from everclass_core.errors import Invalid

images = typer.Typer(help="List, find, relabel or delete images.", no_args_is_help=True)

ImageId = Annotated[str, typer.Argument(help="See `everclass images list`.")]


@images.command("list")
def list_images(
    label: Label,
    exemplars: Annotated[bool, typer.Option("--exemplars", help="Only those replayed.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a class's images."""
    with Client(url) as client:
        found = client.images(label, exemplars=exemplars)
    if as_json:
        print_json(found)
        return
    roles = ("held out" if i.held_out else "exemplar" if i.exemplar else "training" for i in found)
    rows = ((i.id, i.name, i.batch, role) for i, role in zip(found, roles, strict=True))
    print_table(("id", "name", "batch", "role"), rows)


@images.command()
def find(
    text: Annotated[str, typer.Argument(help="Part of a name, or the start of an id.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Find images, also those that are set aside, deleted or kept for review."""
    with Client(url) as client:
        found = client.find_images(text)
    if as_json:
        print_json(found)
        return
    print_table(("id", "name", "state", "label"), ((i.id, i.name, i.state, i.label) for i in found))


@images.command()
def relabel(image: ImageId, label: Label, url: Url = None, as_json: AsJson = False) -> None:
    """Move an image to another known class."""
    with Client(url) as client:
        found = client.relabel_image(image, label)
    report_edit(found, as_json, f"{found.name} is now labelled {found.label!r}.")


@images.command()
def delete(
    image: ImageId,
    erase: Annotated[
        bool, typer.Option("--erase", help="Remove it and its name from all that is stored, now.")
    ] = False,
    retire: Annotated[
        bool, typer.Option("--retire", help="With --erase: retire older versions made from it.")
    ] = False,
    yes: Yes = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Stop using an image, or erase it."""
    if retire and not erase:
        raise Invalid("bad_request", "--retire is part of an erasure: give --erase too.")
    with Client(url) as client:
        if not erase:
            found = client.delete_image(image)
            report_edit(found, as_json, f"{found.name} is no longer used.")
            return
        confirm(yes, "Erase the image for good?")
        done = client.delete_image(image, erase=True, retire=retire)
    lines = [f"Erased its {', '.join(done.erased)}. {done.effect.message}"]
    if done.retired:
        lines.append(f"Retired versions {', '.join(map(str, done.retired))}.")
    lines += ["What remains:", *(f"- {each.message}" for each in done.remains)]
    report(done, as_json, "\n".join(lines))
