"""Defines the Grafana dashboards. Run it to write their JSON: python monitoring/dashboards.py"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).with_name("grafana") / "dashboards"
SOURCE = {"type": "prometheus", "uid": "everclass-prometheus"}
COLUMNS = 24
CHOSEN = 'job="$job", classifier=~"$classifier"'

OPTIMISTIC = "An upload source is optimistic: those photos nearly repeat the ones learned."


@dataclass(frozen=True)
class Panel:
    title: str
    kind: str
    queries: dict[str, str]  # by legend
    unit: str = "short"
    width: int = 8
    description: str = ""


def state(metric: str, by: str = "", where: str = "") -> str:
    """Every replica reports the same state, so any one's will do."""
    return f"max by ({by}) (everclass_{metric}{{{CHOSEN}{where}}})"


def rate(metric: str, by: str = "", where: str = "") -> str:
    return f"sum by ({by}) (rate(everclass_{metric}{{{CHOSEN}{where}}}[$__rate_interval]))"


def latency(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('request_seconds_bucket', 'le, route')})"


WITH_SOURCE = (
    f'max by (classes, source) (everclass_accuracy{{{CHOSEN}, classes!="all"}} * on (instance, '
    f'classes) group_left (source) everclass_accuracy_images{{{CHOSEN}, source!="feedback"}} ^ 0)'
)

ANSWERS, CONFIDENCE = (
    f"max by (label) (rate(everclass_class_{name}_total{{{CHOSEN}}}[$__rate_interval]))"
    for name in ("answers", "confidence")
)

NAMES = 'max by (classifier, name) (everclass_classifier_info{job="$job"})'
IMAGE_RATES = (
    'sum by (classifier) (rate(everclass_predictions_total{job="$job"}[$__rate_interval]))'
)
# The default classifier has no label, and a variable cannot be empty: so its pattern is "()".
PATTERNS = f'label_replace({NAMES}, "pattern", "($1)", "classifier", "(.*)")'

LEARNING = [
    Panel(
        "Accuracy in production",
        "timeseries",
        {
            "{{classes}}" + legend: state(
                f"production_accuracy{end}", "classes", ', classes!="all"'
            )
            for legend, end in (("", ""), (", at least", "_low"), (", at most", "_high"))
        },
        "percentunit",
        12,
        "On the last 30 days' spot checks, with the 95% interval. Give some on the Trust page.",
    ),
    Panel(
        "Spot checks",
        "bargauge",
        {
            "of {{classes}} classes": state("spot_checks", "classes", ', classes!="all"'),
            "classes with none": state("unchecked_classes"),
        },
        width=4,
    ),
    Panel(
        "Classes that no figure covers",
        "bargauge",
        {
            "{{label}}": state("class_in_doubt", "label", ', state="unscored"')
            + f' or on () label_replace({state("unscored_classes")}, "label", "none", "", "")'
        },
        width=4,
        description="They have no held-out image and no spot check.",
    ),
    Panel("Readiness", "bargauge", {"{{state}}": state("classes", "state")}, width=4),
    Panel(
        "Old classes against new",
        "timeseries",
        {"{{classes}} ({{source}})": WITH_SOURCE},
        "percentunit",
        18,
        OPTIMISTIC,
    ),
    Panel(
        "Images behind each figure",
        "bargauge",
        {"{{classes}} ({{source}})": state("accuracy_images", "classes, source")},
        width=6,
        description=OPTIMISTIC,
    ),
    Panel("Live version", "stat", {"version": state("model_version")}, "none", 4),
    Panel("Classes", "stat", {"classes": state("model_classes")}, "none", 4),
    Panel(
        "Forgetting",
        "stat",
        {"lost": state("forgetting")},
        "percentunit",
        4,
        "What the first step's classes have lost, on today's held-out images.",
    ),
    Panel("Exemplars", "stat", {"images": state("exemplars")}, width=4),
    Panel("Exemplar storage", "stat", {"size": state("exemplar_bytes")}, "bytes", 4),
    Panel("Workers", "stat", {"alive": 'max(everclass_workers{job="$job"})'}, width=4),
    Panel(
        "Accuracy on all feedback",
        "timeseries",
        {"{{classes}} (feedback)": state("feedback_accuracy", "classes")},
        "percentunit",
    ),
    Panel(
        "Accuracy by the step of arrival",
        "timeseries",
        {"step {{step}} ({{source}})": state("step_accuracy", "step, source")},
        "percentunit",
        description=OPTIMISTIC,
    ),
    Panel(
        "Worst classes",
        "bargauge",
        {"{{label}} ({{source}})": f"sort({state('worst_class_accuracy', 'label, source')})"},
        "percentunit",
        description=OPTIMISTIC,
    ),
    Panel("Queue", "timeseries", {"{{state}}": state("jobs", "state")}),
    Panel("Age of the oldest job", "timeseries", {"age": state("oldest_job_seconds")}, "s"),
    Panel(
        "From upload to live",
        "timeseries",
        {"{{kind}}": state("time_to_live_seconds", "kind")},
        "s",
    ),
    Panel(
        "Job progress", "timeseries", {"{{lane}}": state("job_progress", "lane")}, "percentunit", 12
    ),
    Panel("Training loss", "timeseries", {"loss": state("training_loss")}, width=12),
]

