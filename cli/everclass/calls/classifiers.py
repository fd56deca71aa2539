"""Making, listing and deleting classifiers."""

from typing import Any

from everclass.calls.connection import Connection, checked_name
from everclass_core.api.answers import Page
from everclass_core.api.classifiers import ClassifierInfo


class ClassifierCalls(Connection):
    def classifiers(self) -> list[ClassifierInfo]:
        """Those that the key knows, the default one first."""
        return self._list(Page[ClassifierInfo], "classifiers")

    def create_classifier(
        self, name: str, recipe: str | dict[str, Any] | None = None
    ) -> ClassifierInfo:
        """Makes an empty classifier, for which `classifier(name)` gives a client.

        `recipe` is a built-in one's name or a recipe file's tables; else the default classifier's.
        """
        body = {"name": name, "recipe": recipe}
        return self._call(ClassifierInfo, "POST", "classifiers", json=body)

    def delete_classifier(self, name: str) -> ClassifierInfo:
        """Deletes a classifier for good, with its images, versions and log."""
        return self._call(ClassifierInfo, "DELETE", f"classifiers/{checked_name(name)}")
