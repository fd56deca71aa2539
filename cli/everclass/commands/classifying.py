"""`everclass classify` and `everclass feedback`."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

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
from everclass_core.api.answers import Classification, Prediction, Unclassified
from everclass_core.api.boxes import parse_box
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

_BOX_HELP = "LEFT,TOP,RIGHT,BOTTOM in pixels of the upright image."

Result = Classification | Unclassified


class _Row(NamedTuple):
    classifier: str  # empty for the one that was asked first
    version: int
    prediction: Prediction


def classify(
    images: Annotated[list[Path], typer.Argument(exists=True, help="Images, or folders of them.")],
    top_k: Annotated[int, typer.Option(min=1, help="Labels to give for each image.")] = 5,
    classes: Annotated[
        list[str] | None, typer.Option(help="A label that it may answer with; repeat it.")
    ] = None,
    classes_file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Such labels, one a line.")
    ] = None,
    box: Annotated[list[str] | None, typer.Option(help=f"A region: {_BOX_HELP} Repeat it.")] = None,
    version: Annotated[int | None, typer.Option(min=1, help="Any kept version.")] = None,
    explain: Annotated[bool, typer.Option(help="Name the nearest stored images.")] = False,
    embedding: Annotated[bool, typer.Option(help="Add embeddings to --json or --csv.")] = False,
    also: Annotated[
        list[str] | None, typer.Option(help="Another classifier that answers too; repeat it.")
    ] = None,
    csv_file: Annotated[
        Path | None, typer.Option("--csv", dir_okay=False, help="Write a row for each answer.")
    ] = None,
    follow_links: FollowLinks = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Print each image's label and confidence. A bad file is named, and the rest go on."""
    if embedding and not (as_json or csv_file):
        raise EverclassError("bad_request", "An embedding fits in no table: add --json or --csv.")
    found = (files_to_send(path, follow_links) if path.is_dir() else [path] for path in images)
    files = [file for each in found for file in each]
    files = [file for file in files if not (csv_file and file.resolve() == csv_file.resolve())]
    if not files:
        raise EverclassError("no_image", f"There are no files in {images[0]}: name some images.")
    if classes_file:
        classes = [*(classes or ()), classes_file.read_text("utf-8-sig", errors="replace")]
    asked = {"classifier": also, "box": box, "similar": explain, "embedding": embedding}
    extras = [column for column, wanted in asked.items() if wanted]
    with Client(url) as client:
        arriving = client.classify_each(
            files,
            top_k=top_k,
            classes=classes or None,
            boxes=[*map(parse_box, box or ())],
            version=version,
            explain=explain,
            embedding=embedding,
            also=also or (),
        )
        arriving = _with_progress(arriving, len(files))
        results = list(_written(arriving, csv_file, extras) if csv_file else arriving)
    answers = [each for each in results if not isinstance(each, Unclassified)]
    failures = [each for each in results if isinstance(each, Unclassified)]
    if answers and as_json:
        errors = {"errors": [each.model_dump() for each in failures]}
        say(json.dumps(_joined(answers) | errors, indent=2))
    elif csv_file:
        say(f"Wrote {csv_file}: {len(answers)} classified, {len(failures)} failed.")
    elif answers:
        print_table(
            ("image", "label", "confidence", "next", "version", "accepted", *extras),
            (_table_row(row, extras) for each in answers for row in _rows(each)),
        )
    # In a CSV a bad file has its row. Elsewhere it is an error, as it is when it comes alone.
    if failures and not (csv_file and answers):
        raise EverclassError("bad_image", " ".join(f"{f.name}: {f.error}" for f in failures))


def _joined(answers: list[Classification]) -> dict[str, object]:
    """A swap may fall between two requests, so each prediction names its own version."""
    own = {"model_version", "embedding_space"}
    predictions = [
        each.model_dump() | answer.model_dump(include=own)
        for answer in answers
        for each in answer.predictions
    ]
    others = [each.also for each in answers if each.also]
    also = {name: _joined([each[name] for each in others]) for name in answers[-1].also or ()}
    joined = answers[-1].model_dump(include=own) | {"predictions": predictions}
    return joined | ({"also": also} if also else {})


