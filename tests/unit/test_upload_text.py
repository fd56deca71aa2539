"""Names and tables in other encodings, unseen characters, and what Windows packs."""

import struct
import zlib

import inflate64
import pytest

from everclass_core.errors import Invalid
from everclass_core.labels import clean_label
from tests.support.pictures import noise, tarred
from tests.support.uploads import codes, outcome, read, read_archive

IMAGE = noise(1)


def one_file_zip(name, packed=IMAGE, method=0, extra=b"", content=IMAGE):
    """By the format's specification, as zipfile writes neither raw names nor Deflate64."""
    sizes = zlib.crc32(content), len(packed), len(content), len(name), len(extra)
    shared = struct.pack("<5H3L2H", 21, 0, method, 0, 33, *sizes)
    local = b"PK\3\4" + shared + name + extra + packed
    central = b"PK\1\2\x15\0" + shared + bytes(14) + name + extra
    return (
        local + central + b"PK\5\6" + struct.pack("<4H2LH", 0, 0, 1, 1, len(central), len(local), 0)
    )


def unicode_path(name, raw):
    return struct.pack("<HHBL", 0x7075, 5 + len(name.encode()), 1, zlib.crc32(raw)) + name.encode()


def result(intake):
    return [each.label for each in intake.uploads], codes(intake)


# The second byte of 表 in Shift JIS is a backslash.
@pytest.mark.parametrize(
    ("label", "encoding"), [("苹果", "gbk"), ("表", "shift_jis"), ("яблоко", "cp866")]
)
def test_names_in_a_local_encoding(label, encoding):
    raw = f"{label}/1.png".encode(encoding)
    for archive in (one_file_zip(raw), tarred({raw.decode(errors="surrogateescape"): IMAGE})):
        assert result(read_archive(archive, encoding=encoding)) == ([label], [])
        assert codes(read_archive(archive)) == ["encoding"]


def test_a_zips_own_unicode_name_holds_unless_the_file_was_renamed_since():
    raw = "橙子/1.png".encode("gbk")
    extra = b"UT\1\0\0" + unicode_path("橙子/1.png", raw)
    assert result(read_archive(one_file_zip(raw, extra=extra))) == (["橙子"], [])
    assert result(read_archive(one_file_zip(b"pear/1.png", extra=extra))) == (["pear"], [])


def test_a_table_in_a_local_encoding():
    def table(saved_as, **options):
        return read("a.png", {"t.csv": "file,label\na.png,西瓜".encode(saved_as)}, **options)

    assert result(table("gbk", encoding="GBK")) == (["西瓜"], [])
    assert codes(table("gbk")) == ["encoding"]
    assert result(table("utf-8", encoding="gbk")) == result(table("utf-16")) == (["西瓜"], [])
    assert codes(table("gbk", encoding="ascii")) == ["encoding"]


@pytest.mark.parametrize("labels", ["猫 猫 犬 犬", "é è", "ß ü ü", "яблоко груша"])
def test_a_short_table_in_utf_8_is_read_as_such(labels):
    rows = {f"{at}.jpg": label for at, label in enumerate(labels.split())}
    table = "file,label\n" + "".join(f"{file},{label}\n" for file, label in rows.items())
    assert result(read(list(rows), {"labels.csv": table})) == (labels.split(), [])


def test_garbled_names_that_match_nothing_point_to_the_encoding():
    with pytest.raises(Invalid, match="`encoding`"):
        read("x/西瓜.png", {"labels.csv": "file,label\n西瓜.png,a".encode("gbk")})


def test_the_encoding_of_a_note_does_not_matter():
    intake = read("pear/1.png", {"notes.txt": "西瓜".encode("gbk")})
    assert result(intake) == (["pear"], [])


@pytest.mark.parametrize("encoding", ["klingon", "base64", "unicode_escape", "\0"])
def test_an_unknown_encoding_is_refused(encoding):
    with pytest.raises(Invalid, match="no known encoding"):
        read("pear/1.png", encoding=encoding)


def deflate64(data):
    deflater = inflate64.Deflater()
    return deflater.deflate(data) + deflater.flush()


def test_deflate64():
    image = noise(2, "BMP", size=120)
    content = image + image[:1000]

    def bits(value, count):
        return f"{value:0{count}b}"[::-1]

    # A stored block, then one repeat that is longer and from further back than Deflate allows.
    repeat = "110" + "11000101" + bits(1000 - 3, 16) + "11110" + bits(len(image) - 32769, 14)
    packed = struct.pack("<BHH", 0, len(image), len(image) ^ 0xFFFF) + image
    packed += int(repeat[::-1], 2).to_bytes(7, "little")
    intake = read_archive(one_file_zip(b"pear/1.bmp", packed, 9, content=content))
    assert (outcome(intake, "pear/1.bmp"), intake.uploads[0].size) == ("pear", len(content))


@pytest.mark.parametrize(
    "packed",
    [deflate64(IMAGE)[:-9], deflate64(bytes(10**6)), b"\xff" * 99],
    ids=["cut", "larger", "garbage"],
)
def test_damaged_deflate64_is_named(packed):
    (skipped,) = read_archive(one_file_zip(b"pear/1.png", packed, 9)).skipped
    assert "cannot be unpacked" in skipped.reason


@pytest.mark.parametrize(
    "text",
    ["\u200b", "\u200d\u200c", " \ufeff ", "\u3164", "\u2800", "\ufe0f", "\u2060\u00a0\u00ad"],
)
def test_a_label_that_cannot_be_seen_is_refused(text):
    with pytest.raises(Invalid, match="invisible"):
        clean_label(text, 200)


def test_only_stray_characters_leave_a_label():
    assert clean_label("\ufeff pear\u200b\u200e", 200) == "pear"
    for label in ("\U0001f469\u200d\U0001f33e", "\u2764\ufe0f", "\u06a9\u200c\u0647"):
        assert clean_label(label, 200) == label
