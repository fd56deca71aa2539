"""The `everclass` command."""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from everclass.commands import (
    backup,
    benchmark,
    classes,
    classifiers,
    classifying,
    control,
    demo,
    downloading,
    evidence,
    held,
    images,
    keys,
    listings,
    reviewing,
    run,
    trials,
    uploading,
)
from everclass.commands.output import ERROR_PREFIX, note, say
from everclass.parts import naming_missing_parts
from everclass_core.errors import EverclassError
from everclass_core.process.telemetry import disable_telemetry
from everclass_core.release import VERSION

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_PANELS: dict[str, Sequence[Callable[..., object]]] = {
    "Run": [run.up, run.serve, run.worker, backup.backup, backup.restore, backup.check],
    "Use": [
        uploading.upload,
        classifying.classify,
        classifying.feedback,
        downloading.download,
        control.export,
        demo.demo,
    ],
    "Inspect": [listings.status, listings.jobs, listings.batches, listings.models, listings.log],
    "Control": [
        control.rollback,
        control.withdraw,
        control.promote,
        control.pause,
        control.resume,
        control.rebuild,
        control.cancel,
        control.retry,
        control.retire,
    ],
    "Measure": [
        evidence.evaluate,
        evidence.compare,
        evidence.threshold,
        evidence.spot_checks,
        benchmark.benchmark,
    ],
}
for panel, members in _PANELS.items():
    for command in members:
        app.command(rich_help_panel=panel)(command)
app.add_typer(classes.classes, name="classes", rich_help_panel="Edit")
app.add_typer(images.images, name="images", rich_help_panel="Edit")
app.add_typer(held.held, name="held", rich_help_panel="Edit")
app.add_typer(reviewing.review, name="review", rich_help_panel="Edit")
app.add_typer(reviewing.suspects, name="suspects", rich_help_panel="Edit")
app.add_typer(trials.trial, name="trial", rich_help_panel="Measure")
app.add_typer(classifiers.classifiers, name="classifiers", rich_help_panel="Control")
app.add_typer(keys.keys, name="keys", rich_help_panel="Control")


def _print_version(asked: bool) -> None:
    if asked:
        say(f"everclass {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    classifier: classifiers.Chosen = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """An image classifier that keeps serving while it learns new classes."""
    classifiers.choose(context, classifier)


def main() -> None:
    disable_telemetry()
    try:
        with naming_missing_parts():
            app(prog_name="everclass")
    except EverclassError as error:
        note(ERROR_PREFIX + " ".join(error.message.split("\n")))
        sys.exit(1)
