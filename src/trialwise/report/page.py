"""report.html: gather the figures and tables, and fill in the template."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
from trialwise.report.figures import BRAIN, SMALL, WIDE, data_uri, to_svg
from trialwise.report.findings import DEFAULT_TESTS, list_findings
from trialwise.report.results import Results

MOST_REGIONS, MOST_PANELS, MOST_MAP_FIGURES, MOST_QUALITY_FIGURES = 12, 24, 4, 200
VIEWER_BYTES = 7e6


@dataclass(frozen=True)
class Panel:
    caption: str
    uri: str
    wide: bool
    tests: pd.DataFrame | None = None


def build_page(outputs: Outputs) -> tuple[str, dict[str, str]]:
    """The page, and its figures as SVG by name."""
    results = Results(outputs)
    gallery = Gallery(results)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trialwise.report", "."), autoescape=True, trim_blocks=True
    )
    environment.filters |= {"cell": _cell, "listing": listing}
    page = environment.get_template("page.jinja").render(
        results=results,
        names=names,
        findings=list_findings(results),
        behavior=list(gallery.behavior()),
        recovery=list(gallery.recovery()),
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


class Gallery:
    """Draws the figures that a study's results allow, and keeps each as a file."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.files: dict[str, str] = {}

    def draw(
        self,
        name: str,
        caption: str,
        plot: Callable[..., Any],
        *arguments: Any,
        size: tuple = SMALL,
        tests: Any = None,
    ) -> Panel:
        self.files[name] = to_svg(lambda ax: plot(*arguments, ax=ax), size)
        return Panel(caption, data_uri(self.files[name]), size != SMALL, tests)

    def behavior(self) -> Iterator[Panel]:
        results = self.results
        curves, null = (
            results.with_groups(names.MEASURES["curves"]),
            results.table(names.NULL_CURVES),
        )
        if len(curve := results.table(names.PREDICTIONS)):
            caption = (
                "Learning curve, with the range of 20 cohorts simulated from the fitted model."
            )
            yield self.draw("learning_curve", caption, plots.plot_learning_curve, curve)
        if len(curves) and curves["old_best"].notna().any():
            caption = "Perseveration: choices of the option that was best before a shift. Bands are 95 % intervals."
            yield self.draw(
                "perseveration", caption, plots.plot_shift_curve, curves, "old_best", results.by
            )
        for by in (
            (results.groupings or [None])[:3]
            if "alpha" in curves and curves["alpha"].notna().any()
            else []
        ):  # type: ignore[list-item]
            caption = (
                "The learning rate around shifts"
                + ", beside what constant-rate learners would seem to show." * bool(len(null))
            )
            yield self.draw(
                f"alpha_by_{file_label(by or 'all')}",
                caption,
                plots.plot_shift_curve,
                curves,
                "alpha",
                by,
                null,
            )
        if len(values := results.table(names.MEASURES["final_values"])):
            yield self.draw(
                "learnt_values",
                "Learnt values with and without instruction.",
                plots.plot_final_values,
                values,
            )

    def recovery(self) -> Iterator[Panel]:
        if len(pairs := self.results.table(names.RECOVERED_PARAMETERS)):
            for name, rows in pairs[pairs["model"] == pairs["model"].iloc[0]].groupby(
                "parameter", sort=False
            ):
                is_log = rows["true"].min() > 0 and rows["true"].max() > 4 * rows["true"].median()
                yield self.draw(
                    f"recovery_{file_label(name)}",
                    f"Recovery of {name}.",
                    plots.plot_recovery,
                    rows,
                    is_log,
                )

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
