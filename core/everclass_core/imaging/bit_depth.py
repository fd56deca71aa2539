"""Pictures with more than eight bits a sample, as cameras and instruments save them.

Few files say how much of their range they use: a 12-bit sensor's values lie at the bottom of 16
bits, and a float may be a share or a count. So white is taken from the values themselves.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image

from everclass_core.errors import Invalid

Samples = NDArray[Any]

_DEPTHS = (8, 10, 12, 14, 16)
_NO_DATA = 1e30  # maps mark missing values with the largest float
_DARKEST_SHARE = 1 / 16  # floats that all stay under this are not shares of 1
_ORIENTATION = ExifTags.Base.Orientation


def load_in_eight_bits(image: Image.Image, data: bytes) -> Image.Image:
    """Loads an image at eight bits a sample. `image` is `data`, opened but not loaded."""
    tiles = list(getattr(image, "tile", ()))
    if tiles and tiles[0].codec_name == "ppm":
        return _read_ppm(image, data, tiles[0].offset, maximum=tiles[0].args[1])
    # A plain PGM states its maximum, and Pillow has scaled by it.
    is_scaled = bool(tiles) and tiles[0].codec_name == "ppm_plain"
    image.load()
    if image.mode.startswith(("I", "F")):
        samples, tags = np.asarray(image), getattr(image, "tag_v2", {})
        bits = tags.get(ExifTags.Base.BitsPerSample)
        if bits == (32,) and tags.get(ExifTags.Base.SampleFormat, (1,)) == (1,):
            samples = samples.view(np.uint32)  # Pillow takes them for signed
        white = 2**12 - 1 if bits == (12,) else 2**16 - 1 if is_scaled else None
        deep = Image.fromarray(_to_eight_bits(samples, white))
    elif image.mode == "RGB" and tiles and "RGB;16" in _raw_mode(tiles[0]):
        if (high := np.asarray(image)).max() >= 2**6:
            return image
        samples = high.astype(np.uint16) << 8 | _low_bytes(data, image.format)
        deep = Image.fromarray(_to_eight_bits(samples))
    else:
        return image
    deep.info = {name: value for name, value in image.info.items() if name != "transparency"}
    return deep


def read_tiff(data: bytes, check_size: Callable[[int, int], None]) -> Image.Image | None:
    """Reads a TIFF of floats or of 32 bits a sample, as Pillow often cannot; else None."""
    try:
        page = tifffile.TiffFile(io.BytesIO(data)).pages.first
        bits, channels = int(page.bitspersample), int(page.samplesperpixel)
    except Exception:  # Pillow's account of a damaged header is as good
        return None
    has_codec = page.compression in (1, 8, 32946) and page.predictor != 3  # none, or Deflate
    if bits < 32 and page.sampleformat != 3:
        return None
    if (bits, channels) == (32, 1) and not has_codec:
        return None  # Pillow has more codecs
    check_size(page.imagewidth, page.imagelength)
    if channels > 4 or page.imagedepth > 1:
        raise Invalid("bad_image", "it has over four bands or is a volume: save it as grey or RGB")
    if not has_codec:
        raise Invalid(
            "bad_image",
            f"this compression is not read at {bits} bits: save it uncompressed or with Deflate",
        )
    samples = page.asarray(maxworkers=1)
    if channels > 1:
        bands = np.moveaxis(samples, page.axes.index("S"), -1)
        samples = bands[..., :3] if channels > 2 else bands[..., 0]
    image = Image.fromarray(_to_eight_bits(samples))
    image.getexif()[_ORIENTATION] = int(page.tags.valueof(_ORIENTATION, 1))
    return image


def _to_eight_bits(samples: Samples, white: float | None = None) -> NDArray[np.uint8]:
    values = samples.astype(np.float32)
    measured = np.abs(values) < _NO_DATA
    black = float(values.min(where=measured, initial=0))
    brightest = float(values.max(where=measured, initial=black))
    if white is None:
        white = brightest if black < 0 else _white_for(samples, values, measured, brightest)
    values[~measured] = black
    values -= black
    values *= 255 / ((white - black) or 1)
    return np.rint(values, out=values).clip(0, 255).astype(np.uint8)


def _white_for(samples: Samples, values: Samples, measured: Samples, brightest: float) -> float:
    if samples.dtype.kind == "f":
        if _DARKEST_SHARE <= brightest <= 1:
            return 1
        are_bytes = 1 < brightest <= 255 and np.all(values % 1 == 0, where=measured)
        return 255 if are_bytes else brightest
    if brightest >= 2**16:
        return brightest
    # Eight bits widened to sixteen are no shallower for being dark.
    if not (samples % np.int32(257)).any() or not (samples % np.int32(256)).any():
        return 2**16 - 1
    return float(next(2**depth - 1 for depth in _DEPTHS if brightest < 2**depth))


def _read_ppm(image: Image.Image, data: bytes, offset: int, maximum: int) -> Image.Image:
    """Pillow scales such a file's samples one by one, in Python."""
    shape = (image.height, image.width, *([3] if image.mode == "RGB" else []))
    samples = np.frombuffer(data, ">u2" if maximum > 255 else "u1", int(np.prod(shape)), offset)
    return Image.fromarray(
        _to_eight_bits(samples.reshape(shape), None if maximum == 65535 else maximum)
    )


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


def _low_bytes(data: bytes, format: str | None) -> NDArray[np.uint8]:
    """Pillow keeps the high byte of each colour. Told the other byte order, it keeps the low."""
    with Image.open(io.BytesIO(data), formats=[format or ""]) as image:
        for at, tile in enumerate(image.tile):
            mode = _raw_mode(tile)
            other = mode[:-1] + ("L" if mode.endswith("B") else "B")
            arguments = (other, *tile.args[1:]) if isinstance(tile.args, tuple) else other
            image.tile[at] = tile._replace(args=arguments)
        return np.asarray(image)
