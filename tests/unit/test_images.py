import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin, UnidentifiedImageError

from everclass_core.errors import Invalid, TooLarge
from everclass_core.imaging import decoding
from everclass_core.imaging.decoding import FORMATS, decode
from everclass_core.settings import Settings
from tests.support.pictures import encode, noise


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_its_colour(format):
    pixels = decode(encode(Image.new("RGB", (40, 24), (200, 40, 90)), format), 16)
    assert pixels.shape == (16, 16, 3)
    np.testing.assert_allclose(pixels[8, 8], (200, 40, 90), atol=4)


def scene():
    """No turn or mirror of it is like another."""
    image = Image.new("RGB", (96, 64), "white")
    image.paste((200, 40, 90), (0, 0, 48, 32))
    image.paste((20, 90, 200), (48, 0, 96, 32))
    return image


def difference(data, twin):
    return np.abs(decode(data, 16).astype(int) - decode(encode(twin), 16)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_turned_upright(orientation, format):
    turn = Image.Transpose
    stored = [
        None,
        turn.FLIP_LEFT_RIGHT,
        turn.ROTATE_180,
        turn.FLIP_TOP_BOTTOM,
        turn.TRANSPOSE,
        turn.ROTATE_90,
        turn.TRANSVERSE,
        turn.ROTATE_270,
    ][orientation - 1]
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = scene() if stored is None else scene().transpose(stored)
    assert difference(encode(image, format, exif=exif), scene()) < 5


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("RGB", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {}),
        ("L", "JPEG", {}),
        ("RGB", "MPO", {"save_all": True, "append_images": [Image.new("RGB", (96, 64))]}),
        ("P", "PNG", {}),
        ("LA", "PNG", {}),
        ("RGB", "HEIF", {}),
        ("RGB", "GIF", {"save_all": True, "append_images": [Image.new("RGB", (96, 64))]}),
    ],
)
def test_a_variant_gives_its_clean_twins_pixels(mode, format, options):
    twin = scene().convert("L") if mode.startswith("L") else scene()
    assert difference(encode(scene().convert(mode), format, **options), twin) < 5


@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_file_is_named_as_such(format):
    whole = noise(0, format, 128)
    with pytest.raises(Invalid, match="truncated"):
        decode(whole[: len(whole) // 2], 16)


def test_a_hundred_megapixel_photo_is_within_the_default_limit():
    photo = encode(Image.new("L", (12_000, 8_400), 90), "JPEG")
    assert (decode(photo, 16, Settings().max_image_pixels) == 90).all()


def test_transparency_lies_on_white():
    assert (decode(encode(Image.new("RGBA", (4, 4), (0, 0, 0, 0))), 4) == 255).all()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "RGB", "L"])
def test_laying_it_on_white_in_strips_changes_no_pixel(monkeypatch, mode):
    monkeypatch.setattr(decoding, "_STRIP_PIXELS", 700)
    pixels = np.random.default_rng(0).integers(0, 4, (45, 70, 4), dtype=np.uint8) * 85
    image = Image.fromarray(pixels).convert(mode)
    keyed = {"transparency": image.getpixel((0, 0))} if mode in ("RGB", "L") else {}
    data = encode(image, **keyed)
    whole = Image.open(io.BytesIO(data)).convert("RGBA")
    assert whole.getextrema()[3][0] == 0
    on_white = Image.alpha_composite(Image.new("RGBA", whole.size, "white"), whole).convert("RGB")
    np.testing.assert_array_equal(decode(data, 32), on_white.resize((32, 32)))


def test_sixteen_bits_keep_their_brightness():
    grey = Image.fromarray(np.full((4, 4), 0x4000, np.uint16))
    assert (decode(encode(grey), 4) == 0x40).all()


GREY = np.arange(256).reshape(16, 16)
COLOUR = np.stack([GREY, GREY.T, 255 - GREY], axis=-1)


def tiff(samples, **options):
    data = io.BytesIO()
    tifffile.imwrite(data, samples, photometric="rgb" if samples.ndim == 3 else None, **options)
    return data.getvalue()


