"""From a file's bytes to a model's pixels: one path for training, evaluation and serving."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
from numpy.typing import NDArray
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from everclass_core.api.boxes import Box
from everclass_core.errors import Invalid, TooLarge
from everclass_core.imaging import avif_alpha, bit_depth, jpeg_ending
from everclass_core.imaging.colour_profiles import to_srgb
from everclass_core.process.budget import Budget

Pixels = NDArray[np.uint8]
"""RGB, shaped (size, size, 3), or (n, size, size, 3) for several images."""

# Pillow would otherwise try all of its decoders, and the one for EPS runs Ghostscript.
FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif"),
    "TIFF": (".tiff", ".tif"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm", ".pnm"),
}
SUFFIXES = frozenset(suffix for each in FORMATS.values() for suffix in each)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8")
_BRANDS = (b"avif", b"heic", b"heix", b"mif1")

# Ordinary photos are exempt, so that they never wait for a poster.
_BUDGET = Budget(total=128_000_000, exempt_up_to=4_000_000)
_STRIP_PIXELS = 2**20

# `decode` applies the configured limit; Pillow's own would warn about ordinary 100 MP photos.
Image.MAX_IMAGE_PIXELS = None
# Photoshop's XMP can run to many megabytes. The limit on all of a file's text still holds.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def decode(data: bytes, size: int, max_pixels: int | None = None) -> Pixels:
    """Turn the image upright, put it on white, squash it to a square and bring it to sRGB.

    If a change here alters the pixels of any file, raise `derived.DECODING`.
    """
    with _decoded(data, size, (), max_pixels) as (image, _):
        return squash(image, size)


def decode_regions(
    data: bytes, size: int, boxes: Sequence[Box], max_pixels: int | None = None
) -> Pixels:
    """Decodes a file once, finely enough for the smallest box, and squashes each box."""
    with _decoded(data, size, boxes, max_pixels) as (image, whole):
        return np.stack([squash(_crop(image, whole, box), size) for box in boxes])


def cut_out(data: bytes, box: Box, max_pixels: int | None = None) -> bytes:
    """A region as a PNG file of its own, with all of its pixels and none of the photo's tags."""
    with _decoded(data, None, (), max_pixels) as (image, whole):
        region, file = _in_colour(_crop(image, whole, box)), io.BytesIO()
        pixels = np.asarray(to_srgb(region, image.info.get("icc_profile")))
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)
        return file.getvalue()


def _crop(image: Image.Image, whole: tuple[int, int], box: Box) -> Image.Image:
    """Cuts a box out of an image that may have been decoded smaller than its `whole` size."""
    if box[2] > whole[0] or box[3] > whole[1]:
        raise Invalid(
            "bad_box",
            f"the box {','.join(map(str, box))} reaches outside the image, which is "
            f"{whole[0]}x{whole[1]} when upright",
        )
    scale = 2 ** round(math.log2(max(whole) / max(image.size)))
    left, top, right, bottom = (round(edge / scale) for edge in box)
    return image.crop((left, top, right, bottom))