def _rows(answer: Classification) -> Iterator[_Row]:
    for name, own in ({"": answer} | (answer.also or {})).items():
        yield from (_Row(name, own.model_version, each) for each in own.predictions)


def _with_progress(results: Iterator[Result], count: int) -> Iterator[Result]:
    with progress_bar() as show:
        for done, each in enumerate(results, start=1):
            if count >= 50:  # off a terminal, each change of words makes a line
                show(f"classifying {count} files, {10 * (10 * done // count)}%", done / count)
            yield each


def _written(results: Iterator[Result], path: Path, extras: list[str]) -> Iterator[Result]:
    """Row by row, so that a run that is cut short keeps what it has. Excel needs the signature."""
    with open_for_writing(path, "utf-8-sig") as file:
        rows = csv.DictWriter(file, [*_COLUMNS, *extras], extrasaction="ignore")
        rows.writeheader()
        for each in results:
            if isinstance(each, Unclassified):
                own: list[dict[str, object]] = [{"file": each.name, "error": each.error}]
            else:
                own = [*map(_csv_row, _rows(each))]
            rows.writerows({name: _as_text(cell) for name, cell in row.items()} for row in own)
            yield each


def _csv_row(row: _Row) -> dict[str, object]:
    each = row.prediction
    return {
        "file": each.name,
        "label": each.label,
        "confidence": round(each.confidence, 6),
        "accepted": str(each.accepted).lower(),
        "unknown": str(each.unknown).lower(),
        "familiarity": round(each.familiarity, 6),
        "version": row.version,
        "id": each.id,
        "metadata": json.dumps(each.metadata, ensure_ascii=False) if each.metadata else "",
    } | _extra_cells(row)


def _extra_cells(row: _Row) -> dict[str, object]:
    each = row.prediction
    return {
        "classifier": row.classifier,
        "box": ",".join(map(str, each.box or ())),
        "similar": ", ".join(
            f"{x.name} ({x.label} {x.similarity:.2f})" for x in each.similar or ()
        ),
        "embedding": json.dumps(each.embedding),
    }


def _as_text(cell: object) -> object:
    """A spreadsheet would take such a cell for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _table_row(row: _Row, extras: list[str]) -> tuple[object, ...]:
    each = row.prediction
    others = ", ".join(f"{guess.label} {guess.confidence:.1%}" for guess in each.top[1:])
    label = f"unknown (nearest: {each.label})" if each.unknown else each.label
    return (
        each.name,
        label,
        f"{each.confidence:.1%}",
        others,
        row.version,
        "yes" if each.accepted else "no",
        *map(_extra_cells(row).get, extras),
    )


def feedback(
    image: Annotated[str, typer.Argument(help="A file, or the id of an image kept for review.")],
    label: Annotated[str, typer.Argument(help="Its true label, of a known class.")],
    learn: Annotated[bool, typer.Option(help="Also keep it, to be learned in a group.")] = True,
    version: Annotated[int | None, typer.Option(help="The version that answered the file.")] = None,
    box: Annotated[str | None, typer.Option(help=f"The file's region: {_BOX_HELP}")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Score the answer that an image got, or correct earlier feedback on it."""
    with Client(url) as client:
        is_id = re.fullmatch("[0-9a-f]{64}", image) and not Path(image).exists()
        if is_id and box:
            raise EverclassError("bad_request", "With --box, name the photo's file.")
        if is_id:
            found = client.feedback_on_kept(image, label, learn=learn)
        else:
            region = parse_box(box) if box else None
            found = client.feedback(image, label, learn=learn, version=version, box=region)
    said = "unknown" if found.prediction.unknown else repr(found.prediction.label)
    answer = "was right" if found.correct else f"said {said}"
    fate = f"Kept in batch {found.batch}" if found.batch else f"Not kept ({found.not_stored})"
    report(found, as_json, f"Version {found.model_version} {answer}. {fate}.")
