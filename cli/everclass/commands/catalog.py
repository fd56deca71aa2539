"""`everclass classes` and `everclass images`."""

import os
import sys
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import AsJson, Url, print_json, print_table, report

classes = typer.Typer(help="List the classes, or rename, merge or remove one.")
images = typer.Typer(help="List a class's images, or relabel or delete one.", no_args_is_help=True)

Label = Annotated[str, typer.Argument(help="A class's label.")]
ImageId = Annotated[str, typer.Argument(help="See `everclass images list`.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


@classes.callback(invoke_without_command=True)
def list_classes(context: typer.Context, url: Url = None, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        # Given before the subcommand, the flags must still reach it and not another service.
        context.default_map = {context.invoked_subcommand: {"as_json": as_json}}
        if url:
            os.environ["EVERCLASS_URL"] = url
        return
    with Client(url) as client:
        found = client.classes()
    if as_json:
        print_json(found)
        return
    print_table(
        ("id", "label", "images", "live", "aliases"),
        ((c.id, c.label, c.images, "yes" if c.live else "no", ", ".join(c.aliases)) for c in found),
    )


@classes.command()
def rename(label: Label, new_label: str, url: Url = None, as_json: AsJson = False) -> None:
    """Rename a class. Uploads under the former label still reach it."""
    with Client(url) as client:
        found = client.rename_class(label, new_label)
    report(found, as_json, f"{label!r} is now {found.label!r}.")


@classes.command()
def merge(
    label: Label, into: Label, yes: Yes = False, url: Url = None, as_json: AsJson = False
) -> None:
    """Give one class's images and labels to another, for good."""
    _confirm(yes, f"Merge {label!r} into {into!r}? A rollback does not part them again.")
    with Client(url) as client:
        found = client.merge_class(label, into)
    report(found, as_json, f"{label!r} is merged into {found.label!r}, now {found.images} images.")


@classes.command()
def remove(label: Label, yes: Yes = False, url: Url = None, as_json: AsJson = False) -> None:
    """Stop predicting a class, and stop using its images."""
    _confirm(yes, f"Remove {label!r}? Only uploading its images again brings it back.")
    with Client(url) as client:
        found = client.remove_class(label)
    traces = "A trained backbone keeps what it learned from them until `everclass rebuild`."
    report(found, as_json, f"Removed {found.label!r} and its {found.images} images. {traces}")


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
def relabel(image: ImageId, label: Label, url: Url = None, as_json: AsJson = False) -> None:
    """Move an image to another known class."""
    with Client(url) as client:
        found = client.relabel_image(image, label)
    report(found, as_json, f"{found.name} is now labelled {found.label!r}.")


@images.command()
def delete(image: ImageId, url: Url = None, as_json: AsJson = False) -> None:
    """Stop using an image."""
    with Client(url) as client:
        found = client.delete_image(image)
    report(found, as_json, f"{found.name} is no longer used.")


def _confirm(yes: bool, question: str) -> None:
    if not yes and sys.stdin.isatty():
        typer.confirm(question, abort=True, err=True)
