"""`everclass classifiers`, and the option that chooses one."""

import os
from typing import Annotated

import typer

from everclass.calls.connection import checked_name
from everclass.client import Client
from everclass.commands.output import (
    AsJson,
    Url,
    Yes,
    confirm,
    pass_on,
    print_json,
    print_table,
    report,
)
from everclass_core.errors import Invalid
from everclass_training.recipes.recipe import builtin_names
from everclass_training.recipes.tables import tables_for_both

classifiers = typer.Typer(help="List the service's classifiers, or create or delete one.")

Name = Annotated[str, typer.Argument(help="Up to 63 letters, digits, - and _.")]
Chosen = Annotated[
    str | None,
    typer.Option(
        "--classifier",
        "-c",
        help="The classifier that the command is for; also EVERCLASS_CLASSIFIER.",
        show_default="the default one",
    ),
]

_FOR_ALL = ("up", "serve", "worker", "backup", "restore", "check", "benchmark")


def choose(context: typer.Context, name: str | None) -> None:
    """Makes every client of this command ask the named classifier."""
    if name is None:
        return
    if (command := context.invoked_subcommand) in _FOR_ALL:
        raise Invalid(
            "bad_request", f"`{command}` is for the whole service: leave out --classifier."
        )
    os.environ["EVERCLASS_CLASSIFIER"] = checked_name(name)


@classifiers.callback(invoke_without_command=True)
def list_classifiers(context: typer.Context, url: Url = None, as_json: AsJson = False) -> None:
    if pass_on(context, url, as_json):
        return
    with Client(url) as client:
        found = client.classifiers()
    if as_json:
        print_json(found)
        return
    rows = (
        (it.name + " (default)" * it.default, it.live_version, it.classes, it.open_jobs, it.recipe)
        for it in found
    )
    print_table(("name", "live version", "classes", "open jobs", "made with"), rows)


@classifiers.command()
def create(
    name: Name,
    recipe: Annotated[
        str | None,
        typer.Option(
            help="A built-in recipe or a TOML file.", show_default="the default classifier's"
        ),
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make an empty classifier."""
    named = recipe is None or recipe in builtin_names()
    with Client(url) as client:
        made = client.create_classifier(name, recipe if named else tables_for_both(str(recipe)))
    report(made, as_json, f"Made {name}. Teach it with `everclass -c {name} upload FOLDER`.")


@classifiers.command()
def delete(name: Name, yes: Yes = False, url: Url = None, as_json: AsJson = False) -> None:
    """Delete a classifier for good, with its images, versions and log."""
    confirm(yes, f"Delete {name!r} with all its images and versions? Only a backup has them then.")
    with Client(url) as client:
        report(client.delete_classifier(name), as_json, f"Deleted {name}.")
