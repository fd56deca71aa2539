"""Everclass: an image classifier that keeps serving while it learns new classes."""

from everclass.client import Client
from everclass_core.errors import EverclassError

__all__ = ["Client", "EverclassError"]
