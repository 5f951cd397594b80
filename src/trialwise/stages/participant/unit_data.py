"""The data of one first-level model: which space they are in, and what stands for them in keys."""

from functools import cached_property, partial
from pathlib import Path

from trialwise.io.fingerprints import digest
from trialwise.io.scans import read_timeseries
from trialwise.spaces.series_tables import TableRun, TableSpace
from trialwise.spaces.space import Space
from trialwise.spaces.volume_space import VolumeRun, VolumeSpace
from trialwise.stages.inputs.gathered import UnitInputs
from trialwise.stages.job import Job

BASE_BYTES = 0.45 * 2**30  # Python and its libraries
DECONVOLUTION_BYTES = 24  # times a run's length squared: three matrices of doubles


class UnitData:
    """The runs that have retained volumes. Nothing is read until `space` is asked for it."""

    def __init__(self, job: Job, inputs: UnitInputs) -> None:
        self.job = job
        self.unit = inputs.unit
        self.settings = job.study.first_level
        self._all_scans = inputs.scans
        pairs = zip(inputs.runs, inputs.scans, strict=True)
        self._used = [(run, scan) for run, scan in pairs if len(scan.volumes)]

    @cached_property
    def space(self) -> Space:
        percent = self.settings.scaling == "percent"
        first_run, _ = self._used[0]
        if first_run.bold is None:
            tables = [
                TableRun(run.signal, partial(read_timeseries, run), scan.volumes)
                for run, scan in self._used
            ]
            return TableSpace(tables, percent)
        return VolumeSpace(
            [VolumeRun(run.signal, run.mask, scan.volumes) for run, scan in self._used],
            self.job.study.regions,
            whole_brain=self.settings.maps,
            smoothing_fwhm=self.settings.smoothing_fwhm,
            percent=percent,
            n_threads=self.job.n_threads,
            memory=self.job.memory - self._other_bytes,
            scratch=self.job.scratch,
        )

    @property
    def sources(self) -> list[Path]:
        return [path for run, _ in self._used for path in (run.signal, run.mask) if path]

    @cached_property
    def columns_key(self) -> str:
        """Stands for the series of the space's own columns, such as voxels."""
        volumes = [scan.volumes for _, scan in self._used]
        return digest(self.sources, volumes, self.settings.smoothing_fwhm, self.settings.scaling)

    @cached_property
    def regions_key(self) -> str:
        """Stands for the regions' series. Eigenvariates depend on the nuisance too."""
        seeds = self.eigenvariate_seeds
        nuisance = None
        if seeds:
            nuisance = [self.settings.high_pass, *(scan.confounds for scan in self._all_scans)]
        return digest(self.columns_key, self.job.study.regions, self.unit.series, seeds, nuisance)

    @property
    def eigenvariate_seeds(self) -> list[str]:
        study = self.job.study
        seeds: set[str] = set()
        for ppi in study.ppi.values():
            if ppi.summary == "eigenvariate" and self.space.has_voxels:
                seeds.update(study.regions if ppi.matrix else ppi.seed)
        return sorted(seeds)

    @property
    def averages_voxel_effects(self) -> bool:
        return self.space.has_voxels and self.settings.roi_summary == "voxels"

    @property
    def fits_voxels(self) -> bool:
        return self.averages_voxel_effects or (self.space.has_voxels and self.settings.maps)

    def memory_needed(self) -> float:
        """The most bytes that the first level takes."""
        return self._other_bytes + self.space.memory_needed()

    @property
    def _other_bytes(self) -> float:
        if not self.job.study.ppi:
            return BASE_BYTES
        longest = max(len(scan.frame_times) for _, scan in self._used)
        return BASE_BYTES + DECONVOLUTION_BYTES * longest**2
