"""What labelling tools export. Each reader yields rows, of which an image may have several."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from everclass_core.split_names import is_plain_split
from everclass_serving.uploads.sources.label_table import split_cells
from everclass_serving.uploads.sources.listing import Document, Listing, Row
from everclass_serving.uploads.sources.values import as_labels, as_list, as_text, objects

_BOX_CELLS = 7  # a label, then at least two of four corners
_TRUE_FIELDS = ("ground_truth", "label", "")


def _label_studio(document: Document) -> Iterator[Row]:
    """Reads Label Studio's JSON. Its CSV and JSON-MIN are ordinary tables."""
    for number, task in document.records:
        match task:
            case {"data": dict(data)} if "annotations" in task or "completions" in task:
                made = objects(task.get("annotations") or task.get("completions"))
            case {"task": {"data": dict(data)}, "result": list()}:  # as synced to a bucket
                made = [task]
            case _:
                continue
        texts = [as_text(data.get("image")), *map(as_text, data.values())]
        file = next(filter(document.images.knows, texts), texts[0])
        yield (row := Row(number, file, split=as_text(data.get("split"))))
        made = [each for each in made if not each.get("was_cancelled")]
        for annotation in [each for each in made if each.get("ground_truth")] or made:
            for result in objects(annotation.get("result")):
                match result:
                    case {"value": {"x": _} | {"points": _} | {"rle": _}}:
                        yield row._replace(kind="shape")
                    case {"from_name": name, "value": {"choices": _} | {"taxonomy": _} as value}:
                        yield row._replace(labels=as_labels(value), field=as_text(name))


def _cvat(document: Document) -> Iterator[Row]:
    # CVAT declares no entities, and a file that does could grow without bound.
    if document.suffix == ".xml" and "<!ENTITY" not in document.text:
        with suppress(ElementTree.ParseError):
            root = ElementTree.fromstring(document.text.strip())
            usual = root.findtext("meta/*/subset") or ""
            for number, image in enumerate(root.findall("image") * (root.tag == "annotations"), 1):
                labels = as_labels([tag.get("label") for tag in image.findall("tag")])
                row = Row(number, image.get("name", ""), labels, image.get("subset") or usual)
                yield row if labels or not len(image) else row._replace(kind="shape")


def _datumaro(document: Document) -> Iterator[Row]:
    match document.json:
        case {"categories": {"label": {"labels": list(classes)}}, "items": list(items)}:
            names = [each.get("name") for each in objects(classes)]
            for number, item in enumerate(objects(items), 1):
                yield (row := Row(number, as_text(item.get("id"))))
                for annotation in as_list(item.get("annotations")):
                    match annotation:
                        case {"type": "label", "label_id": int(at)} if 0 <= at < len(names):
                            yield row._replace(labels=as_labels(names[at]))
                        case _:
                            yield row._replace(kind="shape")


def _coco(document: Document) -> Iterator[Row]:
    """Annotations without a box label the whole image, as in iNaturalist and iWildCam."""
    match document.json:
        case {"images": list(images), "categories": list(categories)}:
            names = {as_text(x.get("id")): as_labels(x.get("name")) for x in objects(categories)}
            rows = {}
            for number, image in enumerate(objects(images), 1):
                rows[as_text(image.get("id"))] = Row(number, as_text(image.get("file_name")))
            yield from rows.values()
            for each in objects(document.json.get("annotations")):
                if row := rows.get(as_text(each.get("image_id"))):
                    row = row._replace(labels=names.get(as_text(each.get("category_id")), ()))
                    is_shape = each.get("bbox") or each.get("segmentation")
                    yield row._replace(kind="shape") if is_shape else row


def _fiftyone(document: Document) -> Iterator[Row]:
    """Reads FiftyOne's `labels.json`, or `samples.json` of a whole data set."""
    match document.json:
        case {"labels": dict(targets)} if any(map(document.images.knows, targets)):
            classes = as_list(document.json.get("classes"))
            for number, (file, target) in enumerate(targets.items(), 1):
                yield (row := Row(number, as_text(file)))
                yield from (_fiftyone_label(row, each, classes) for each in as_list(target))
        case {"samples": [{"filepath": str()}, *_] as samples}:
            for number, sample in enumerate(objects(samples), 1):
                split = next(filter(is_plain_split, as_labels(sample.get("tags"))), "")
                yield (row := Row(number, as_text(sample.get("filepath")), split=split))
                for field, value in sample.items():
                    if isinstance(value, dict) and "Classification" in as_text(value.get("_cls")):
                        for each in as_list(value.get("classifications", value)):
                            yield _fiftyone_label(row._replace(field=as_text(field)), each, [])


