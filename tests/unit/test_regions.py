"""A region has the pixels that it would have as a file of its own."""

import numpy as np
import pytest
from PIL import Image, ImageOps, JpegImagePlugin

from everclass_core.errors import Invalid
from everclass_core.imaging.decoding import cut_out, decode, decode_regions
from tests.support.image_forms import image_forms
from tests.support.pictures import encode


def blocks(width, height, side):
    shape = (height // side, width // side, 3)
    colours = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    return Image.fromarray(colours).resize((width, height), Image.Resampling.NEAREST)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_boxes_are_in_pixels_of_the_upright_image(orientation, format):
    photo, exif = blocks(403, 301, 50), Image.Exif()
    photo.info["exif"] = (exif.update({274: orientation}), exif.tobytes())[1]
    data, upright = encode(photo, format, exif=exif), ImageOps.exif_transpose(photo)
    boxes = [(40, 80, 200, 240), (150, 100, *upright.size)]
    for box, pixels in zip(boxes, decode_regions(data, 32, boxes), strict=True):
        wanted = decode(encode(upright.crop(box), exif=b""), 32).astype(int)
        assert np.abs(pixels - wanted).mean() < 10  # a reduced JPEG may be off by a pixel
    with pytest.raises(Invalid, match=f"{upright.width}x{upright.height} when upright"):
        decode_regions(data, 16, [(0, 0, upright.width + 1, 200)])


def test_a_jpeg_is_decoded_once_and_as_finely_as_the_smallest_box_needs(monkeypatch):
    data, sizes = encode(blocks(512, 512, 2), "JPEG"), []
    original = JpegImagePlugin.JpegImageFile.load_prepare
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile,
        "load_prepare",
        lambda image: sizes.append(image.width) or original(image),
    )
    small = (100, 100, 132, 132)
    decode_regions(data, 32, [(0, 0, 512, 512), (0, 0, 256, 128)])
    _, detail = decode_regions(data, 32, [(0, 0, 512, 512), small])
    assert sizes == [128, 512]
    assert np.array_equal(detail, decode(cut_out(data, small), 32))


def test_every_form_of_image_has_regions():
    for name, data in image_forms().items():
        region, own = decode_regions(data, 8, [(0, 0, 8, 8)])[0], cut_out(data, (0, 0, 8, 8))
        assert np.array_equal(region, decode(own, 8)), name
