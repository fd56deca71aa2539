"""How commands show things: results on standard output, progress and errors on standard error."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TextIO

import typer
from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from everclass_core.api.answers import EditedClass, EditedImage
from everclass_core.errors import Invalid
from everclass_core.records.jobs import Job
from everclass_core.records.scores import Accuracies, Accuracy

ERROR_PREFIX = "error: "
_NAMED = 10
# Control characters but the line feed, and the marks that turn the rest of a line round.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Url = Annotated[
    str | None,
    typer.Option(envvar="EVERCLASS_URL", help="The service.", show_default="http://127.0.0.1:3000"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]

Show = Callable[[str, float], None]
"""Takes what is being done and how much of it is, from 0 to 1."""


def _console(*, stderr: bool = False) -> Console:
    # Labels and file names are text, never markup. In a pipe, no line is folded.
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000
    return console


def as_text(text: str) -> str:
    """Spells out what a terminal would obey. In JSON, the result means the same."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(text: str) -> None:
    print(as_text(text), flush=True)  # noqa: T201


def say_classes(title: str, labels: Sequence[str]) -> None:
    """Names the first few of these classes, if there are any."""
    if labels:
        rest = f" and {len(labels) - _NAMED} more" if len(labels) > _NAMED else ""
        say(f"{title}: {', '.join(map(repr, labels[:_NAMED]))}{rest}.")


def note(message: str) -> None:
    typer.echo(as_text(message), err=True)


def print_json(value: BaseModel | Sequence[BaseModel]) -> None:
    if isinstance(value, BaseModel):
        say(value.model_dump_json(indent=2))
    else:
        items = [item.model_dump(mode="json") for item in value]
        say(json.dumps({"items": items, "next": None}, indent=2, ensure_ascii=False))


def report(result: BaseModel, as_json: bool, text: str) -> None:
    say(result.model_dump_json(indent=2) if as_json else text)


def report_edit(edited: EditedClass | EditedImage, as_json: bool, text: str) -> None:
    report(edited, as_json, f"{text} {edited.effect.message}")


def pass_on(context: typer.Context, url: str | None, as_json: bool) -> bool:
    """Hands the flags to the subcommand, and says whether there is one."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"as_json": as_json}}
        if url:
            os.environ["EVERCLASS_URL"] = url
    return bool(context.invoked_subcommand)


@contextmanager
def open_for_writing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    try:
        with path.open("w", encoding=encoding, newline="") as file:
            yield file
    except OSError as error:
        advice = f"Cannot write {path} ({error.strerror}): choose another place."
        raise Invalid("bad_file", advice) from None


def confirm(yes: bool, question: str) -> None:
    if not yes and sys.stdin.isatty():
        typer.confirm(as_text(question), abort=True, err=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        cells = ("" if cell is None else str(cell) for cell in row)
        table.add_row(*(as_text(cell).replace("\n", r"\n") for cell in cells))
    _console().print(table)


def accuracy_text(accuracy: Accuracy | None) -> str:
    if accuracy is None:
        return "-"
    source = "upload, optimistic" if accuracy.source == "upload" else accuracy.source
    return f"{accuracy.value:.1%} of {accuracy.n} ({source})"


def accuracies_text(accuracy: Accuracies) -> str:
    return ", ".join(f"{name} {accuracy_text(each)}" for name, each in accuracy if each)


def activity(job: Job) -> str:
    if job.seconds_left is None:
        return job.stage or job.state
    left = job.seconds_left
    return f"{job.stage}, about {f'{left} s' if left < 90 else f'{round(left / 60)} min'} left"


@contextmanager
def progress_bar() -> Iterator[Show]:
    """A bar on a terminal; elsewhere a line whenever the activity changes."""
    console = _console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("", total=1.001)  # at its total, Rich would stop the clock

    def show(activity: str, fraction: float) -> None:
        if not console.is_terminal and activity != bar.tasks[0].description:
            note(f"{activity}...")
        bar.update(task, description=as_text(activity), completed=fraction)

    if console.is_terminal:
        with bar:
            yield show
    else:
        yield show
