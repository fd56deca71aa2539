"""The `everclass` command."""

import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from everclass.commands import benchmark, demo, images, manage, run
from everclass.commands.output import ERROR_PREFIX, note
from everclass_core.errors import EverclassError
from everclass_core.telemetry import disable_telemetry

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Run": [run.up, run.serve, run.worker],
    "Use": [images.upload, images.classify, demo.demo],
    "Look": [manage.status, manage.jobs, manage.batches, manage.models, manage.classes],
    "Steer": [manage.rollback, manage.promote, manage.cancel, manage.retry],
    "Measure": [benchmark.benchmark],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"everclass {version('everclass')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """An image classifier that keeps serving while it learns new classes."""


def main() -> None:
    disable_telemetry()
    try:
        app(prog_name="everclass")
    except EverclassError as error:
        note(ERROR_PREFIX + " ".join(error.message.split("\n")))
        sys.exit(1)
