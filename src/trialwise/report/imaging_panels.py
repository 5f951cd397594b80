"""The report's figures of regions, designs and data quality."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.image import imsave

from trialwise.io import names
from trialwise.labels import file_label
from trialwise.records.participant_facts import DesignFacts, ParticipantFacts
from trialwise.report import brains, plots
from trialwise.report.figures import BRAIN, WIDE, data_uri
from trialwise.report.gallery import Gallery, Panel
from trialwise.report.results import Results

# Limits that keep the page quick to make and to open. The output folder has everything.
MOST_OUTLINES = 6
MOST_CONTRASTS = 24
MOST_REGIONS = 12
MOST_GROUPINGS = 3
MOST_DESIGNS = 6
MOST_THUMBNAILS = 200
THUMBNAIL_PIXELS = 900


class QualityRow(NamedTuple):
    """A first level, with pictures of its motion and its first design as data URIs."""

    facts: ParticipantFacts
    motion: str | None = None
    design: str | None = None


def regions_panel(gallery: Gallery) -> Panel | None:
    """The first regions on a glass brain."""
    results = gallery.results
    if not (results.group and results.is_mni):
        return None
    first = list(results.group.regions.items())[:MOST_OUTLINES]
    regions = {name: region for name, region in first if _is_at_hand(region)}
    if not regions:
        return None
    return gallery.draw("regions", "The regions.", brains.plot_regions, regions, size=BRAIN)


def _is_at_hand(region: str | dict[str, Any]) -> bool:
    """An atlas may have moved since the group level."""
    return isinstance(region, str) or "image" not in region or Path(region["image"]).exists()


def effect_panels(gallery: Gallery, of_ppis: bool) -> Iterator[Panel]:
    """Each contrast's effects in regions with their tests, for the PPIs or for the GLMs."""
    results = gallery.results
    betas = results.with_groups(names.ROI_BETAS)
    if betas.empty or not results.group:
        return
    is_ppi = betas["analysis"].isin(results.group.ppis)
    betas = betas[is_ppi == of_ppis].dropna(subset="effect")
    keys = list(betas.columns.intersection(["analysis", "contrast", "session"]))
    cells = [rows for _, rows in betas.groupby(keys, sort=False)]
    # Modulators come first.
    cells.sort(key=lambda rows: not results.is_modulator(*rows[["analysis", "contrast"]].iloc[0]))
    for rows in cells[:MOST_CONTRASTS]:
        yield from _contrast_panels(gallery, rows, keys)


def _contrast_panels(gallery: Gallery, betas: pd.DataFrame, keys: list[str]) -> Iterator[Panel]:
    """One for each grouping."""
    groupings = gallery.results.groupings
    labels = list(betas[keys].iloc[0])
    tests = gallery.results.table(names.ROI_TESTS)
    tests = tests[(tests[keys] == labels).all(axis=1)]
    betas = betas[betas["roi"].isin(betas["roi"].unique()[:MOST_REGIONS])]
    shown_groupings: Sequence[str | None] = groupings[:MOST_GROUPINGS] or [None]
    for by in shown_groupings:
        other_groupings = [column for column in groupings if column != by]
        shown = tests[~tests["by"].isin(other_groupings)]
        caption = " · ".join([*labels, f"by {by}"] if other_groupings else labels)
        name = "_".join(map(file_label, [*labels, by or "all"]))
        yield gallery.draw(name, caption, plots.plot_effects, betas, shown, by, tests=shown)


def design_panels(gallery: Gallery) -> Iterator[Panel]:
    """The first participant's designs."""
    results = gallery.results
    if not results.units:
        return
    first = results.units[0]
    for analysis, design in list(first.designs.items())[:MOST_DESIGNS]:
        name = f"design_{file_label(analysis)}"
        caption = f"Task regressors of {analysis}, for {first.quality.participant_id}."
        yield gallery.draw(name, caption, plots.plot_design, _task(results, design), size=WIDE)


def quality_rows(results: Results) -> list[QualityRow]:
    rows = []
    for facts in results.units[:MOST_THUMBNAILS]:
        motion = data_uri((results.outputs.root / facts.figure).read_bytes())
        first_design = next(iter(facts.designs.values()), None)
        design = _thumbnail(_task(results, first_design)) if first_design else None
        rows.append(QualityRow(facts, motion, design))
    return rows + [QualityRow(facts) for facts in results.units[MOST_THUMBNAILS:]]


def _task(results: Results, design: DesignFacts) -> pd.DataFrame:
    return results.outputs.numbers(design.file).iloc[:, : len(design.terms)]


def _thumbnail(task: pd.DataFrame) -> str:
    scaled = task / task.abs().max().replace(0, 1)
    step = 1 + len(task) // THUMBNAIL_PIXELS
    png = io.BytesIO()
    imsave(png, scaled.iloc[::step].T, vmin=-1, vmax=1, cmap="gray", format="png")
    return data_uri(png.getvalue(), "png")
