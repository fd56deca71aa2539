"""An image's colours as a browser shows them: from its ICC profile to sRGB."""

import functools
import io

import numpy as np
from PIL import Image, ImageCms

_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_MAX_PROFILE_BYTES = 8 * 2**20  # a printer's has up to 3 MB; each is held in the cache below
_PROBE = np.stack(np.meshgrid(*[np.arange(0, 256, 51, dtype=np.uint8)] * 3), -1).reshape(1, -1, 3)


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """Converts RGB or CMYK to sRGB. A profile that is damaged or for other inks is ignored."""
    if isinstance(profile, bytes) and len(profile) <= _MAX_PROFILE_BYTES:
        mode = _MODES.get(profile[16:20])
        fits = mode == image.mode or (mode == "L" and _is_grey(image))
        if mode and fits and (transform := _transform(profile, mode)):
            return transform.apply(image.convert(mode))
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_grey(image: Image.Image) -> bool:
    return image.mode == "RGB" and not np.ptp(np.asarray(image), axis=2).any()


@functools.lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The conversion to sRGB, or None for the many profiles that are sRGB under some name."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    probe = Image.fromarray(_PROBE).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None
