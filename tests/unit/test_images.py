import numpy as np
import pytest
from PIL import Image

from everclass_core.errors import Invalid, TooLarge
from everclass_core.images import FORMATS, decode
from tests.support.pictures import encode, noise


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_its_colour(format):
    pixels = decode(encode(Image.new("RGB", (40, 24), (200, 40, 90)), format), 16)
    assert pixels.shape == (16, 16, 3)
    np.testing.assert_allclose(pixels[8, 8], (200, 40, 90), atol=4)


def test_a_photo_taken_sideways_is_turned_upright():
    upright = Image.new("L", (64, 32))
    upright.paste(255, (0, 0, 32, 16))
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = encode(upright.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    corners = decode(sideways, 16)[::15, ::15, 0]
    np.testing.assert_allclose(corners, [[255, 0], [0, 0]], atol=8)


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
        (noise(0, "JPEG", 256)[:9000], "truncated"),
        (noise(0, "PNG", 256)[:9000], "truncated"),
    ],
    ids=["empty", "text", "eps", "cut-jpeg", "cut-png"],
)
def test_a_bad_file_is_refused_with_its_reason(data, reason):
    with pytest.raises(Invalid, match=reason):
        decode(data, 16)


def test_too_many_pixels_names_the_setting():
    with pytest.raises(TooLarge, match="EVERCLASS_MAX_IMAGE_PIXELS"):
        decode(noise(0), 16, max_pixels=32 * 32 - 1)
