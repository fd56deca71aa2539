import numpy as np
import pytest
from PIL import Image

from everclass_core.errors import Invalid, TooLarge
from everclass_core.images import FORMATS, decode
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


def test_sixteen_bits_keep_their_brightness():
    grey = Image.fromarray(np.full((4, 4), 0x4000, np.uint16))
    assert (decode(encode(grey), 4) == 0x40).all()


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
