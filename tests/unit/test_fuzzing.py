"""Whatever the bytes, the readers either refuse with an explanation or give whole images."""

import copy
import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from everclass_core.errors import EverclassError
from everclass_core.imaging.decoding import decode
from everclass_core.labels import clean_label
from tests.support.formats import FORMATS
from tests.support.pictures import noise, tarred, zipped
from tests.support.uploads import json_lines, read

FILES = {"pear/a.png": noise(1, size=4), "b.png": noise(2, size=4), "l.csv": b"a.png,x\nb.png,y"}
ARCHIVES = {
    "zip": zipped(FILES),
    **{m: tarred(FILES, f"w:{m}") for m in ("tar", "gz", "xz", "bz2")},
}

fuzz = settings(
    max_examples=300,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def check(take, body):
    with suppress(EverclassError):
        intake = take(body)
        for each in intake.skipped:
            assert each.model_dump_json()
        return intake.uploads
    return []


@pytest.mark.parametrize("archive", ARCHIVES.values(), ids=ARCHIVES)
@fuzz
@given(data=st.data())
def test_damaged_archives(take, tmp_path, archive, data):
    body, places = bytearray(archive), st.integers(0, min(len(archive), 4096) - 1)
    for at, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=6)):
        body[at] = value
    cut = data.draw(st.none() | places)
    for upload in check(take, bytes(body[:cut])):
        assert decode(next(tmp_path.rglob(upload.digest)).read_bytes(), 4).shape == (4, 4, 3)


PIECES = ["a.png", "b", "pear/", "label", "x", "é", ",", ";", "\t", '"', "\n", "\r", "\0", " "]


@fuzz
@given(
    text=st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=40).map("".join),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    junk=st.binary(max_size=3),
)
def test_garbled_tables(take, tmp_path, text, encoding, junk):
    table = text.encode(encoding, errors="replace") + junk
    for upload in check(take, tarred(FILES | {"l.csv": table})):
        assert clean_label(upload.label, 200) == upload.label


ATOMS = st.sampled_from(
    [None, True, -1, 7, 1e400, "", "a.jpg", "test", "\ud800", [], {}, [[]], [{}]]
)
DOCUMENTED = {name: case[:2] for name, case in FORMATS.items() if case[1]}


def mutated(value, data):
    """With one part, at any depth, replaced."""
    if value and isinstance(value, dict | list) and data.draw(st.integers(0, 5)):
        key = data.draw(
            st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))
        )
        value[key] = mutated(value[key], data)
        return value
    return copy.deepcopy(data.draw(ATOMS))


@settings(fuzz, max_examples=1000)
@given(name=st.sampled_from(sorted(DOCUMENTED)), data=st.data())
def test_damaged_label_files_of_every_format(name, data):
    images, documents = DOCUMENTED[name]
    victim = data.draw(st.sampled_from(sorted(documents)))
    content = documents[victim]
    if victim.endswith((".jsonl", ".manifest")):
        content = json_lines(*(mutated(json.loads(line), data) for line in content.splitlines()))
    elif isinstance(content, str):
        at, cut = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 9))
        content = (
            content[:at]
            + data.draw(st.sampled_from([*PIECES, "²", "9" * 5000]))
            + content[at + cut :]
        )
    else:
        content = json.dumps(mutated(json.loads(json.dumps(content)), data))
    try:
        intake = read(images, documents | {victim: content})
    except EverclassError as error:
        assert error.message.encode()  # noqa: PT017
    else:
        for each in (*intake.skipped, *intake.sources, *intake.warnings, *intake.counts()):
            assert each.model_dump_json()
