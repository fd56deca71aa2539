"""Listing and editing classes."""

from pathlib import Path

from everclass.calls.connection import Connection
from everclass.packing import check_readable
from everclass_core.api.answers import (
    ClassInfo,
    EditedClass,
    Metadata,
    MetadataImport,
    Page,
)
from everclass_core.api.edits import Preview
from everclass_core.errors import NotFound
from everclass_core.labels import ByLabel


class ClassCalls(Connection):
    def classes(self, *, unused: bool = False) -> list[ClassInfo]:
        """Lists the classes: with `unused`, also those whose images are all withdrawn or
        deleted."""
        return self._list(Page[ClassInfo], "classes", unused=unused)

    def find_class(self, which: int | str) -> ClassInfo:
        """Finds a class by its id, label or alias. The methods below take any of those."""
        if isinstance(which, int):
            return self._call(ClassInfo, "GET", f"classes/{which}")
        classes = self.classes(unused=True)
        by_label = ByLabel({name: each for each in classes for name in (each.label, *each.aliases)})
        if found := by_label.get(which.strip()):
            return found
        raise NotFound("not_found", f"No class is called {which!r}: see `everclass classes`.")

    def rename_class(self, which: int | str, label: str) -> EditedClass:
        return self._call(EditedClass, "PATCH", self._class_route(which), json={"label": label})

    def remove_alias(self, which: int | str, alias: str) -> EditedClass:
        """Frees a former label, so that uploads under it no longer reach the class."""
        route = f"{self._class_route(which)}/aliases"
        return self._call(EditedClass, "DELETE", route, params={"alias": alias})

    def merge_class(self, which: int | str, into: int | str) -> EditedClass:
        body = {"into": self.find_class(into).id}
        return self._call(EditedClass, "POST", f"{self._class_route(which)}/merge", json=body)

    def preview_rename(self, which: int | str, label: str) -> Preview:
        """Says whether the label is taken from another class."""
        route, body = self._class_route(which), {"label": label}
        return self._call(Preview, "PATCH", route, json=body, params={"dry_run": True})

    def preview_removal(self, which: int | str) -> Preview:
        return self._call(Preview, "DELETE", self._class_route(which), params={"dry_run": True})

    def remove_class(self, which: int | str, *, expect: str | None = None) -> EditedClass:
        """With a preview's `expect`, it is refused unless it still does just that."""
        params = {"expect": expect} if expect else {}
        return self._call(EditedClass, "DELETE", self._class_route(which), params=params)

    def set_metadata(self, which: int | str, metadata: Metadata) -> EditedClass:
        """Replaces a class's metadata, which is returned with its predictions."""
        body = {"metadata": metadata}
        return self._call(EditedClass, "PATCH", self._class_route(which), json=body)

    def import_metadata(self, table: str | Path, *, encoding: str | None = None) -> MetadataImport:
        """Sets metadata from a CSV with a `label` column. Keys that it lacks stay; an empty cell
        deletes one."""
        check_readable(Path(table))
        return self._call(
            MetadataImport,
            "POST",
            "metadata",
            content=Path(table).read_bytes(),
            params={"encoding": encoding} if encoding else {},
            headers={"Content-Type": "text/csv"},
        )

    def _class_route(self, which: int | str) -> str:
        return f"classes/{self.find_class(which).id}"
