"""A participant's images, read at most once, and their regions' series, saved so that they need no second read."""

from contextlib import ExitStack
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from trialwise.errors import InputError, listing
from trialwise.glm.betas import RegionSeries, average_regions, eigenvariate, restrict_mask
from trialwise.io.fingerprints import digest
from trialwise.io.scans import read_timeseries
from trialwise.spaces.regions import region_shapes
from trialwise.spaces.shapes import Region, place_region
from trialwise.spaces.volumes import common_mask, load_image, on_grid
from trialwise.spaces.voxels import Voxels, refuse_centred, scale_runs
from trialwise.stages.inputs.gathered import UnitInputs
from trialwise.stages.job import Job

BASE_BYTES = 0.45 * 2**30  # Python and its libraries
THREAD_BYTES = 2**25  # a thread's buffers, besides those that grow with the volumes


class Signals:
    def __init__(self, job: Job, inputs: UnitInputs) -> None:
        self._scans = inputs.scans
        self.job, self.unit, self.settings = job, inputs.unit, job.study.first_level
        used = [
            (run, scan)
            for run, scan in zip(inputs.runs, inputs.scans, strict=True)
            if len(scan.volumes)
        ]
        self.runs, self.volumes = [run for run, _ in used], [scan.volumes for _, scan in used]
        self.is_table = self.runs[0].signal == self.runs[0].timeseries
        self.record = f"{self.unit.name}.series"
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @property
    def sources(self) -> list:
        return [path for run in self.runs for path in (run.signal, run.mask) if path]

    @cached_property
    def voxels_key(self) -> str:
        """Stands for the voxel series."""
        return digest(
            self.sources, self.volumes, self.settings.smoothing_fwhm, self.settings.scaling
        )

    @cached_property
    def key(self) -> str:
        """Stands for the regions' series."""
        confounds = (
            [self.settings.high_pass, *(scan.confounds for scan in self._scans)]
            if self._eigen_seeds
            else None
        )
        return digest(
            self.voxels_key, self.job.study.regions, self.unit.series, self._eigen_seeds, confounds
        )

    @property
    def _eigen_seeds(self) -> list[str]:
        ppis = [
            ppi
            for ppi in self.job.study.ppi.values()
            if ppi.summary == "eigenvariate" and not self.is_table
        ]
        return sorted(
            {seed for ppi in ppis for seed in (self.job.study.regions if ppi.matrix else ppi.seed)}
        )

    @property
    def fits_voxels(self) -> bool:
        return not self.is_table and (self.settings.maps or self.settings.roi_summary == "voxels")

    @cached_property
    def images(self) -> list[SpatialImage]:
        return [load_image(run.signal, ndim=4) for run in self.runs]

    @cached_property
    def regions(self) -> dict[str, Region]:
        return {
            name: place_region(region_shapes(definition), self.images[0])
            for name, definition in self.job.study.regions.items()
        }

    def memory_needed(self) -> tuple[float, float]:
        """Bytes for the voxel series at most, and for everything else."""
        n_rows = sum(map(len, self.volumes))
        if self.is_table:
            return 0, BASE_BYTES
        n_grid, mask = np.prod(self.images[0].shape[:3]), self.runs[0].mask
        n_voxels = (
            (
                np.count_nonzero(on_grid(load_image(mask, ndim=3), self.images[0]))
                if mask
                else n_grid
            )
            if self.settings.maps
            else 0
        )
        per_thread = THREAD_BYTES + 32 * n_grid + 25_000 * n_rows
        # A deconvolution holds a few square matrices as wide as the run is long.
        squares = (
            24 * max(image.shape[3] for image in self.images) ** 2 if self.job.study.ppi else 0
        )
        return (
            4.0 * n_rows * n_voxels,
            BASE_BYTES + self.job.n_threads * per_thread + 300 * n_voxels + squares,
        )

    @cached_property
    def voxels(self) -> Voxels:
        mask = common_mask(
            self.images, [load_image(run.mask, ndim=3) if run.mask else None for run in self.runs]
        )
        voxels = Voxels(
            self.images,
            self.volumes,
            mask if self.settings.maps else restrict_mask(mask, self.regions),
            smoothing_fwhm=self.settings.smoothing_fwhm,
            percent=self.settings.scaling == "percent",
            n_jobs=self.job.n_threads,
            memory=max(2**26, self.job.memory - self.memory_needed()[1]),
            scratch=self.job.scratch,
        )
        return self._open.enter_context(voxels)

    def save_series(self, nuisance: np.ndarray) -> None:
        """`nuisance` holds the retained volumes of the columns that are removed before an eigenvariate is taken."""
        outputs = self.job.outputs
        if outputs.is_current(self.record, self.key):
            return
        found, overlaps = (
            (self._read_tables(), {})
            if self.is_table
            else (average_regions(self.voxels, self.regions), self._overlaps())
        )
        with outputs.writing(
            self.record, self.key, self.job.settings("first_level", "rois"), self.sources
        ) as draft:
            if len(found.series.columns):
                draft.table(
                    self.unit.series,
                    found.series,
                    "The region's mean series over the retained volumes of all runs.",
                )
            if seeds := [name for name in self._eigen_seeds if found.series[name].notna().all()]:
                table = pd.DataFrame(
                    {
                        name: eigenvariate(self.voxels, self.regions[name], nuisance)
                        for name in seeds
                    }
                )
                draft.table(self.unit.eigenvariates, table, "The region's first eigenvariate.")
            draft.facts = {
                "has_eigenvariates": bool(seeds),
                "extent": found.extent.to_dict("split"),
                "overlaps": overlaps,
            }

    def load_series(self) -> tuple[RegionSeries, dict[str, list[str]]]:
        """The saved series, and the regions that each one overlaps."""
        facts = self.job.outputs.record(self.record)["Facts"]
        extent = pd.DataFrame(**facts["extent"])
        series = self.job.outputs.numbers(self.unit.series) if len(extent) else pd.DataFrame()
        eigenvariates = (
            self.job.outputs.numbers(self.unit.eigenvariates)
            if facts["has_eigenvariates"]
            else pd.DataFrame()
        )
        return RegionSeries(series, extent, eigenvariates), facts["overlaps"]

    def _overlaps(self) -> dict[str, list[str]]:
        regions = self.regions.items()
        return {
            a: [b for b, other in regions if np.intersect1d(one.index, other.index).size]
            for a, one in regions
        }

    def _read_tables(self) -> RegionSeries:
        tables = [
            read_timeseries(run).iloc[kept]
            for run, kept in zip(self.runs, self.volumes, strict=True)
        ]
        percent = self.settings.scaling == "percent"
        for run, table in zip(self.runs, tables, strict=True):
            if set(table) != set(tables[0]):
                raise InputError(
                    f"{run.signal}: its regions differ from those of {self.runs[0].signal}. Give every run the same "
                    "columns."
                )
            if len(broken := table.columns[~np.isfinite(table).all() & table.notna().any()]):
                raise InputError(
                    f"{run.signal}: {listing(broken)} lack values in some volumes. Fill them in, or leave the "
                    "regions out."
                )
            if percent:
                refuse_centred(table.dropna(axis=1).to_numpy(), str(run.signal))
        series = pd.concat(tables, ignore_index=True)
        usable = series.notna().all().to_numpy(copy=True)
        starts = np.cumsum([0, *map(len, tables)])
        scaled = scale_runs(np.array(series.fillna(0), order="C"), starts, percent, usable)
        extent = pd.DataFrame(
            {"n_voxels": np.nan, "coverage": usable.astype(float)}, series.columns
        )
        return RegionSeries(
            pd.DataFrame(np.where(usable, scaled, np.nan), columns=series.columns), extent
        )