SERVING = [
    Panel("Requests", "timeseries", {"{{route}}": rate("requests_total", "route")}, "reqps", 12),
    Panel(
        "Errors",
        "timeseries",
        {"{{route}} {{status}}": rate("requests_total", "route, status", ', status=~"[45].."')},
        "reqps",
        12,
    ),
    Panel("Median latency", "timeseries", {"{{route}}": latency(0.5)}, "s", 12),
    Panel("99th percentile latency", "timeseries", {"{{route}}": latency(0.99)}, "s", 12),
    Panel("Answers by class", "timeseries", {"{{label}}": f"topk(10, {ANSWERS})"}, "reqps", 12),
    Panel(
        "Least confident classes",
        "timeseries",
        {"{{label}}": f"bottomk(10, {CONFIDENCE} / ({ANSWERS} > 0))"},
        "percentunit",
        12,
    ),
    Panel(
        "Unknown images",
        "timeseries",
        {
            "share": rate("predictions_total", where=', unknown="true"')
            + " / "
            + rate("predictions_total")
        },
        "percentunit",
    ),
    Panel(
        "Accepted answers",
        "timeseries",
        {"share": f"{rate('accepted_predictions_total')} / {rate('predictions_total')}"},
        "percentunit",
        description="Those that are not unknown, and reach the default floor or the threshold.",
    ),
    Panel(
        "Review backlog",
        "timeseries",
        {"kept images": state("review_images"), "held batches": state("held_batches")},
    ),
    Panel(
        "Likely new classes",
        "timeseries",
        {"groups": state("new_groups"), "images in the largest": state("largest_new_group")},
    ),
    Panel(
        "Version in each process",
        "timeseries",
        {"{{instance}} {{pid}} {{provider}}": f"everclass_serving_version{{{CHOSEN}}}"},
        "none",
    ),
    Panel(
        "Processes by precision",
        "timeseries",
        {"{{precision}}": f"sum by (precision) (everclass_serving_precision{{{CHOSEN}}})"},
        "none",
        description="`everclass status` says why a process chose its own.",
    ),
    Panel(
        "Swaps",
        "timeseries",
        {"{{instance}}": f"increase(everclass_swaps_total{{{CHOSEN}}}[$__rate_interval])"},
    ),
    Panel(
        "Busiest classifiers",
        "timeseries",
        {"{{name}}": f"topk(10, {IMAGE_RATES} * on (classifier) group_left (name) {NAMES})"},
        "reqps",
        24,
        "Images classified, in the whole service.",
    ),
]


def dashboards() -> dict[str, dict[str, Any]]:
    return {"learning": _dashboard("learning", LEARNING), "serving": _dashboard("serving", SERVING)}


def _dashboard(name: str, panels: list[Panel]) -> dict[str, Any]:
    placed, x, y = [], 0, 0
    for number, panel in enumerate(panels, start=1):
        height = 4 if panel.kind == "stat" else 9
        placed.append(_panel(number, panel, {"x": x, "y": y, "w": panel.width, "h": height}))
        x, y = (x + panel.width, y) if x + panel.width < COLUMNS else (0, y + height)
    version = state("model_version")
    promotions = {
        "name": "Promotions",
        "datasource": SOURCE,
        "enable": True,
        "iconColor": "green",
        # The offset is the query's step, so that each promotion falls between two of its points.
        "expr": f"{version} != {version.replace('})', '} offset $__interval)')}",
        "step": "1m",  # the least; Grafana raises it for long ranges
        "titleFormat": "Another version went live",
    }
    service = {
        "name": "job",
        "label": "Service",
        "type": "query",
        "datasource": SOURCE,
        "query": "label_values(everclass_index_up, job)",
        "refresh": 2,
    }
    classifier = service | {
        "name": "classifier",
        "label": "Classifier",
        "query": f"query_result({PATTERNS})",
        "regex": '/name="(?<text>[^"]+)|pattern="(?<value>[^"]+)/g',
    }
    return {
        "id": None,
        "uid": f"everclass-{name}",
        "title": f"Everclass: {name}",
        "tags": ["everclass"],
        "schemaVersion": 39,
        "refresh": "10s",
        "time": {"from": "now-6h", "to": "now"},
        "graphTooltip": 1,
        "links": [
            {
                "type": "dashboards",
                "title": "Everclass",
                "tags": ["everclass"],
                "keepTime": True,
                "asDropdown": False,
                "includeVars": True,
                "targetBlank": False,
                "icon": "",
                "tooltip": "",
            }
        ],
        "annotations": {"list": [promotions]},
        "templating": {"list": [service, classifier]},
        "panels": placed,
    }


def _panel(number: int, panel: Panel, place: dict[str, int]) -> dict[str, Any]:
    defaults: dict[str, Any] = {"unit": panel.unit, "color": {"mode": "palette-classic"}}
    options: dict[str, Any] = {"reduceOptions": {"calcs": ["lastNotNull"]}}
    if panel.kind == "timeseries":
        defaults["custom"] = {"lineWidth": 2, "lineInterpolation": "stepAfter"}
        options = {"legend": {"showLegend": True, "placement": "bottom"}}
    elif panel.kind == "bargauge":
        defaults |= {"min": 0} | ({"max": 1} if panel.unit == "percentunit" else {})
        options |= {"orientation": "horizontal", "displayMode": "basic"}
    now_only = panel.kind != "timeseries"
    return {
        "id": number,
        "type": panel.kind,
        "title": panel.title,
        "description": panel.description,
        "gridPos": place,
        "datasource": SOURCE,
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": options,
        "targets": [
            {
                "refId": chr(ord("A") + at),
                "expr": query,
                "legendFormat": legend,
                "instant": now_only,
                "range": not now_only,
            }
            for at, (legend, query) in enumerate(panel.queries.items())
        ],
    }


if __name__ == "__main__":
    for name, dashboard in dashboards().items():
        (FOLDER / f"{name}.json").write_text(json.dumps(dashboard, indent=2) + "\n")
