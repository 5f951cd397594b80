"""Whole-brain group tests of the participants' maps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd

from trialwise.errors import located
from trialwise.group.calibration import Calibration
from trialwise.group.maps import COLUMNS, MapComparison, MapTest, compare_maps
from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.names import Unit
from trialwise.io.outputs import Origin, Outputs
from trialwise.labels import Difference
from trialwise.records.behavior_facts import FITS
from trialwise.records.group_facts import (
    CLUSTERS,
    GROUP,
    GroupMapFacts,
    MapTestFacts,
    group_maps_record,
)
from trialwise.records.participant_facts import MapFacts, maps_record
from trialwise.spaces.masks import on_grid
from trialwise.spaces.regions import load_region
from trialwise.spaces.volumes import load_image
from trialwise.stages.group.calibrations import calibrated_contrasts
from trialwise.stages.inputs.people import groupings, predictors
from trialwise.stages.job import Job
from trialwise.stages.participant.planning import load_plan

FEWEST_MAPS = 3  # and one more for each covariate


def update_group_maps(job: Job, units: Sequence[Unit], people: pd.DataFrame) -> bool:
    """Test each contrast whose maps or settings changed, remove the rest, and gather the clusters.

    Returns whether anything had to be done.
    """
    outputs = job.outputs
    wanted = {contrast.record: contrast for contrast in _list_contrasts(job, units, people)}
    unwanted = [x for x in outputs.names(group_maps_record("*", "*")) if x not in wanted]
    for record in unwanted:
        outputs.remove(record)
    if not wanted:
        outputs.remove(CLUSTERS)
        return bool(unwanted)
    made = [outputs.update(record, x.origin(), x.write) for record, x in wanted.items()]
    upstream = [GROUP, *wanted]
    key = digest([outputs.key(record) for record in upstream])
    origin = Origin(key, job.settings("seed", "group"), upstream=upstream)
    gathered = outputs.update(CLUSTERS, origin, partial(_write_clusters, outputs, list(wanted)))
    return gathered or any(made)


def _list_contrasts(
    job: Job, units: Sequence[Unit], people: pd.DataFrame
) -> Iterator[_ContrastMaps]:
    """Those of which enough units have a map."""
    study = job.study
    if not (study.group.n_permutations and study.first_level.maps and study.is_in_template):
        return
    calibrations = calibrated_contrasts(job, load_plan(job.outputs))
    for analysis in [*study.glms, *study.seed_ppis]:
        having: dict[str, dict[Unit, MapFacts]] = {}
        for unit in units:
            record = maps_record(unit.name, analysis)
            if job.outputs.key(record):
                facts = job.outputs.facts(record, MapFacts)
                for contrast in facts.contrasts:
                    having.setdefault(contrast, {})[unit] = facts
        for contrast, maps in having.items():
            if len(maps) >= FEWEST_MAPS:
                calibration = calibrations.get((analysis, contrast))
                yield _ContrastMaps(job, analysis, contrast, maps, people, calibration)


def _write_clusters(outputs: Outputs, records: Sequence[str], draft: Draft) -> None:
    rows = [row for record in records for row in outputs.facts(record, GroupMapFacts).clusters]
    table = pd.DataFrame(rows)
    first = ["analysis", "contrast", *COLUMNS]
    draft.table(names.CLUSTERS, table.reindex(columns=[*first, *table.columns.difference(first)]))


class _Session(NamedTuple):
    """The maps of one session, or of a difference between two, by participant."""

    label: str | Difference | None
    effects: Mapping[str, Path | nib.Nifti1Image]
    variances: Mapping[str, Path | nib.Nifti1Image]


@dataclass(frozen=True)
class _ContrastMaps:
    """One contrast, and the units that have a map of it."""

    job: Job
    analysis: str
    contrast: str
    units: Mapping[Unit, MapFacts]
    people: pd.DataFrame
    calibration: Calibration | None

    @property
    def record(self) -> str:
        return group_maps_record(self.analysis, self.contrast)

    def origin(self) -> Origin:
        study = self.job.study
        upstream = [maps_record(unit.name, self.analysis) for unit in self.units]
        if self.calibration:
            upstream.append(FITS)
        regions = [study.regions[name] for name in study.group.small_volumes]
        keys = [self.job.outputs.key(record) for record in upstream]
        return Origin(
            digest(study.seed, study.group, regions, self.people, keys),
            self.job.settings("seed", "group"),
            sources=[self._path(unit, "effect") for unit in self.units],
            upstream=upstream,
        )

    def write(self, draft: Draft) -> GroupMapFacts:
        tests: list[MapTestFacts] = []
        clusters = []
        with located(f"{self.analysis}, {self.contrast}"):
            for session in self._sessions():
                if len(session.effects) < FEWEST_MAPS + len(self.job.study.group.covariates):
                    continue
                comparison = self._compare(session)
                for test in comparison.tests:
                    taken = [other.stem for other in tests]
                    tests.append(self._write_test(draft, session, comparison, test, taken))
                    table = test.clusters.assign(**self._labels(session, test)).astype(object)
                    clusters += table.where(table.notna(), None).to_dict("records")
        return GroupMapFacts(tests=tests, clusters=clusters)

    def _path(self, unit: Unit, stat: str) -> Path:
        return self.job.outputs.root / unit.statmap(self.analysis, self.contrast, stat)

    def _paths(self, session: str | None, stat: str) -> dict[str, Path]:
        own = [unit for unit in self.units if unit.session == session]
        return {unit.participant_id: self._path(unit, stat) for unit in own}

    def _sessions(self) -> Iterator[_Session]:
        """Each session, and then each difference between two."""
        labels = sorted({unit.session for unit in self.units}, key=lambda label: label or "")
        for label in labels:
            yield _Session(label, self._paths(label, "effect"), self._paths(label, "variance"))
        for first, second in combinations(filter(None, labels), 2):
            effects = _combine(self._paths(first, "effect"), self._paths(second, "effect"), -1)
            variances = _combine(self._paths(first, "variance"), self._paths(second, "variance"), 1)
            yield _Session(Difference(first, second), effects, variances)

    @property
    def _acf(self) -> list[float] | None:
        if not self.job.study.needs_acf:
            return None
        return np.mean([facts.acf for facts in self.units.values() if facts.acf], axis=0).tolist()

    def _compare(self, session: _Session) -> MapComparison:
        study = self.job.study
        settings = study.group
        grid = load_image(session.effects[min(session.effects)], 3)
        return compare_maps(
            session.effects,
            self.people,
            groupings(study),
            variances=session.variances if settings.weighted_maps else None,
            covariates=settings.covariates,
            correlate=predictors(study),
            equal_variance=settings.equal_variance,
            mask=settings.mask,
            inference=settings.inference,
            cluster_p=settings.cluster_p,
            n_permutations=settings.n_permutations,
            small_volumes={x: load_region(study.regions[x], grid) for x in settings.small_volumes},
            acf=self._acf,
            calibration=self.calibration if settings.weighted_maps else None,
            seed=study.seed,
            n_jobs=self.job.n_threads,
        )

    def _labels(self, session: _Session, test: MapTest) -> dict[str, Any]:
        """The columns that stand for a test in clusters.tsv."""
        labels = {"analysis": self.analysis, "contrast": self.contrast}
        if session.label:
            labels["session"] = str(session.label)
        is_paired = isinstance(session.label, Difference) and test.test == "one_sample"
        kind = "paired" if is_paired else test.test
        return {**labels, "test": kind, "groups": test.groups, "by": test.by}

    def _write_test(
        self,
        draft: Draft,
        session: _Session,
        comparison: MapComparison,
        test: MapTest,
        taken: Sequence[str],
    ) -> MapTestFacts:
        study = self.job.study
        labels = self._labels(session, test)
        typed = labels | {"session": session.label, "groups": test.compared or test.groups}
        name = names.name_group_maps(study, typed, taken)
        for stat, image in test.images.items():
            file = names.group_map(name.stem, stat)
            draft.image(file, np.asarray(image.dataobj), image.affine, study.is_in_mni)
        n_voxels = int(np.sum(comparison.mask.dataobj))
        details = labels | {"n": test.n, "thresholds": test.thresholds, "n_voxels": n_voxels}
        draft.sidecar(names.group_map_sidecar(name.stem), Test=details, ACF=self._acf)
        return MapTestFacts(
            **labels,
            stem=name.stem,
            figure=name.figure,
            statistic="t" if "t" in test.images else "F",
            n_significant=int(np.count_nonzero(test.images["thresholded"].dataobj)),
        )


def _combine(
    first: Mapping[str, Path], second: Mapping[str, Path], sign: int
) -> dict[str, nib.Nifti1Image]:
    """For those who have both: one map plus or minus the other, where both have values."""
    images = {}
    for name in first.keys() & second.keys():
        grid = load_image(first[name], 3)
        one = on_grid(grid, grid)
        other = on_grid(load_image(second[name], 3), grid)
        has_both = (one != 0) & (other != 0)
        images[name] = nib.Nifti1Image((one + sign * other) * has_both, grid.affine)
    return images
