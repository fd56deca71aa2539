"""Checking that a recipe sent over HTTP reads none of a worker's files and runs no code."""

import re
from collections.abc import Collection
from typing import Any

from everclass_core.errors import Invalid

_WORD = r"[\w-]{0,100}"
_MODEL = r"\w[\w.-]{0,200}"  # without the prefix with which timm takes a folder or a repository
_WEIGHTS = r"pretrained|random|hf-hub:\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?"
_LOADING_OPTION = r"path|file|dir|url|cfg|checkpoint|pretrained"


def check_sent_recipe(
    recipe: str | dict[str, Any], builtin: Collection[str], trusted_weights: Collection[str] = ()
) -> None:
    """`builtin` is empty until a worker has run, which checks again. `trusted_weights` are files
    that the operator's own recipe names."""
    parent = recipe if isinstance(recipe, str) else recipe.get("extends")
    if parent is not None and not (_is(_WORD, parent) and (not builtin or parent in [*builtin])):
        choices = ", ".join(builtin) or "the built-in recipes"
        raise _refused(f"There is no recipe {str(parent)[:100]!r}: name one of {choices}.")
    if isinstance(recipe, str):
        return
    for tables in recipe, recipe.get("cuda"):
        if isinstance(tables, dict) and isinstance(backbone := tables.get("backbone"), dict):
            _check_backbone(backbone, trusted_weights)


def _check_backbone(backbone: dict[str, Any], trusted_weights: Collection[str]) -> None:
    if "name" in backbone and not _is(_MODEL, backbone["name"]):
        raise _refused("backbone.name must be the plain name of a model.")
    weights = backbone.get("weights", "pretrained")
    if not _is(_WEIGHTS, weights) and weights not in [*trusted_weights]:
        raise _refused(
            'backbone.weights must be "pretrained", "random", "hf-hub:OWNER/NAME@REVISION" or the '
            "default classifier's file, since a recipe that is sent may read no other file."
        )
    options = backbone.get("options", {})
    if not isinstance(options, dict) or not all(
        not re.search(_LOADING_OPTION, name.replace("drop_path", "")) and _is_plain(value)
        for name, value in options.items()
    ):
        raise _refused("backbone.options may hold numbers and words, and none that loads a file.")


def _is_plain(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(each is None or isinstance(each, int | float) or _is(_WORD, each) for each in items)


def _is(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None


def _refused(message: str) -> Invalid:
    return Invalid("bad_recipe", message)