def png(samples):
    """In sixteen bits, which Pillow cannot write in colour."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", 16, 16, 16, 2 if samples.ndim == 3 else 0, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def netpbm(samples, maximum, plain=False):
    kind = (2 if plain else 5) + (samples.ndim == 3)
    binary = samples.astype(">u2" if maximum > 255 else "u1").tobytes()
    body = " ".join(map(str, samples.flat)).encode() if plain else binary
    return f"P{kind}\n# a comment\n16 16\n{maximum}\n".encode() + body


def with_gaps(samples):
    gaps = samples.astype("f4")
    gaps[samples == 0] = np.nan
    gaps[samples == 1] = -3.4e38
    return gaps


DEEP = {
    "10 bits in a TIFF": lambda v: tiff((v * 4).astype("u2")),
    "12 bits, big-endian": lambda v: tiff((v * 16).astype("u2"), byteorder=">"),
    "14 bits, compressed": lambda v: tiff((v * 64).astype("u2"), compression="zlib"),
    "12 bits in a PNG": lambda v: png(v * 16),
    "16 bits in a PNG": lambda v: png(v * 257),
    "8 bits in 32": lambda v: tiff(v.astype("i4")),
    "all 32 bits": lambda v: tiff((v * 0x01010101).astype("u4")),
    "all 32 bits, compressed": lambda v: tiff((v * 0x01010101).astype("u4"), compression="zlib"),
    "signed": lambda v: tiff((v * 12 - 1024).astype("i4")),
    "floats to 1": lambda v: tiff((v / 255).astype("f4")),
    "floats to 1, compressed": lambda v: tiff((v / 255).astype("f4"), compression="zlib"),
    "counts": lambda v: tiff((v * 40).astype("f4")),
    "tiny floats": lambda v: tiff((v * 1e-6).astype("f4")),
    "doubles about 0": lambda v: tiff(v / 127.5 - 1),
    "half floats": lambda v: tiff((v / 255).astype("f2")),
    "missing values": lambda v: tiff(with_gaps(v)),
    "netpbm": lambda v: netpbm(v, 255),
    "netpbm to 1020": lambda v: netpbm(v * 4, 1020),
    "netpbm with 12 bits in 16": lambda v: netpbm(v * 16, 65535),
    "plain netpbm": lambda v: netpbm(v * 4, 1020, plain=True),
}


def assert_shows(data, samples):
    twin = encode(Image.fromarray(samples.astype("u1")))
    np.testing.assert_allclose(decode(data, 16), decode(twin, 16), atol=2)


@pytest.mark.parametrize("samples", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("kind", DEEP)
def test_a_deep_picture_gives_its_eight_bit_twins_pixels(kind, samples):
    assert_shows(DEEP[kind](samples), samples)


@pytest.mark.parametrize("samples", [GREY // 5, COLOUR // 5], ids=["grey", "colour"])
@pytest.mark.parametrize(
    "kind", ["16 bits in a PNG", "8 bits in 32", "floats to 1", "netpbm to 1020", "plain netpbm"]
)
def test_a_dark_picture_stays_dark_where_its_scale_is_known(kind, samples):
    assert_shows(DEEP[kind](samples), samples)


def test_floats_under_a_codec_that_only_pillow_has():
    assert_shows(
        encode(Image.fromarray(np.float32(GREY * 40)), "TIFF", compression="tiff_lzw"), GREY
    )


def test_a_deep_tiff_is_turned_upright_and_held_to_the_limit():
    for samples in (GREY.astype("u2") * 16, COLOUR / 255):
        turned = tiff(np.rot90(samples), extratags=[(274, "H", 1, 6)])
        assert_shows(turned, GREY if samples.ndim == 2 else COLOUR)
        with pytest.raises(TooLarge):
            decode(turned, 16, max_pixels=255)


BAD_EXIF = [
    b"Exif\0\0not a TIFF header",
    b"Exif\0\0II*\0",
    b"Exif\0\0II*\0\xff\xff\xff\x7f",
    # A resolution that is a single byte.
    b"Exif\0\0II*\0\x08\0\0\0\x02\0"
    + struct.pack("<HHIIHHIII", 0x011A, 7, 1, 72, 0x0128, 3, 1, 2, 0),
]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("block", BAD_EXIF, ids=range(len(BAD_EXIF)))
@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_a_malformed_exif_block_is_passed_over(format, block):
    exif = Image.Exif()
    exif[0x010E] = "x" * 60
    good = exif.tobytes()[6:]
    data = encode(scene(), format, exif=exif.tobytes() if format != "PNG" else block)
    assert format == "PNG" or good in data
    assert difference(data.replace(good, block[6:].ljust(len(good), b"\0")), scene()) < 5


def test_an_orientation_holds_beside_a_tag_that_cannot_be_written_back():
    tags = struct.pack("<HHIIHHI4sI", 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72\0\0", 0)
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags
    data = encode(scene().transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    assert difference(data, scene()) < 5


def test_megabytes_of_xmp_are_read_up_to_a_stated_limit():
    def with_xmp(megabytes):
        text = PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", " " * megabytes * 2**20, zip=True)
        return encode(scene(), pnginfo=text)

    assert difference(with_xmp(5), scene()) == 0
    with pytest.raises(Invalid, match="64 MiB of metadata"):
        decode(with_xmp(65), 16)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_IS_BLUE = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_profile_is_applied(format):
    stored = Image.merge("RGB", scene().split()[::-1])
    assert difference(encode(stored, format, icc_profile=RED_IS_BLUE), scene()) < 5


def test_a_grey_profile_is_applied():
    tags = struct.pack(">I4sII", 1, b"kTRC", 144, 12) + b"curv" + bytes(8)  # no curve: linear
    linear = struct.pack(">I", 156) + SRGB[4:16] + b"GRAY" + SRGB[20:128] + tags
    pixels = decode(encode(Image.new("L", (8, 8), 55), icc_profile=linear), 8)
    np.testing.assert_allclose(pixels, 128, atol=2)


@pytest.mark.parametrize(
    ("mode", "profile"),
    [("RGB", SRGB), ("RGB", RED_IS_BLUE[:200]), ("RGB", b"junk"), ("CMYK", RED_IS_BLUE)],
    ids=["srgb", "cut", "junk", "for other inks"],
)
def test_srgb_and_unusable_profiles_change_nothing(mode, profile):
    assert difference(encode(scene().convert(mode), "TIFF", icc_profile=profile), scene()) == 0


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"plain text", "not an image"),
        (encode(Image.new("RGB", (4, 4)), "EPS"), "not an image"),
    ],
    ids=["empty", "text", "eps"],
)
def test_a_bad_file_is_refused_with_its_reason(data, reason):
    with pytest.raises(Invalid, match=reason):
        decode(data, 16)


def test_too_many_pixels_names_the_setting():
    with pytest.raises(TooLarge, match="EVERCLASS_MAX_IMAGE_PIXELS"):
        decode(noise(0), 16, max_pixels=32 * 32 - 1)


JPEG_KINDS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 2},
}


@pytest.mark.parametrize("options", JPEG_KINDS.values(), ids=JPEG_KINDS)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(mode, options):
    whole = encode(Image.open(io.BytesIO(noise(0, size=48))).convert(mode), "JPEG", **options)
    for size, lacking in ((4, 2), (48, 2), (48, 1)):
        np.testing.assert_array_equal(decode(whole[:-lacking], size), decode(whole, size))
    before_markers = [at for at in range(3, len(whole) - 2) if whole[at] == 0xFF]
    for length in (*before_markers, *range(100, len(whole) - 4, 37), len(whole) - 8):
        with pytest.raises(Invalid, match="truncated"):
            decode(whole[:length], 48)


@pytest.mark.parametrize("format", FORMATS)
def test_the_suffix_comes_from_the_content(format):
    assert decoding.suffix_of(noise(0, format)) == FORMATS[format][0]


def test_an_avif_whose_transparency_states_no_size():
    picture = scene().convert("RGBA")
    picture.paste((0, 0, 0, 0), (0, 0, picture.width // 2, picture.height))
    whole = encode(picture, "AVIF")
    first = whole.index(b"ipma") + 12
    second = first + 3 + whole[first + 2]
    assert whole[second + 3] == 1  # the size, which both items share
    lacking = whole[: second + 3] + b"\0" + whole[second + 4 :]
    with pytest.raises(UnidentifiedImageError):
        Image.open(io.BytesIO(lacking), formats=["AVIF"])
    np.testing.assert_array_equal(decode(lacking, 16), decode(whole, 16))
    assert decode(lacking, 16)[8, 0].tolist() == [255, 255, 255]