def _fiftyone_label(row: Row, target: Any, classes: list[Any]) -> Row:
    details = target if isinstance(target, dict) else {"label": target}
    if isinstance(label := details.get("label"), int) and classes:
        label = classes[label] if 0 <= label < len(classes) else None
    if details.get("confidence") not in (None, 1) or "pred" in row.field.lower():
        row = row._replace(kind="prediction")
    row = row._replace(labels=as_labels(label))
    return row._replace(kind="shape") if "bounding_box" in details else row


def _vertex(document: Document) -> Iterator[Row]:
    """JSON Lines, or `[ML_USE,]gs://bucket/file[,LABEL...]` with no header."""
    for number, item in document.records:
        if file := as_text(item.get("imageGcsUri")):
            given = item.get("classificationAnnotation") or item.get("classificationAnnotations")
            tags = (tag for x in objects(item.get("dataItemResourceLabels")) for tag in x.items())
            use = next((as_text(value) for key, value in tags if key.endswith("ml_use")), "")
            row = Row(number, file, as_labels([x.get("displayName") for x in objects(given)]), use)
            is_box = item.get("boundingBoxAnnotations") and not given
            yield row._replace(kind="shape") if is_box else row
    if document.suffix == ".csv" and re.match(r'\s*("?\w*"?,\s*)?"?gs://', document.text[:200]):
        for number, cells in split_cells(document.text, ","):
            use, file, *rest = ["", *cells] if "gs://" in cells[0] else [*cells, ""]
            row = Row(number, file, as_labels(rest), use)
            is_box = len(rest) >= _BOX_CELLS and rest[1].replace(".", "").isdecimal()
            yield row._replace(kind="shape") if is_box else row


def _sagemaker(document: Document) -> Iterator[Row]:
    """The manifests of Ground Truth and of training jobs."""
    for number, item in (each for each in document.records if "source-ref" in each[1]):
        yield (row := Row(number, as_text(item["source-ref"])))
        for field in (key for key in item if not key.endswith(("-ref", "-metadata"))):
            match value := item[field], item.get(f"{field}-metadata"):
                case dict(), _:
                    yield row._replace(kind="shape")
                    continue
                case _, {"class-name": name}:
                    value = name
                case list(), {"class-map": dict(classes)}:
                    value = [classes.get(as_text(each)) for each in value]
                case _ if re.fullmatch(r"\[[01](, ?[01])+\]", text := as_text(value)):
                    value = [at for at, flag in enumerate(re.findall("[01]", text)) if flag == "1"]
            yield row._replace(labels=as_labels(value), field=as_text(field))


_READERS = {
    "Label Studio": _label_studio,
    "CVAT": _cvat,
    "Datumaro": _datumaro,
    "COCO": _coco,
    "FiftyOne": _fiftyone,
    "Vertex AI": _vertex,
    "SageMaker manifest": _sagemaker,
}


def read_export(document: Document) -> Listing | None:
    """The labels under one field, if the document is any tool's export."""
    for format, read in _READERS.items():
        if rows := list(read(document)):
            return _with_one_field(document, format, rows)
    return None


def _with_one_field(document: Document, format: str, rows: list[Row]) -> Listing:
    labelled = [row for row in rows if row.labels and row.kind != "shape"]
    fields = list(dict.fromkeys(row.field for row in labelled))
    predicted = {row.field for row in labelled if row.kind == "prediction"}
    if wanted := document.label_column:
        chosen = [x for x in fields if x.casefold() in (wanted.casefold(), "")]
    else:
        chosen = [x for x in fields if x in _TRUE_FIELDS] or [*{*fields} - predicted]
    by_line = {row.line: row._replace(labels=()) for row in rows}
    listing = Listing(format, [], additive=True)
    if len(chosen) == 1:
        listing.column, listing.ignored_columns = chosen[0] or None, sorted({*fields} - {*chosen})
        for row in (each for each in labelled if each.field == chosen[0]):
            by_line[row.line] = row._replace(labels=by_line[row.line].labels + row.labels)
        if chosen[0] in predicted and not wanted:
            message = f"Labels in {document} have confidences: check that they are no predictions."
            listing.doubts.append(("label_column", message))
    elif fields:
        what = "only a model's predictions" if predicted == {*fields} else "labels"
        cause = f"it has {what} in {', '.join(map(repr, fields))}"
        listing.problem = document.ambiguous(f"{cause}: name one as `label_column` to learn it")
    elif any(row.kind == "shape" for row in rows):
        listing.problem = document.unread("marks boxes or shapes: export labels of whole images")
    listing.rows = list(by_line.values())
    return listing
