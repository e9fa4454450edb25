"""Writes a report as two files: a page that needs nothing else, and the same figures as JSON."""

from pathlib import Path
from typing import Any

import jinja2
import msgspec

from megusta_common.files import atomic_write
from megusta_recommender.data.report import pluralise
from megusta_recommender.registry.version import REPORT
from megusta_training.evaluation import verdict
from megusta_training.evaluation.bootstrap import FEWEST_UNITS
from megusta_training.evaluation.report import Report


def write_report(report: Report, folder: Path) -> None:
    """Writes the report into `folder`. Its pictures are on the page, and are left out of the JSON."""
    figures = msgspec.to_builtins(report)
    del figures["reconstructions"]
    for sample in figures["samples"]:
        for item in sample["recommended"]:
            del item["photo"]
    write_files(folder, page(report), figures)


def write_files(folder: Path, html: str, figures: Any, others: dict[str, bytes] | None = None) -> None:
    """Writes report.html, report.json and any `others` by name, each of them atomically."""
    files = {REPORT: html.encode(), "report.json": msgspec.json.format(msgspec.json.encode(figures))}
    for name, content in (files | (others or {})).items():
        with atomic_write(folder / name) as draft:
            draft.write_bytes(content)


def page(report: Report) -> str:
    return render("evaluation/page.html", title=report.title, **msgspec.structs.asdict(report))


def render(template: str, **fields: Any) -> str:
    """Renders one of this package's Jinja templates, with every field escaped."""
    from megusta_training.evaluation import plots  # Matplotlib is slow to import

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("megusta_training", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["figure"] = lambda value, form=".3f": "–" if value is None else format(value, form)
    templates.filters["counted"] = pluralise
    return templates.get_template(template).render(
        fields, plots=plots, figure_names=verdict.NAMES, fewest=FEWEST_UNITS
    )
