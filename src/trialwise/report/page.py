"""report.html: gather the figures and tables, and fill in the template."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.image import imsave

from trialwise.errors import listing
from trialwise.glm.design import is_task_column
from trialwise.io import names
from trialwise.io.images import read_image
from trialwise.io.outputs import Outputs
from trialwise.labels import file_label
from trialwise.report import brains, plots
from trialwise.report.behavior_panels import behavior_panels, recovery_panels
from trialwise.report.figures import BRAIN, WIDE, data_uri
from trialwise.report.findings import DEFAULT_TESTS, list_findings
from trialwise.report.gallery import Gallery, Panel
from trialwise.report.results import Results

MOST_REGIONS, MOST_PANELS, MOST_MAP_FIGURES, MOST_QUALITY_FIGURES = 12, 24, 4, 200
VIEWER_BYTES = 7e6


def build_page(outputs: Outputs) -> tuple[str, dict[str, str]]:
    """The page, and its figures as SVG by name."""
    results = Results(outputs)
    gallery = ImagingGallery(results)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trialwise.report", "."), autoescape=True, trim_blocks=True
    )
    environment.filters |= {"cell": _cell, "listing": listing}
    page = environment.get_template("page.jinja").render(
        results=results,
        names=names,
        findings=list_findings(results),
        behavior=list(behavior_panels(gallery)),
        recovery=list(recovery_panels(gallery)),
        brain=gallery.regions_on_brain(),
        regions=list(gallery.effects(connectivity=False)),
        connectivity=list(gallery.effects(connectivity=True)),
        designs=list(gallery.designs()),
        map_figures=list(gallery.maps()),
        viewer=_viewer(results),
        quality=_quality(results),
        default_tests=DEFAULT_TESTS,
    )
    return page, gallery.files


class ImagingGallery(Gallery):
    """The figures of regions, designs and maps."""

    def regions_on_brain(self) -> Panel | None:
        regions = dict(list(self.results.group.get("Facts", {}).get("regions", {}).items())[:6])
        readable = {
            name: x
            for name, x in regions.items()
            if "image" not in x or isinstance(x, str) or Path(x["image"]).exists()
        }
        if not (readable and self.results.is_mni):
            return None
        return self.draw("regions", "The regions.", brains.plot_regions, readable, size=BRAIN)

    def effects(self, connectivity: bool) -> Iterator[Panel]:
        betas, tests = (
            self.results.with_groups(names.ROI_BETAS),
            self.results.table(names.ROI_TESTS),
        )
        if betas.empty:
            return
        betas = betas[
            betas["analysis"].isin(self.results.group["Facts"]["ppis"]) == connectivity
        ].dropna(subset="effect")
        keys = list(betas.columns.intersection(["analysis", "contrast", "session"]))
        cells = sorted(
            betas.groupby(keys, sort=False),
            key=lambda cell: "_x_" not in dict(zip(keys, cell[0], strict=True))["contrast"],
        )
        for key, rows in cells[:MOST_PANELS]:
            own = tests[(tests[keys] == list(key)).all(axis=1)]
            rows = rows[rows["roi"].isin(rows["roi"].unique()[:MOST_REGIONS])]
            for by in self.results.groupings[:3] or [None]:  # type: ignore[list-item]
                shown = own[
                    own["by"].isna() | (own["by"] == by) | ~own["by"].isin(self.results.groupings)
                ]
                caption = " · ".join(key) + (
                    f" · by {by}" if len(self.results.groupings) > 1 else ""
                )
                name = "_".join(map(file_label, (*key, by or "all")))
                yield self.draw(name, caption, plots.plot_effects, rows, shown, by, tests=shown)

    def designs(self) -> Iterator[Panel]:
        for unit in self.results.units[:1]:
            for analysis, file in list(unit["designs"].items())[:6]:
                caption = f"Task regressors of {analysis}, for {unit['quality']['participant_id']}."
                yield self.draw(
                    f"design_{file_label(analysis)}",
                    caption,
                    plots.plot_design,
                    _task(self.results, file),
                    size=WIDE,
                )

    def maps(self) -> Iterator[Panel]:
        tests = [
            test
            for test in _most_telling_first(self.results)
            if test["n_significant"] and self.results.is_mni
        ]
        for test in tests[:MOST_MAP_FIGURES]:
            image = _map(self.results, test, "thresholded")
            name = "map_" + "_".join(part.partition("-")[2] for part in test["stem"].split("_")[1:])
            yield self.draw(
                name,
                f"{_map_title(test)}: {test['statistic']} where corrected p ≤ 0.05.",
                brains.plot_map,
                image,
                size=BRAIN,
            )


def _task(results: Results, file: str) -> pd.DataFrame:
    design = results.outputs.numbers(file)
    return design[list(filter(is_task_column, design))]


def _map(results: Results, test: dict[str, Any], stat: str) -> Any:
    return read_image(results.outputs.root / names.group_map(test["stem"], stat))


def _map_title(test: dict[str, Any]) -> str:
    parts = [
        test["analysis"],
        test["contrast"],
        test.get("session"),
        test["test"].replace("_", " "),
        test["groups"],
    ]
    return " · ".join(filter(None, [*parts, test["by"] if test["test"] == "regression" else None]))


def _most_telling_first(results: Results) -> list[dict[str, Any]]:
    """Significant maps, then modulators and PPIs before plain events, then everyone before single groups."""
    return sorted(
        results.maps,
        key=lambda test: (
            not test["n_significant"],
            test["contrast"] in results.settings["events"],
            test["test"] == "one_sample" and test["groups"] != "all",
            -test["n_significant"],
        ),
    )


def _viewer(results: Results) -> dict[str, Any] | None:
    """The maps for the slice viewer, as many as the page's size allows."""
    if not results.maps:
        return None
    grid, clusters = (
        brains.viewer_grid(_map(results, results.maps[0], results.maps[0]["statistic"])),
        results.table(names.CLUSTERS),
    )
    packed: list[dict[str, Any]] = []
    for test in _most_telling_first(results):
        if sum(len(other["data"]) for other in packed) < VIEWER_BYTES:
            keys = [
                key
                for key in ("analysis", "contrast", "session", "test", "groups", "by")
                if test.get(key)
            ]
            own = clusters[(clusters[keys] == [test[key] for key in keys]).all(axis=1)].head(15)
            rows = (
                own[["x", "y", "z", "statistic", "n_voxels", "p_corrected", "roi"]]
                .fillna("")
                .to_numpy()
                .tolist()
            )
            volume = brains.pack_map(
                _map(results, test, test["statistic"]), _map(results, test, "thresholded"), grid
            )
            packed.append(
                {"title": _map_title(test), "statistic": test["statistic"], "clusters": rows}
                | volume
            )
    return {
        "background": brains.pack_background(grid, results.is_mni),
        "maps": packed,
        "left_out": len(results.maps) - len(packed),
    }


def _quality(results: Results) -> list[dict[str, Any]]:
    rows = [unit["quality"] | {"notes": unit["notes"]} for unit in results.units]
    for row, unit in zip(rows[:MOST_QUALITY_FIGURES], results.units, strict=False):
        row["motion"] = data_uri((results.outputs.root / unit["figure"]).read_bytes())
        for file in list(unit["designs"].values())[:1]:
            task, png = _task(results, file), io.BytesIO()
            imsave(
                png,
                (task / task.abs().max().replace(0, 1)).T.iloc[:, :: 1 + len(task) // 900],
                -1,
                1,
                "gray",
                format="png",
            )
            row["design"] = data_uri(png.getvalue(), "png")
    return rows


def _cell(value: Any, column: str = "") -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | str | np.bool_):
        return str(value)
    if column in ("p", "p_corrected") and value < 0.001:
        return "< 0.001"
    if abs(value) >= 1000 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.3f}" if 0.001 <= abs(value) < 1 else f"{value:.3g}"
