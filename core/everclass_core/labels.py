"""Labels are Unicode text, equal after NFC, trimming and case folding."""

import unicodedata

from everclass_core.errors import Invalid


def clean_label(text: str, max_length: int) -> str:
    """The spelling that is stored and shown."""
    label = unicodedata.normalize("NFC", text).strip()
    if not label:
        raise Invalid("bad_label", "the label is empty: give the class a name")
    if len(label) > max_length:
        raise Invalid(
            "bad_label",
            f"the label is longer than {max_length} characters: "
            "shorten it or raise EVERCLASS_MAX_LABEL_LENGTH",
        )
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
        raise Invalid("bad_label", "the label holds control characters: rename it")
    return label


def label_identity(label: str) -> str:
    return unicodedata.normalize("NFC", label.casefold())
