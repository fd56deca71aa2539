import io

from PIL import Image

from everclass_core.imaging.decoding import decode


def thumbnail(data: bytes, size: int = 192, max_pixels: int | None = None) -> bytes:
    """A JPEG, squashed to a square as the model sees it."""
    jpeg = io.BytesIO()
    Image.fromarray(decode(data, size, max_pixels)).save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()
