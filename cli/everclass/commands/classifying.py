"""`everclass classify` and `everclass feedback`."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import (
    AsJson,
    Url,
    open_for_writing,
    print_table,
    progress_bar,
    report,
    say,
)
from everclass.commands.uploading import FollowLinks, files_to_send
from everclass_core.api.answers import Prediction, Unclassified
from everclass_core.errors import EverclassError

_COLUMNS = (
    "file",
    "label",
    "confidence",
    "accepted",
    "unknown",
    "familiarity",
    "version",
    "id",
    "metadata",
    "error",
)

Result = tuple[int, Prediction] | Unclassified


def classify(
    images: Annotated[list[Path], typer.Argument(exists=True, help="Images, or folders of them.")],
    top_k: Annotated[int, typer.Option(min=1, help="Labels to give for each image.")] = 5,
    csv_file: Annotated[
        Path | None, typer.Option("--csv", dir_okay=False, help="Write a row for each file.")
    ] = None,
    follow_links: FollowLinks = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Print each image's label and confidence. A bad file is named, and the rest go on."""
    found = (files_to_send(path, follow_links) if path.is_dir() else [path] for path in images)
    files = [file for each in found for file in each]
    files = [file for file in files if not (csv_file and file.resolve() == csv_file.resolve())]
    if not files:
        raise EverclassError("no_image", f"There are no files in {images[0]}: name some images.")
    with Client(url) as client:
        arriving = _with_progress(client.classify_files(files, top_k=top_k), len(files))
        results = list(_written(arriving, csv_file) if csv_file else arriving)
    answers = [each for each in results if not isinstance(each, Unclassified)]
    failures = [each for each in results if isinstance(each, Unclassified)]
    if answers and as_json:
        # A swap may fall between two requests, so each prediction names its own version.
        predictions = [each.model_dump() | {"model_version": version} for version, each in answers]
        errors = {"errors": [each.model_dump() for each in failures]}
        say(
            json.dumps(
                {"model_version": answers[-1][0], "predictions": predictions} | errors, indent=2
            )
        )
    elif csv_file:
        say(f"Wrote {csv_file}: {len(answers)} classified, {len(failures)} failed.")
    elif answers:
        print_table(
            ("image", "label", "confidence", "next", "version", "accepted"),
            starmap(_table_row, answers),
        )
    # In a CSV a bad file has its row. Elsewhere it is an error, as it is when it comes alone.
    if failures and not (csv_file and answers):
        raise EverclassError("bad_image", " ".join(f"{f.name}: {f.error}" for f in failures))


def _with_progress(results: Iterator[Result], count: int) -> Iterator[Result]:
    with progress_bar() as show:
        for done, each in enumerate(results, start=1):
            if count >= 50:  # off a terminal, each change of words makes a line
                show(f"classifying {count} files, {10 * (10 * done // count)}%", done / count)
            yield each


def _written(results: Iterator[Result], path: Path) -> Iterator[Result]:
    """Row by row, so that a run that is cut short keeps what it has. Excel needs the signature."""
    with open_for_writing(path, "utf-8-sig") as file:
        rows = csv.DictWriter(file, _COLUMNS)
        rows.writeheader()
        for each in results:
            rows.writerow({name: _as_text(cell) for name, cell in _csv_row(each).items()})
            yield each


def _csv_row(result: Result) -> dict[str, object]:
    if isinstance(result, Unclassified):
        return {"file": result.name, "error": result.error}
    version, each = result
    return {
        "file": each.name,
        "label": each.label,
        "confidence": round(each.confidence, 6),
        "accepted": str(each.accepted).lower(),
        "unknown": str(each.unknown).lower(),
        "familiarity": round(each.familiarity, 6),
        "version": version,
        "id": each.id,
        "metadata": json.dumps(each.metadata, ensure_ascii=False) if each.metadata else "",
    }


def _as_text(cell: object) -> object:
    """A spreadsheet would take such a cell for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _table_row(version: int, each: Prediction) -> tuple[object, ...]:
    others = ", ".join(f"{guess.label} {guess.confidence:.1%}" for guess in each.top[1:])
    label = f"unknown (nearest: {each.label})" if each.unknown else each.label
    return (
        each.name,
        label,
        f"{each.confidence:.1%}",
        others,
        version,
        "yes" if each.accepted else "no",
    )


def feedback(
    image: Annotated[str, typer.Argument(help="A file, or the id of an image kept for review.")],
    label: Annotated[str, typer.Argument(help="Its true label, of a known class.")],
    learn: Annotated[bool, typer.Option(help="Also keep it, to be learned in a group.")] = True,
    version: Annotated[int | None, typer.Option(help="The version that answered the file.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Score the answer that an image got, or correct earlier feedback on it."""
    with Client(url) as client:
        is_id = re.fullmatch("[0-9a-f]{64}", image) and not Path(image).exists()
        if is_id:
            found = client.feedback_on_kept(image, label, learn=learn)
        else:
            found = client.feedback(image, label, learn=learn, version=version)
    said = "unknown" if found.prediction.unknown else repr(found.prediction.label)
    answer = "was right" if found.correct else f"said {said}"
    fate = f"Kept in batch {found.batch}" if found.batch else f"Not kept ({found.not_stored})"
    report(found, as_json, f"Version {found.model_version} {answer}. {fate}.")
