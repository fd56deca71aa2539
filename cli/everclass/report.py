"""Evidence as one HTML file that needs nothing else."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from everclass_core.api.evidence import Evidence, Rate


def rate_text(rate: Rate | None) -> str:
    return f"{rate.value:.1%} of {rate.n} ({rate.low:.1%} to {rate.high:.1%})" if rate else "-"


def render_report(evidence: Evidence) -> str:
    loader = PackageLoader("everclass", "templates")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return templates.get_template("report.html").render(**dict(evidence))
