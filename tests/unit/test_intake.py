import io
import itertools
import re
import tarfile
import zipfile

import httpx
import pytest

from everclass.packing import pack_path
from everclass_core.errors import Invalid, TooLarge
from tests.support.pictures import noise, tarred, write_files, zipped

FILES = {"pear/1.png": noise(1), "pear/2": noise(2, "JPEG"), "Äpfel/1.png": noise(3)}
LABELS = ["pear", "pear", "Äpfel"]


def form(files):
    request = httpx.Request("POST", "/", files=[("files", item) for item in files.items()])
    return request.read(), request.headers["content-type"]


def labels(intake):
    return sorted(upload.label for upload in intake.uploads)


@pytest.mark.parametrize(
    "arguments",
    [
        (zipped(FILES),),
        (tarred(FILES), "application/x-www-form-urlencoded"),
        (tarred(FILES, "w:gz"),),
        (zipped({f"wrapper/{name}": data for name, data in FILES.items()}),),
        (zipped({name.replace("/", "\\"): data for name, data in FILES.items()}),),
        (zipped({name.replace("Ä", "A\u0308"): data for name, data in FILES.items()}),),
        (zipped(FILES | {"__MACOSX/pear/._1.png": b"x", "pear/.DS_Store": b"x"}),),
        form(FILES),
        form({"batch.zip": zipped(FILES)}),
    ],
    ids=["zip", "tar", "tgz", "wrapped", "windows", "nfd", "clutter", "form", "zip-in-form"],
)
def test_an_image_is_labelled_by_its_folder(take, arguments):
    intake = take(*arguments)
    assert (labels(intake), intake.skipped) == (LABELS, [])


def test_the_client_packs_class_folders_and_a_single_class_folder(take, tmp_path):
    folder = write_files(tmp_path / "photos", FILES)
    for path, expected in ((folder, LABELS), (folder / "pear", ["pear", "pear"])):
        body = pack_path(path)
        data = b"".join(body.chunks)
        assert len(data) == body.size
        assert labels(take(data)) == expected


def test_one_label_names_every_image(take):
    assert labels(take(noise(1), "image/jpeg", label=" fig ")) == ["fig"]
    assert labels(take(*form(FILES), label="fig")) == ["fig"] * 3


def test_a_form_may_hold_thousands_of_files(take):
    intake = take(*form({f"{n}.txt": b"x" for n in range(3000)}), label="fig")
    assert len(intake.skipped) == 3000


def test_bad_files_are_named_and_the_rest_taken(take):
    bad = {"pear/notes.doc": b"text", "loose.png": noise(4), "pear/big.png": noise(5, size=64)}
    intake = take(zipped(FILES | bad), max_image_bytes=5000)
    reasons = {each.name: each.reason for each in intake.skipped}
    assert labels(intake) == LABELS
    assert "not an image" in reasons["pear/notes.doc"]
    assert "no label" in reasons["loose.png"]
    assert "EVERCLASS_MAX_IMAGE_BYTES" in reasons["pear/big.png"]


def test_a_link_is_not_followed(take, tmp_path):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        link = tarfile.TarInfo("pear/link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(write_files(tmp_path, FILES) / "pear/1.png")
        archive.addfile(link)
    intake = take(data.getvalue())
    assert intake.uploads == []
    assert "link" in intake.skipped[0].reason


@pytest.mark.parametrize(
    "arguments",
    [
        (zipped(FILES)[:-100],),
        (tarred(FILES)[:2000],),
        (tarred(FILES)[: 512 + -(-len(noise(1)) // 512) * 512],),
        (tarred(FILES, "w:gz")[:-2000],),
        (form(FILES)[0][:-200], form(FILES)[1].split(";")[0] + "; boundary=other"),
    ],
    ids=["zip", "tar", "tar-between-files", "tgz", "form"],
)
def test_an_upload_cut_short_is_refused_whole(take, arguments):
    with pytest.raises(Invalid, match="again"):
        take(*arguments)


def test_one_name_under_two_parents_is_not_merged(take):
    with pytest.raises(Invalid, match="red/apple/ and green/apple/"):
        take(zipped({"red/apple/1.png": noise(1), "green/apple/1.png": noise(2)}))


@pytest.mark.parametrize("limit", [{"max_entries": 2}, {"max_unpacked_bytes": 4000}])
def test_a_limit_names_its_setting(take, limit):
    with pytest.raises(TooLarge, match=next(iter(limit)).upper()):
        take(zipped(FILES), **limit)


def test_a_limit_strikes_before_anything_is_written(take, tmp_path):
    bomb = tarred(FILES | {"pear/zeros.png": bytes(10**7)}, "w:gz")
    with pytest.raises(TooLarge):
        take(bomb, max_unpacked_bytes=10**6)
    assert not list((tmp_path / "blobs").iterdir())


@pytest.mark.parametrize("flagged", [True, False])
def test_names_in_any_script_and_labels_that_look_like_numbers(take, flagged):
    names = ["りんご", "Äpfel", "007", "7", "10"]
    archive = zipped({f"{name}/1.png": noise(at) for at, name in enumerate(names)})
    if not flagged:
        archive = re.sub(
            rb"(PK\x03\x04..|PK\x01\x02....)\x00\x08", b"\\1\x00\x00", archive, flags=re.S
        )
        assert not any(each.flag_bits for each in zipfile.ZipFile(io.BytesIO(archive)).infolist())
    assert labels(take(archive)) == sorted(names)


@pytest.mark.parametrize(
    ("folders", "held_out"),
    [
        (["set/train/pear", "set/val/pear", "set/Test/pear"], [False, True, True]),
        (["test/train/pear", "test/test/pear"], [False, True]),
        (["vehicles/train", "vehicles/car"], [False, False]),
    ],
    ids=["splits", "in-a-wrapper-called-test", "classes"],
)
def test_test_and_val_folders_beside_train_are_held_out(take, folders, held_out):
    intake = take(zipped({f"{folder}/1.png": noise(at) for at, folder in enumerate(folders)}))
    assert [each.is_test for each in intake.uploads] == held_out
    assert [each.label for each in intake.uploads] == [each.split("/")[-1] for each in folders]


def test_no_name_reaches_the_disk(take, tmp_path):
    names = ["../pear/out.png", f"{tmp_path}/pear/out.png"]
    for pack, name in itertools.product((zipped, tarred), names):
        assert labels(take(pack({name: noise(1)}))) == ["pear"]
    assert not list(tmp_path.parent.rglob("out.png"))


def test_a_header_that_claims_gigabytes_is_not_read(take):
    header = tarfile.TarInfo("x")
    header.type, header.size = tarfile.XHDTYPE, 2**32
    with pytest.raises(Invalid, match="impossible size"):
        take(tarred(FILES)[: _end_of(tarred(FILES))] + header.tobuf(tarfile.GNU_FORMAT))


def _end_of(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        opened.getmembers()
        return opened.offset