@contextmanager
def _decoded(
    data: bytes, size: int | None, boxes: Sequence[Box], max_pixels: int | None
) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """Gives the upright image and its full size.

    It may be decoded smaller, as long as it and each box keep `size` pixels a side.
    """

    def check_size(width: int, height: int) -> None:
        if max_pixels is not None and width * height > max_pixels:
            raise TooLarge(
                "too_many_pixels",
                f"{width}x{height} is over the limit of {max_pixels} pixels: "
                "shrink the image or raise EVERCLASS_MAX_IMAGE_PIXELS",
            )

    def admit_deep(width: int, height: int) -> None:
        check_size(width, height)
        room.enter_context(_BUDGET.holding(4 * width * height))  # a sample has four bytes or more

    def read() -> tuple[Image.Image, tuple[int, int] | None]:
        if data.startswith(_TIFF_SIGNATURES) and (deep := bit_depth.read_tiff(data, admit_deep)):
            return deep, None
        image = _open(data)
        check_size(*image.size)
        whole = image.width * image.height
        if image.format == "JPEG" and jpeg_ending.ends_in_last_scan(data, len(image.getbands())):
            with _BUDGET.holding(2 * whole):
                if jpeg_ending.last_scan_is_whole(data):
                    image = _open(data + jpeg_ending.END_MARKER)
        full = image.size
        if size:  # a large JPEG then decodes at 1/2, 1/4 or 1/8 scale
            least = min((min(b[2] - b[0], b[3] - b[1]) for b in boxes), default=min(full))
            side = math.ceil(size * min(full) / least)
            image.draft(None, (side, side))
        reduced_from = full if image.size != full else None
        # A progressive one still holds all of its coefficients.
        held = whole if image.info.get("progressive") else image.width * image.height
        room.enter_context(_BUDGET.holding(held))
        return bit_depth.load_in_eight_bits(image, data), reduced_from

    try:
        with ExitStack() as room:
            image, reduced_from = read()
            turned = _make_upright(image)
            if reduced_from and turned:
                reduced_from = reduced_from[1], reduced_from[0]
            yield image, reduced_from or image.size
    except UnidentifiedImageError:
        is_iso = data[4:8] == b"ftyp" and data[8:12] in _BRANDS
        if is_iso or data.startswith(_SIGNATURES + _TIFF_SIGNATURES):
            raise _truncated_or_damaged("its header cannot be read") from None
        what = "not an image in a supported format" if data else "the file is empty"
        raise Invalid("bad_image", f"{what}: send one of {', '.join(FORMATS)}") from None
    except (TooLarge, Invalid):
        raise
    except Exception as error:  # the decoders raise many types on damaged input
        if "MAX_TEXT" in str(error):
            limit = PngImagePlugin.MAX_TEXT_MEMORY // 2**20
            raise Invalid("bad_image", f"it has over {limit} MiB of metadata: strip that") from None
        raise _truncated_or_damaged(str(error).strip()) from error


def is_image(data: bytes, max_pixels: int | None = None) -> bool:
    """Whether `decode` reads it."""
    with suppress(Invalid, TooLarge):
        return decode(data, 8, max_pixels) is not None
    return False


def suffix_of(data: bytes) -> str:
    """The usual suffix for a file that `decode` reads."""
    if data.startswith(_TIFF_SIGNATURES):  # Pillow cannot open every TIFF that is read
        return FORMATS["TIFF"][0]
    return FORMATS[str(_open(data).format).replace("MPO", "JPEG")][0]


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=[*FORMATS])
    except Exception:
        if data[4:12] == b"ftypavif" and b"auxC" in data:
            with suppress(Exception):
                return Image.open(io.BytesIO(avif_alpha.with_alpha_size(data)), formats=["AVIF"])
        # Pillow reads the EXIF block of an AVIF or a JPEG on opening. Renamed, it is passed over.
        if b"Exif" not in data:
            raise
        return Image.open(io.BytesIO(data.replace(b"Exif", b"Skip", 1)), formats=[*FORMATS])


def _make_upright(image: Image.Image) -> bool:
    """Returns whether width and height changed places."""
    turned = False
    # In place, since Pillow turns the pixels first and may then fail to write a malformed tag back.
    with suppress(Exception):
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        ImageOps.exif_transpose(image, in_place=True)
    return turned


def _truncated_or_damaged(detail: str) -> Invalid:
    """The error for a truncated or damaged file, which most decoders cannot tell apart."""
    return Invalid("bad_image", f"the image is truncated or damaged ({detail}): copy it again")


def squash(image: Image.Image, size: int) -> Pixels:
    # Colours are converted after shrinking, when that costs next to nothing.
    small = _in_colour(image).resize((size, size), Image.Resampling.BICUBIC)
    return np.asarray(to_srgb(small, image.info.get("icc_profile")))


def _in_colour(image: Image.Image) -> Image.Image:
    """Opaque, and in RGB unless its colour profile needs it in CMYK."""
    if image.has_transparency_data:
        return _on_white(image)
    if image.mode == "RGB" or (image.mode == "CMYK" and image.info.get("icc_profile")):
        return image
    return image.convert("RGB")


def _on_white(image: Image.Image) -> Image.Image:
    """Lays an image on white, in strips: the whole at once would take three more copies of it."""
    flat, rows = Image.new("RGB", image.size), max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height))).convert("RGBA")
        white = Image.new("RGBA", strip.size, "white")
        flat.paste(Image.alpha_composite(white, strip).convert("RGB"), (0, top))
    return flat
