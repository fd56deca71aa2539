"""Values that are not plainly one label, class lists, workbooks, and labels that are merged."""

import io
import json

import openpyxl
import pytest

from everclass_core.errors import Invalid
from everclass_core.labels import ByLabel
from tests.support.formats import FLAT, task
from tests.support.pictures import zipped
from tests.support.uploads import codes, files_of, outcome, read, read_archive


def table(*labels):
    cells = ['"' + label.replace('"', '""') + '"' for label in labels]
    return {"labels.csv": "file,label\n" + "\n".join(map("{},{}".format, "abc", cells))}


def warning(intake, code):
    (message,) = [each.message for each in intake.warnings if each.code == code]
    return message


MISSING = ["NA", "#N/A", "N/A", "nan", "NULL", "None", "<NA>", "#REF!", "-1", "-1.0", "?", "-"]
NOT_ONE = ["pear|fig", "pear; plum", "pear, plum", "['pear']", '{"name": "pear"}', "[0, 1]"]


@pytest.mark.parametrize("value", [*MISSING, *NOT_ONE, "2024-01-02 00:00:00"])
def test_a_value_that_is_not_one_label_is_named_and_not_learned(value):
    intake = read(FLAT, table("pear", value, "fig"))
    assert outcome(intake, FLAT) == "pear - fig"
    assert repr(value) in warning(intake, "odd_labels")
    assert "`literal_labels=true`" in intake.skipped[0].reason
    taken = read(FLAT, table("pear", value, "fig"), literal_labels=True)
    assert outcome(taken, FLAT) == f"pear {value} fig"


@pytest.mark.parametrize("value", ["none", "Na", "#2 pencil", "tench, Tinca tinca", "-5", "(old)"])
def test_an_unusual_label_is_a_label(value):
    intake = read(FLAT, table("pear", value, "fig"))
    assert (outcome(intake, FLAT), codes(intake)) == (f"pear {value} fig", [])


def test_a_label_made_of_two_others_is_named():
    assert "'pear fig'" in warning(read(FLAT, table("pear", "pear fig", "fig")), "odd_labels")


def test_a_download_keeps_its_odd_labels():
    images = "train/NA/1.jpg train/a_b/2.jpg"
    rows = "file,label\ntrain/NA/1.jpg,NA\ntrain/a_b/2.jpg,a|b"
    assert outcome(read(images, {"labels.csv": rows}), images) == "NA a|b"


def test_a_table_of_missing_values_does_not_leave_the_labels_to_folders():
    images = "x/a.jpg y/b.jpg y/c.jpg"
    assert outcome(read(images, table("NA", "NA")), images) == "- - -"


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ("0.0 1.0 nan", "pear\nfig\n", "pear fig -"),
        ("1E+00 0.000e+00 inf", "pear\nfig", "fig pear -"),
        ("0 1 plum", "pear\nfig", "pear fig plum"),
        ("0 1 -1", "pear\nfig", "pear fig -"),
        ("0 1 2", "pear\n#2 pencil\nfig\nplum", "pear #2 pencil fig"),
        ("0 1 2", "# fruit\n0 pear\n\n1 fig\n2 plum", "pear fig plum"),
        ("1 1.0 0", None, "1 1 0"),
        ("1.0 1.5 2.0", None, "1.0 1.5 2.0"),
    ],
)
def test_class_numbers(labels, classes, expected):
    documents = table(*labels.split()) | ({"classes.txt": classes} if classes else {})
    assert outcome(read(FLAT, documents), FLAT) == expected


@pytest.mark.parametrize("lines", ["# fruit,p,q", "p,,q", "class_name,p,q", "p,p,q"])
def test_a_class_list_that_may_shift_or_merge_its_classes_is_refused(lines):
    with pytest.raises(Invalid, match=r"classes\.txt is ambiguous.*a number and a name"):
        read(FLAT, table("0", "1") | {"classes.txt": lines.replace(",", "\n")})


def test_a_class_list_that_is_not_understood_is_named():
    intake = read(FLAT, table("0", "1", "1") | {"classes.txt": ""})
    assert "classes.txt was not used" in warning(intake, "unread_labels")


def test_a_word_among_class_numbers_is_named():
    intake = read(FLAT, table("0", "1", "plum") | {"classes.txt": "pear\nfig"})
    assert "'plum'" in warning(intake, "class_names")


def test_a_list_of_files_may_name_missing_ones_with_spaces():
    images = ["pear/a b.jpg", "fig/c.jpg"]
    assert outcome(read(images, {"test.txt": "pear/a b.jpg\nfig/d e.jpg"}), images) == "pear? fig"


