"""`everclass keys`."""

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
)
from everclass_core.records.keys import Role

keys = typer.Typer(help="List the API keys, make one or revoke one.")


@keys.callback(invoke_without_command=True)
def list_keys(context: typer.Context, url: Url = None, as_json: AsJson = False) -> None:
    if pass_on(context, url, as_json):
        return
    with Client(url) as client:
        found = client.api_keys()
    if as_json:
        print_json(found)
        return
    rows = (
        (key.name, key.role, ", ".join(key.classifiers), f"{key.created_at.astimezone():%F %T}")
        for key in found
    )
    print_table(("name", "role", "classifiers", "made"), rows)


@keys.command()
def create(
    name: str,
    role: Annotated[Role, typer.Option(help="What it may do.")],
    classifiers: Annotated[
        list[str] | None,
        typer.Option("--for", help="A classifier, or '*' for all. Repeat it for several."),
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print its secret this once."""
    with Client(url) as client:
        key = client.create_key(name, role, classifiers)
    note(f"Key {name!r} may {role} in {', '.join(key.classifiers)}. It is not shown again.")
    report(key, as_json, key.key)


@keys.command()
def revoke(name: str, yes: Yes = False, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a key from working, at once and for good."""
    confirm(yes, f"Revoke the key {name!r}?")
    with Client(url) as client:
        report(client.revoke_key(name), as_json, f"Key {name!r} is revoked.")
