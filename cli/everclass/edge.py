"""Reading images for an exported model, as the service does. It needs `everclass-slim[edge]`."""

from pathlib import Path

from everclass_core.imaging.decoding import Pixels, decode
from everclass_core.settings import Settings

_MAX_PIXELS: int = Settings.model_fields["max_image_pixels"].default


def read_image(file: str | Path | bytes, size: int, *, max_pixels: int = _MAX_PIXELS) -> Pixels:
    """Decode an image file into the export's input `image`: a batch of one, in RGB bytes.

    `size` is the export's `image_size`. Raises `EverclassError` for what the service would refuse.
    """
    data = file if isinstance(file, bytes) else Path(file).read_bytes()
    return decode(data, size, max_pixels)[None].copy()  # writable, which Pillow's array is not
