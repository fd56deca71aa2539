"""`everclass classes`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import (
    AsJson,
    Url,
    Yes,
    confirm,
    note,
    pass_on,
    print_json,
    print_table,
    report,
    report_edit,
)
from everclass_core.api.answers import ClassInfo
from everclass_core.errors import Invalid

classes = typer.Typer(help="List the classes, or rename, merge, remove or describe one.")
Label = Annotated[str, typer.Argument(help="A class's label.")]


@classes.callback(invoke_without_command=True)
def list_classes(
    context: typer.Context,
    unused: Annotated[bool, typer.Option("--unused", help="Also those with no images.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    if pass_on(context, url, as_json):
        return
    with Client(url) as client:
        found = client.classes(unused=unused)
    if as_json:
        print_json(found)
        return
    print_table(("id", "label", "images", "live", "aliases", "readiness"), map(_row, found))


def _row(it: ClassInfo) -> tuple[object, ...]:
    readiness = f"{it.readiness.state} ({it.readiness.message})"
    return it.id, it.label, it.images, "yes" if it.live else "no", ", ".join(it.aliases), readiness


@classes.command()
def rename(
    label: Label, new_label: str, yes: Yes = False, url: Url = None, as_json: AsJson = False
) -> None:
    """Rename a class. Uploads under the former label still reach it."""
    with Client(url) as client:
        if losses := client.preview_rename(label, new_label).losses:
            confirm(yes, f"{' '.join(losses)} Rename it?")
        found = client.rename_class(label, new_label)
    report_edit(found, as_json, " ".join([f"{label!r} is now {found.label!r}.", *losses]))


@classes.command()
def remove_alias(alias: str, url: Url = None, as_json: AsJson = False) -> None:
    """Free a former label, so that uploads under it no longer reach its class."""
    with Client(url) as client:
        found = client.remove_alias(alias, alias)
    report_edit(found, as_json, f"{alias!r} no longer reaches {found.label!r}.")


@classes.command()
def merge(
    label: Label, into: Label, yes: Yes = False, url: Url = None, as_json: AsJson = False
) -> None:
    """Give one class's images and labels to another, for good."""
    confirm(yes, f"Merge {label!r} into {into!r}? A rollback does not part them again.")
    with Client(url) as client:
        found = client.merge_class(label, into)
    report_edit(
        found, as_json, f"{label!r} is merged into {found.label!r}, now {found.images} images."
    )


@classes.command()
def remove(label: Label, yes: Yes = False, url: Url = None, as_json: AsJson = False) -> None:
    """Stop predicting a class, and stop using its images."""
    with Client(url) as client:
        plan = client.preview_removal(label)
        confirm(yes, f"{plan.describe()} Only a new upload brings it back. Remove {label!r}?")
        found = client.remove_class(label, expect=None if yes else plan.expect)
    aside = plan.losses[found.images > 0 :]
    traces = "A trained backbone keeps what it learned from them until `everclass rebuild`."
    done = f"Removed {found.label!r} and its {found.images} images in use."
    report_edit(found, as_json, " ".join([done, *aside, traces]))


@classes.command()
def metadata(
    label: Annotated[str | None, typer.Argument(help="A class's label.")] = None,
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE", help="KEY= deletes a key.")
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option("--csv", exists=True, dir_okay=False, help="With a `label` column."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="If the CSV is not Unicode.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show or set what is returned with a class's predictions, such as a SKU."""
    if (label is None) == (table is None) or any("=" not in each[1:] for each in pairs or ()):
        raise Invalid("bad_request", "Give a label and any KEY=VALUE pairs, or else --csv FILE.")
    with Client(url) as client:
        if table:
            done = client.import_metadata(table, encoding=encoding)
            for each in done.notes:
                note(each)
            classes = f"{done.classes} class{'es' * (done.classes != 1)}"
            report(done, as_json, f"Set {', '.join(done.keys)} for {classes}.")
            return
        found = client.find_class(str(label))
        if changes := dict(each.split("=", 1) for each in pairs or ()):
            values = {k: v for k, v in (found.metadata | changes).items() if changes.get(k) != ""}
            found = client.set_metadata(found.id, values)
    report(found, as_json, f"{found.label}: {json.dumps(found.metadata, ensure_ascii=False)}")
