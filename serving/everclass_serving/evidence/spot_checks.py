"""Accuracy in production, from the true labels of randomly kept images."""

from everclass_core.api.evidence import SpotChecks
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.index import Index
from everclass_core.records.versions import Version
from everclass_serving.evidence.scores import rate


def production_accuracy(index: Index, live: Version | None) -> SpotChecks:
    """Pools the answers of all versions, since one seldom lives long enough for a figure."""
    checks, catalog = index.traffic.spot_checks(), Catalog(index)
    heirs = {id: catalog.successor(id) for id in {each.true_class_id for each in checks}}
    labels = {each.id: each.label for each in live.classes} if live else {}
    new = live.new_class_ids if live else set()
    rates = {}
    for name, classes in {"all": set(labels), "old": labels.keys() - new, "new": new}.items():
        results = [each.right for each in checks if heirs[each.true_class_id] in classes]
        rates[name] = rate(sum(results), len(results)) if results else None
    covered = set(heirs.values())
    unchecked = [label for id, label in labels.items() if id not in covered]
    return SpotChecks(**rates, unchecked=unchecked, images=[])
