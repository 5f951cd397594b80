"""report.html: gather the figures and tables, and fill in the template."""

from collections import defaultdict
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from trialwise.checks.verdicts import Verdict
from trialwise.errors import listing
from trialwise.group.significance import CONFIDENCE, SIGNIFICANCE
from trialwise.io import names
from trialwise.io.outputs import Outputs
from trialwise.report.behavior_panels import behavior_panels, recovery_panels
from trialwise.report.findings import DEFAULT_TESTS, SMALLEST_P, list_findings, main_tests
from trialwise.report.gallery import Gallery
from trialwise.report.imaging_panels import (
    design_panels,
    effect_panels,
    quality_rows,
    regions_panel,
)
from trialwise.report.map_panels import map_panels, viewer_data
from trialwise.report.results import Results

MOST_CHECKED_EFFECTS = 72


class CheckedEffect(NamedTuple):
    """A modulator's effect in a region, with the verdicts on it and their rows of the table."""

    title: str
    is_significant: bool
    verdicts: list[Verdict]
    numbers: pd.DataFrame


def build_page(outputs: Outputs) -> tuple[str, dict[str, str]]:
    """The page, and its figures as SVG by name."""
    results = Results(outputs)
    gallery = Gallery(results)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trialwise.report", "."), autoescape=True, trim_blocks=True
    )
    environment.filters |= {"cell": _cell, "listing": listing, "main_tests": main_tests}
    page = environment.get_template("page.jinja").render(
        results=results,
        names=names,
        findings=list_findings(results),
        behavior=list(behavior_panels(gallery)),
        recovery=list(recovery_panels(gallery)),
        brain=regions_panel(gallery),
        regions=list(effect_panels(gallery, of_ppis=False)),
        connectivity=list(effect_panels(gallery, of_ppis=True)),
        designs=list(design_panels(gallery)),
        map_figures=list(map_panels(gallery)),
        viewer=viewer_data(results),
        checked=_checked_effects(results),
        quality=quality_rows(results),
        default_tests=DEFAULT_TESTS,
        significance=SIGNIFICANCE,
        confidence=f"{100 * CONFIDENCE:g} %",
    )
    return page, gallery.files


def _checked_effects(results: Results) -> list[CheckedEffect]:
    verdicts = defaultdict(list)
    for verdict in results.robustness.verdicts:
        if verdict.roi is not None:
            verdicts[verdict.analysis, verdict.contrast, verdict.roi].append(verdict)
    if not verdicts:
        return []
    numbers = results.table(names.ROBUSTNESS).groupby(["analysis", "contrast", "roi"])
    return [
        CheckedEffect(" · ".join(cell), own[0].has_effect, own, numbers.get_group(cell))
        for cell, own in list(verdicts.items())[:MOST_CHECKED_EFFECTS]
    ]


def _cell(value: Any, column: str = "") -> str:
    """A value as tables show it."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | str | np.bool_):
        return str(value)
    if column in ("p", "p_corrected") and value < SMALLEST_P:
        return f"< {SMALLEST_P}"
    if abs(value) >= 1000 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.3f}" if 0.001 <= abs(value) < 1 else f"{value:.3g}"
