"""The report's group maps: as figures, and packed for its slice viewer."""

import base64
import math
import zlib
from collections.abc import Iterator
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from nilearn.datasets import load_mni152_template

from trialwise.group.significance import SIGNIFICANCE
from trialwise.io import names
from trialwise.io.images import read_image
from trialwise.records.group_facts import MapTestFacts
from trialwise.report import brains
from trialwise.report.figures import BRAIN
from trialwise.report.gallery import Gallery, Panel
from trialwise.report.results import Results
from trialwise.spaces.masks import on_grid

MOST_FIGURES = 4
MOST_CLUSTERS = 15  # listed beside a map
VIEWER_BYTES = 7e6
LONGEST_SIDE = 64  # voxels, in the viewer
# A voxel is one signed byte. The statistic leaves its last bit to say whether it is significant.
BACKGROUND_STEPS = 127
STATISTIC_STEPS = 63
CLUSTER_COLUMNS = ["x", "y", "z", "statistic", "n_voxels", "p_corrected", "roi"]


def map_panels(gallery: Gallery) -> Iterator[Panel]:
    """Glass brains of the most telling maps that have a significant voxel."""
    results = gallery.results
    if not results.is_mni:
        return
    significant = [test for test in _most_telling_first(results) if test.n_significant]
    for test in significant[:MOST_FIGURES]:
        caption = f"{_title(test)}: {test.statistic} where corrected p ≤ {SIGNIFICANCE}."
        image = _read(results, test, "thresholded")
        yield gallery.draw(test.figure, caption, brains.plot_map, image, size=BRAIN)


def viewer_data(results: Results) -> dict[str, Any] | None:
    """What viewer.js shows: as many maps as the page's size allows."""
    if not results.maps:
        return None
    example = results.maps[0]
    grid = _viewer_grid(_read(results, example, example.statistic))
    packed = []
    n_bytes = 0
    for test in _most_telling_first(results):
        if n_bytes >= VIEWER_BYTES:
            break
        packed.append(_pack_map(results, test, grid))
        n_bytes += len(packed[-1]["data"])
    return {
        "background": _pack_background(grid, results.is_mni),
        "maps": packed,
        "left_out": len(results.maps) - len(packed),
    }


def _most_telling_first(results: Results) -> list[MapTestFacts]:
    def rank(test: MapTestFacts) -> tuple[bool, bool, bool, int]:
        is_empty = not test.n_significant
        is_plain_event = results.is_plain_event(test.analysis, test.contrast)
        is_of_one_group = test.test == "one_sample" and test.by is not None
        return is_empty, is_plain_event, is_of_one_group, -test.n_significant

    return sorted(results.maps, key=rank)


def _title(test: MapTestFacts) -> str:
    parts = [test.analysis, test.contrast, test.session, test.test.replace("_", " "), test.groups]
    if test.test == "regression":
        parts.append(test.by)
    return " · ".join(filter(None, parts))


def _read(results: Results, test: MapTestFacts, stat: str) -> SpatialImage:
    return read_image(results.outputs.root / names.group_map(test.stem, stat))


def _viewer_grid(image: SpatialImage) -> nib.Nifti1Image:
    """The image's grid with axes towards right, front and top, thinned to what a page can hold."""
    canonical = nib.as_closest_canonical(image)
    step = math.ceil(max(canonical.shape) / LONGEST_SIDE)
    return canonical.slicer[::step, ::step, ::step]


def _pack_background(grid: nib.Nifti1Image, is_mni: bool) -> dict[str, Any]:
    if is_mni:
        data = on_grid(load_mni152_template(resolution=2), grid)
    else:
        data = (np.asarray(grid.dataobj) != 0).astype(float)
    steps = BACKGROUND_STEPS * data / (data.max() or 1)
    return {"shape": grid.shape, "affine": grid.affine.tolist(), "data": _pack(steps)}


def _pack_map(results: Results, test: MapTestFacts, grid: nib.Nifti1Image) -> dict[str, Any]:
    values = on_grid(_read(results, test, test.statistic), grid)
    is_significant = on_grid(_read(results, test, "thresholded"), grid) != 0
    top = float(np.abs(values).max()) or 1.0
    steps = np.rint(STATISTIC_STEPS * values / top)
    return {
        "title": _title(test),
        "statistic": test.statistic,
        "clusters": _clusters(results, test),
        "top": top,
        "data": _pack(2 * steps + is_significant),
    }


def _clusters(results: Results, test: MapTestFacts) -> list[list]:
    clusters = results.table(names.CLUSTERS)
    labels = test.model_dump(include=set(names.GROUP_MAP_ENTITIES.values()), exclude_none=True)
    is_own = (clusters.reindex(columns=list(labels)) == list(labels.values())).all(axis=1)
    return clusters.loc[is_own, CLUSTER_COLUMNS].head(MOST_CLUSTERS).fillna("").to_numpy().tolist()


def _pack(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.astype(np.int8).tobytes("F"))).decode()
