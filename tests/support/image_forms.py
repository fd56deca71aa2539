"""One file of each form that the decoder's own tests know."""

import numpy as np
from PIL import Image

from everclass_core.imaging.decoding import FORMATS
from tests.support.pictures import encode, noise
from tests.unit.test_images import COLOUR, DEEP, GREY, RED_IS_BLUE, scene, tiff


def image_forms():
    clear, frames = (
        scene().convert("RGBA"),
        {"save_all": True, "append_images": [scene().rotate(9)]},
    )
    clear.paste((0, 0, 0, 0), (0, 0, 30, 64))
    forms = {
        "large JPEG": encode(scene().resize((1500, 1000)), "JPEG"),
        "progressive JPEG": encode(scene(), "JPEG", progressive=True),
        "JPEG without its end": encode(scene(), "JPEG")[:-2],
        "CMYK": encode(scene().convert("CMYK"), "JPEG"),
        "MPO": encode(scene(), "MPO", **frames),
        "animated GIF": encode(scene(), "GIF", **frames),
        "keyed PNG": encode(scene(), transparency=(200, 40, 90)),
        "LZW floats": encode(
            Image.fromarray(np.float32(GREY * 40)), "TIFF", compression="tiff_lzw"
        ),
        "turned deep TIFF": tiff(GREY.astype("u2") * 16, extratags=[(274, "H", 1, 6)]),
    }
    for format in FORMATS:
        forms[format] = noise(0, format, 100)
    for mode in ("1", "L", "LA", "P"):
        forms[f"mode {mode}"] = encode(clear.convert(mode))
    for format in ("PNG", "WEBP", "TIFF", "AVIF", "HEIF", "GIF"):
        forms[f"transparent {format}"] = encode(clear, format)
    for format in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"):
        forms[f"{format} with a profile"] = encode(scene(), format, icc_profile=RED_IS_BLUE)
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        forms[f"orientation {orientation}"] = encode(scene(), "JPEG", exif=exif)
    for kind, write in DEEP.items():
        forms |= {f"{kind}, grey": write(GREY), f"{kind}, colour": write(COLOUR)}
    return forms
