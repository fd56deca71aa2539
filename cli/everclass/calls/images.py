"""Listing and editing stored images."""

from typing import Literal, overload
from urllib.parse import quote

from everclass.calls.classes import ClassCalls
from everclass_core.api.answers import (
    EditedImage,
    ImageInfo,
    Page,
)
from everclass_core.api.edits import FoundImage
from everclass_core.api.erasure import ErasedImage


class ImageCalls(ClassCalls):
    def images(self, which: int | str, *, exemplars: bool = False) -> list[ImageInfo]:
        route = f"{self._class_route(which)}/images"
        return self._list(Page[ImageInfo], route, exemplars=exemplars)

    def find_images(self, text: str) -> list[FoundImage]:
        """Searches names and ids, also of images that are aside, deleted or kept for review."""
        return self._list(Page[FoundImage], "images", q=text, limit=1000)

    def relabel_image(self, image: str, label: str) -> EditedImage:
        return self._call(EditedImage, "PATCH", _image_route(image), json={"label": label})

    @overload
    def delete_image(self, image: str, *, erase: Literal[False] = False) -> EditedImage: ...

    @overload
    def delete_image(
        self, image: str, *, erase: Literal[True], retire: bool = False
    ) -> ErasedImage: ...

    def delete_image(
        self, image: str, *, erase: bool = False, retire: bool = False
    ) -> EditedImage | ErasedImage:
        """Deletes an image.

        `erase` removes it from all that is stored; `retire` also gives up the older versions that
        derive from it.
        """
        if erase or retire:
            params = {"erase": erase, "retire": retire}
            return self._call(ErasedImage, "DELETE", _image_route(image), params=params)
        return self._call(EditedImage, "DELETE", _image_route(image))


def _image_route(image: str) -> str:
    return f"images/{quote(image, safe='')}"
