"""Label files: what each format gives, and what is refused."""

import pytest

from everclass_core.errors import Invalid
from tests.support.formats import FLAT, FOOD, FORMATS, choice, coco, cvat, task
from tests.support.uploads import codes, outcome, read


@pytest.mark.parametrize(("images", "documents", "expected"), FORMATS.values(), ids=FORMATS)
def test_a_format_gives_the_labels_and_splits_that_it_describes(images, documents, expected):
    assert outcome(read(images, documents), images) == expected


REFUSED = {
    "empty": ({"labels.csv": ""}, "it is empty"),
    "only-a-header": ({"labels.csv": "file,label\n"}, "no uploaded image"),
    "only-files": ({"labels.csv": "file\n1.jpg\n2.jpg"}, "labels none"),
    "only-splits": ({"labels.csv": "file,split\n1.jpg,train"}, "labels none"),
    "blank-labels": ({"x.csv": "file,label\n1.jpg,\n2.jpg,"}, "labels none"),
    "other-images": ({"x.csv": "file,label\nx.jpg,a\ny.jpg,b"}, "no uploaded image"),
    "cut-json": ({"labels.json": '{"labels": {"1": '}, "not valid JSON"),
    "unknown-json": ({"x.json": {"a": {"b": ["1.jpg", "2.jpg"]}}}, "any known format"),
    "unknown-xml": ({"annotations.xml": "<a><b/></a>"}, "any known format"),
    "workbook": ({"labels.xlsx": b"PK"}, "save it as CSV"),
    "matlab": ({"imagelabels.mat": b"MATLAB"}, "save it as CSV"),
    "parquet": ({"metadata.parquet": b"PAR1"}, "save it as CSV"),
    "captions": ({"metadata.csv": "file_name,text\n1.jpg,A pear\n2.jpg,A fig"}, "which column"),
    "cvat-boxes": ({"x.xml": cvat('<image name="1.jpg"><box label="a"/></image>')}, "boxes"),
    "yolo-boxes": ({"labels/1.txt": "0 0.5 0.5 0.1 0.1"}, "goes with one image"),
    "two-questions": (
        {"x.json": [task("1.jpg", choice("a", name="kind"), choice("b", name="ripeness"))]},
        "'kind', 'ripeness': name one as `label_column`",
    ),
}


@pytest.mark.parametrize(("documents", "cause"), REFUSED.values(), ids=REFUSED)
def test_folders_stand_in_for_a_label_file_only_when_asked(documents, cause):
    with pytest.raises(Invalid, match=cause):
        read(FOOD, documents)
    assert outcome(read(FOOD, documents, labels_from="folder"), FOOD) == "pear fig pear"


def test_boxes_are_not_taken_for_labels():
    with pytest.raises(Invalid, match="marks boxes"):
        read(FLAT, {"x.json": coco({"image_id": 7, "category_id": 1, "bbox": [0, 0, 2, 2]})})


@pytest.mark.parametrize(("column", "expected"), [("Kind", "pear fig -"), ("3", "green blue -")])
def test_label_column_settles_a_table_and_the_reply_says_what_was_read(column, expected):
    table = {"t.csv": "file,kind,colour,split\na,pear,green,train\nb,fig,blue,train"}
    with pytest.raises(Invalid, match="`label_column`"):
        read(FLAT, table)
    intake = read(FLAT, table, label_column=column)
    (source,) = intake.sources
    assert outcome(intake, FLAT) == expected
    assert (source.file, source.split_column, source.images) == ("t.csv", "split", 2)
    assert sorted([source.column, *source.ignored_columns]) == ["colour", "kind"]


@pytest.mark.parametrize("documents", [{}, {"t.csv": "file,label\n1.jpg,a"}])
def test_a_label_column_that_is_nowhere_is_refused(documents):
    with pytest.raises(Invalid, match="kind"):
        read(FOOD, documents, label_column="kind")


def test_labels_from_chooses_among_label_files():
    tables = {"old.csv": "file,label\na,pear", "new.csv": "file,label\na,fig"}
    with pytest.raises(Invalid, match=r"different labels.*`labels_from`"):
        read(FLAT, tables)
    assert outcome(read(FLAT, tables, labels_from="new.csv"), FLAT) == "fig - -"
    with pytest.raises(Invalid, match="No label file fits"):
        read(FLAT, tables, labels_from="newest.csv")

    folds = {"train1.txt": "1\n2", "test1.txt": "3", "train2.txt": "2\n3", "test2.txt": "1"}
    with pytest.raises(Invalid, match="for training and for testing"):
        read(FOOD, folds)
    assert outcome(read(FOOD, folds, labels_from="*2.txt"), FOOD) == "pear? fig pear"


def test_a_row_for_a_missing_folder_takes_no_other_image():
    images = "pear/1.jpg plum/1.jpg"
    intake = read(images, {"t.csv": "file,label\npear/1.jpg,a\nplum/1.jpg,b\nfig/1.jpg,c"})
    assert (outcome(intake, images), intake.skipped[0].name) == ("a b", "t.csv, line 4")


@pytest.mark.parametrize(
    ("documents", "code"),
    [
        ({"t.csv": "file,species,site\na,pear,x\nb,fig,y\nc,fig,y"}, "label_column"),
        ({"t.csv": "file,label,split\na,pear,1\nb,fig,2\nc,fig,2"}, "split"),
        ({"t.txt": "a.jpg 1\nb.jpg 2\nc.jpg 2", "classes.txt": "w\nx\ny\nz"}, "class_names"),
        ({"t.csv": "file,label\na,pear\nb,fig"}, "unlabelled"),
    ],
)
def test_whatever_was_assumed_is_said(documents, code):
    assert codes(read(FLAT, documents)) == [code]
