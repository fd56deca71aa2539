"""What the client sends of a folder, and what its name says."""

import pytest

from everclass.commands.uploading import files_to_send
from everclass.packing import pack_path
from everclass_core.errors import Invalid
from tests.support.pictures import write_files
from tests.support.uploads import files_of, outcome, read, read_archive


@pytest.fixture
def linked(tmp_path):
    files = files_of("set/pear/1.jpg private/2.jpg private/3.jpg")
    write_files(tmp_path, files)
    (tmp_path / "set/pear/2.jpg").symlink_to("../../private/2.jpg")
    (tmp_path / "set/fig").symlink_to(tmp_path / "private")
    return tmp_path / "set", [files["private/2.jpg"], files["private/3.jpg"]]


def test_an_upload_holds_nothing_from_behind_links_that_leave_the_folder(linked):
    folder, private = linked
    body = b"".join(pack_path(folder).chunks)
    assert not any(data in body for data in [*private, b"private"])
    intake = read_archive(body)
    assert [each.name for each in intake.uploads] == ["pear/1.jpg"]
    assert {x.name for x in intake.skipped if "follow_links" in x.reason} == {"fig", "pear/2.jpg"}
    assert len(read_archive(b"".join(pack_path(folder, follow_links=True).chunks)).uploads) == 4


def test_other_commands_leave_out_the_same_links(linked, capsys):
    folder, _ = linked
    assert files_to_send(folder, follow_links=False) == [folder / "pear/1.jpg"]
    assert capsys.readouterr().err.count("--follow-links") == 2
    assert len(files_to_send(folder, follow_links=True)) == 4


def test_a_path_in_a_table_names_only_what_was_sent(linked):
    folder, private = linked
    (folder / "labels.csv").write_text("file,label\npear/1.jpg,a\n../private/3.jpg,b")
    body = b"".join(pack_path(folder).chunks)
    assert private[1] not in body
    assert [each.label for each in read_archive(body).uploads] == ["a"]


@pytest.mark.parametrize("sent", ["test", "test/pear", "val_images"])
def test_a_folder_under_the_name_of_a_test_split_is_asked_about(tmp_path, sent):
    write_files(tmp_path, files_of("test/pear/1.jpg test/fig/2.jpg val_images/pear/3.jpg"))
    with pytest.raises(Invalid, match=r"`split=test`.*`split=train`"):
        read_archive(b"".join(pack_path(tmp_path / sent, split_is_given=False).chunks))


@pytest.mark.parametrize(
    ("images", "documents"),
    [("test/pear/a.jpg test/fig/b.jpg", {}), ("a.jpg b.jpg", {"val.csv": "a,pear\nb,fig"})],
)
def test_split_settles_an_archive_under_such_a_name(images, documents):
    with pytest.raises(Invalid, match="All images come under the name"):
        read(images, documents)
    for split, counts in (("train", (1, 0)), ("test", (0, 1))):
        intake = read(images, documents, split=split)
        assert outcome(intake, images) == "pear fig"
        assert {(each.train, each.test) for each in intake.counts()} == {counts}