def test_an_imported_label_does_not_beat_the_annotator():
    def export(field):
        rows = "1,pear,a.jpg,fig\n2,fig,b.jpg,fig"
        return {"project.csv": f"annotation_id,{field},image,label\n{rows}"}

    assert outcome(read(FLAT, export("choice")), FLAT) == "pear fig -"
    with pytest.raises(Invalid, match=r"'fruit', 'label'.*`label_column`"):
        read(FLAT, export("fruit"))
    assert outcome(read(FLAT, export("fruit"), label_column="fruit"), FLAT) == "pear fig -"


@pytest.mark.parametrize("header", ["label,corrected_label", "label,Final label", "prediction,n"])
def test_a_correction_or_a_prediction_in_a_table_is_asked_about(header):
    with pytest.raises(Invalid, match="`label_column`"):
        read(FLAT, {"t.csv": f"file,{header}\na,pear,fig\nb,fig,pear"})


def test_a_taxonomy_keeps_its_paths():
    values = [{"taxonomy": [[fruit, "Healthy"]]} for fruit in ("Apple", "Pear")]
    results = ({"result": [{"from_name": "kind", "value": value}]} for value in values)
    as_json = {"project.json": list(map(task, ["a.jpg", "b.jpg"], results))}
    for export in (as_json, table(*(json.dumps([value]) for value in values))):
        assert outcome(read(FLAT, export), FLAT) == "Apple/Healthy Pear/Healthy -"


@pytest.mark.parametrize(("field", "confidence"), [("predictions", None), ("resnet", 0.4)])
def test_a_models_predictions_are_learned_only_when_asked(field, confidence):
    guess = {"_cls": "Classification", "label": "plum", "confidence": confidence}
    export = {"samples.json": {"samples": [{"filepath": "a.jpg", field: guess}]}}
    with pytest.raises(Invalid, match=r"a model's predictions.*`label_column`"):
        read(FLAT, export)
    assert outcome(read(FLAT, export, label_column=field), FLAT) == "plum - -"


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return {"labels.xlsx": data.getvalue()}


HEADER = ("file", "label")
WORKBOOKS = {
    "plain": ({"A": [HEADER, ("a.jpg", "p, q"), ("b.jpg", 7.0), ("c", "#N/A")]}, "p, q 7 -"),
    "titled": ({"A": [("Week 3",), (), (None, *HEADER), (None, "a", "pear")]}, "pear - -"),
    "splits": ({"train": [HEADER, ("a", "pear")], "test": [HEADER, ("b", "fig")]}, "pear fig? -"),
    "notes": ({"Notes": [("By Ann",)], "Labels": [HEADER, ("a", "pear")]}, "pear - -"),
    "hidden": ({"hidden": [HEADER, ("a", "fig")], "A": [HEADER, ("a", "pear")]}, "pear - -"),
    "classes": ({"A": [HEADER, ("a", 1), ("b", 0)], "classes": [["fig"], ["pear"]]}, "pear fig -"),
}


@pytest.mark.parametrize(("sheets", "expected"), WORKBOOKS.values(), ids=WORKBOOKS)
def test_a_workbook(sheets, expected):
    assert outcome(read(FLAT, workbook(**sheets)), FLAT) == expected


def test_labels_from_chooses_a_sheet():
    book = workbook(old=[HEADER, ("a", "pear")], new=[HEADER, ("a", "fig")])
    with pytest.raises(Invalid, match=r"sheet new.*`labels_from`"):
        read(FLAT, book)
    assert outcome(read(FLAT, book, labels_from="new"), FLAT) == "fig - -"


TWINS = ["Red Apple", "red\u00a0apple", "red  apple", "red ap\u200bple", "red ap\u00adple"]


@pytest.mark.parametrize("twin", TWINS)
def test_labels_that_look_alike_are_one_class_and_the_reply_says_so(twin):
    intake = read(FLAT, table("red apple", twin, "fig"))
    assert [(each.label, each.train) for each in intake.counts()] == [("fig", 1), ("red apple", 2)]
    assert f"{twin!r} as 'red apple'" in warning(intake, "merged_labels")


def test_stored_classes_that_look_alike_stay_apart():
    stored = ["red apple", "red\u00a0apple", "Fig"]
    intake = read_archive(zipped(files_of(FLAT, table(*stored[:2], "fig"))), classes=stored)
    assert sorted(each.label for each in intake.counts()) == sorted(stored)
    assert warning(intake, "merged_labels").endswith(": 'fig' as 'Fig'.")
    by_label = ByLabel({label: at for at, label in enumerate(stored)})
    assert [by_label[label] for label in (*stored, "RED  APPLE")] == [0, 1, 2, 0]
