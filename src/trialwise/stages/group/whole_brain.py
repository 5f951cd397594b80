"""Whole-brain group tests of the participants' maps."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from trialwise.errors import located
from trialwise.group.maps import COLUMNS, MapComparison, compare_maps
from trialwise.io import names
from trialwise.io.fingerprints import digest
from trialwise.io.names import Unit
from trialwise.io.outputs import Draft
from trialwise.spaces.regions import load_region
from trialwise.spaces.volumes import load_image, on_grid
from trialwise.stages.behavior.fits import RECORD as BEHAVIOR
from trialwise.stages.behavior.fits import load_calibrations
from trialwise.stages.inputs.people import groupings, predictors
from trialwise.stages.job import Job
from trialwise.stages.participant.statmaps import maps_record

CLUSTERS = "group.clusters"
FEWEST = 3


def _combine(first: Path, second: Path, sign: int) -> nib.Nifti1Image:
    """One map plus or minus another, where both have values."""
    grid = load_image(first, 3)
    one, other = (on_grid(load_image(path, 3), grid) for path in (first, second))
    return nib.Nifti1Image((one + sign * other) * (one != 0) * (other != 0), grid.affine)


def update_group_maps(job: Job, units: list[Unit], people: pd.DataFrame) -> None:
    """Test each contrast whose maps or settings changed, remove the rest, and gather the clusters."""
    study, outputs, wanted = job.study, job.outputs, {}
    if study.group.n_permutations and study.first_level.maps and study.is_in_template:
        for analysis in [*study.glms, *study.seed_ppis]:
            facts = {
                unit: outputs.record(maps_record(unit.name, analysis)).get("Facts", {})
                for unit in units
            }
            for contrast in dict.fromkeys(
                name for found in facts.values() for name in found.get("contrasts", [])
            ):
                having = {
                    unit: found
                    for unit, found in facts.items()
                    if contrast in found.get("contrasts", [])
                }
                if len(having) >= FEWEST:
                    wanted[f"group.maps.{analysis}.{contrast}"] = analysis, contrast, having
    for name in set(outputs.names("group.maps.*")) - set(wanted):
        outputs.remove(name)
    for name, (analysis, contrast, having) in wanted.items():
        records = [maps_record(unit.name, analysis) for unit in having]
        records += [BEHAVIOR] * study.follows_alpha(analysis, contrast)
        regions = [study.regions[region] for region in study.group.small_volumes]
        key = digest(
            study.seed, study.group, regions, people, [outputs.key(record) for record in records]
        )
        if not outputs.is_current(name, key):
            sources = [outputs.root / unit.statmap(analysis, contrast, "effect") for unit in having]
            with (
                outputs.writing(
                    name, key, job.settings("seed", "group"), sources, records
                ) as draft,
                located(f"{analysis}, {contrast}"),
            ):
                _test_contrast(draft, job, analysis, contrast, having, people)
    if not wanted:
        outputs.remove(CLUSTERS)
    elif not outputs.is_current(CLUSTERS, key := digest([outputs.key(name) for name in wanted])):
        with outputs.writing(
            CLUSTERS, key, job.settings("seed", "group"), upstream=wanted
        ) as draft:
            table = pd.DataFrame(
                [row for name in wanted for row in outputs.record(name)["Facts"]["clusters"]]
            )
            first = ["analysis", "contrast", *COLUMNS]
            draft.table(
                names.CLUSTERS, table.reindex(columns=[*first, *table.columns.difference(first)])
            )


def _sessions(
    job: Job, analysis: str, contrast: str, units: list[Unit]
) -> Iterator[tuple[str | None, dict, dict]]:
    """For each session and each difference between two: its label, and everyone's effect and variance."""

    def paths(session: str | None, stat: str) -> dict[str, Any]:
        return {
            x.participant_id: job.outputs.root / x.statmap(analysis, contrast, stat)
            for x in units
            if x.session == session
        }

    def differences(first: str, second: str, stat: str, sign: int) -> dict[str, Any]:
        one, other = paths(first, stat), paths(second, stat)
        return {name: _combine(one[name], other[name], sign) for name in one.keys() & other.keys()}

    sessions = sorted({unit.session or "" for unit in units})
    for session in sessions:
        yield session or None, paths(session or None, "effect"), paths(session or None, "variance")
    for first, second in combinations(sessions, 2):
        yield (
            f"{first} - {second}",
            differences(first, second, "effect", -1),
            differences(first, second, "variance", 1),
        )


def _test_contrast(
    draft: Draft,
    job: Job,
    analysis: str,
    contrast: str,
    facts: dict[Unit, dict],
    people: pd.DataFrame,
) -> None:
    study, settings = job.study, job.study.group
    acf = (
        np.mean([found["acf"] for found in facts.values()], axis=0).tolist()
        if settings.inference == "monte_carlo"
        else None
    )
    is_calibrated = study.follows_alpha(analysis, contrast) and settings.weighted_maps
    draft.facts = {"clusters": [], "tests": [], "acf": acf}
    for session, effects, variances in _sessions(job, analysis, contrast, list(facts)):
        if len(effects) < FEWEST + len(settings.covariates):
            continue
        grid = load_image(effects[min(effects)], 3)
        comparison = compare_maps(
            effects,
            people,
            groupings(study),
            variances=variances if settings.weighted_maps else None,
            covariates=settings.covariates,
            correlate=predictors(study),
            equal_variance=settings.equal_variance,
            mask=settings.mask,
            inference=settings.inference,
            cluster_p=settings.cluster_p,
            n_permutations=settings.n_permutations,
            small_volumes={
                name: load_region(study.regions[name], grid) for name in settings.small_volumes
            },
            acf=acf,
            calibration=load_calibrations(job).get("alpha") if is_calibrated else None,
            seed=study.seed,
            n_jobs=job.n_threads,
        )
        _write(
            draft,
            job,
            comparison,
            {"analysis": analysis, "contrast": contrast}
            | ({"session": session} if session else {}),
        )


def _write(draft: Draft, job: Job, comparison: MapComparison, labels: dict[str, str]) -> None:
    for test in comparison.tests:
        kind = (
            "paired"
            if " - " in labels.get("session", "") and test.test == "one_sample"
            else test.test
        )
        about = labels | {"test": kind, "groups": test.groups, "by": test.by}
        stem = names.group_map_stem(
            job.study, about, taken=[other["stem"] for other in draft.facts["tests"]]
        )
        for stat, image in test.images.items():
            draft.image(
                names.group_map(stem, stat),
                np.asarray(image.dataobj),
                image.affine,
                job.study.is_in_mni,
            )
        details = about | {
            "n": test.n,
            "thresholds": test.thresholds,
            "n_voxels": int(np.sum(comparison.mask.dataobj)),
        }
        draft.sidecar(f"{stem}_statmap.json", Test=details, ACF=draft.facts["acf"])
        draft.facts["tests"].append(
            details
            | {
                "stem": stem,
                "n_significant": int(np.count_nonzero(test.images["thresholded"].dataobj)),
                "statistic": "t" if "t" in test.images else "F",
            }
        )
        table = test.clusters.assign(**about).astype(object)
        draft.facts["clusters"] += table.where(table.notna(), None).to_dict("records")
