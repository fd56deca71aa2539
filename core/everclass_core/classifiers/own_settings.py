"""The settings with which a process works on a classifier other than its default one."""

import sys
from typing import Any

from everclass_core.records.classifiers import Classifier
from everclass_core.settings import Settings


class ClassifierSettings(Settings):
    home: str  # the default classifier, whose workers and broker this one shares
    identity: str  # an index with another one is not this classifier's any more


def settings_for(settings: Settings, classifier: Classifier) -> ClassifierSettings:
    """A deployment's settings, less those that must not reach this classifier."""
    home = home_of(settings)
    own: dict[str, Any] = {"namespace": classifier.name, "identity": classifier.id, "recipe": None}
    if classifier.home != home:
        # Another deployment may have promised to keep what this one's settings would delete.
        own |= {"retain": "all", "keep_versions": sys.maxsize, "keep_bytes": sys.maxsize}
        usual = Settings.model_fields["collect_after_seconds"].default
        own["collect_after_seconds"] = max(settings.collect_after_seconds, usual)
    own["home"] = home
    return ClassifierSettings.model_construct(**dict(settings) | own)


def home_of(settings: Settings) -> str:
    return settings.home if isinstance(settings, ClassifierSettings) else settings.namespace


def identity_of(settings: Settings) -> str | None:
    return settings.identity if isinstance(settings, ClassifierSettings) else None
