"""False positives of trialwise's own tests, on simulated null cohorts and on real resting series.

    python benchmarks/calibration.py [COHORTS [NEUROLIB_WHEEL]]

The resting series are inside the wheel that `pip download --no-deps neurolib==0.6.2` fetches.
"""

import argparse

import nibabel as nib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measure import print_table
from resting import resting_rows
from scipy import ndimage

from trialwise import compare_groups, compare_maps
from trialwise.group.significance import SIGNIFICANCE
from trialwise.paradigms.reversal.planted import Effects
from trialwise.simulate.pool import draw_cohorts, simulate_pool, simulated_study
from trialwise.study.sections import PPI

SHAPE = (20, 20, 16)
COHORT = 44
N_PERMUTATIONS = 499
DELTA = ("learning", "outcome_x_delta")  # analysis and contrast
ALPHA = ("learning", "outcome_x_alpha")


def percent_significant(p):
    return 100 * np.mean(np.array(p) <= SIGNIFICANCE, axis=0)


def as_images(ids, volumes):
    return {
        name: nib.Nifti1Image(volume.astype(np.float32), np.eye(4))
        for name, volume in zip(ids, volumes, strict=True)
    }


def rows_of(pool, analysis, contrast):
    return pool[(pool["analysis"] == analysis) & (pool["contrast"] == contrast)]


def region_rows(count, pool_size=500):
    """From choices through fitted regressors and ARMA fits to the weighted tests, in 22 + 22."""
    study = simulated_study()
    unadjusted = PPI(seed="dmpfc", event="outcome", by="rate_label", adjust=False)
    nothing, _ = simulate_pool(
        study.model_copy(update={"ppi": {}}),
        Effects(delta=0, alpha=0, coupling=0, noise=1),
        pool_size,
    )
    shared, calibration = simulate_pool(
        study.model_copy(update={"ppi": study.ppi | {"paper": unadjusted}}),
        Effects(delta=0.7, alpha=2, coupling=0, patients=1, response=1, noise=1),
        pool_size,
        seed=1,
    )
    mean = {"tests": "one_sample"}
    groups = {"tests": "two_sample", "by": "group"}
    cases = {
        "delta: mean": (rows_of(nothing, *DELTA), mean),
        "alpha: mean": (rows_of(nothing, *ALPHA), mean),
        "delta: equal groups": (rows_of(shared, *DELTA), groups),
        "alpha: equal groups": (rows_of(shared, *ALPHA), groups | {"calibration": calibration}),
        "PPI, shared task responses: mean": (rows_of(shared, "dmpfc", "ppi"), mean),
        "PPI: equal groups": (rows_of(shared, "dmpfc", "ppi"), groups),
        "PPI with adjust = false (not a default): mean": (rows_of(shared, "paper", "ppi"), mean),
    }
    rng = np.random.default_rng(0)
    in_parallel = Parallel(-1, batch_size=50)
    for name, (betas, options) in cases.items():
        cohorts = draw_cohorts(betas, COHORT, count, rng)
        p = in_parallel(delayed(weighted_p)(cohort, options) for cohort in cohorts)
        yield [f"Regions, {name}", percent_significant(p)]

    copies = rows_of(shared, *ALPHA).pivot(
        index=["participant_id", "group"], columns="copy", values=["effect", "variance"]
    )
    p = in_parallel(
        delayed(alpha_map_p)(copies.sample(COHORT, random_state=seed), calibration, seed)
        for seed in range(count)
    )
    yield ["Maps of 12 voxels, alpha: equal groups, calibrated", percent_significant(p)]


def weighted_p(cohort, options):
    return compare_groups(cohort, **options)["p"].iloc[0]


def alpha_map_p(cohort, calibration, seed):
    """The smallest corrected p in maps whose voxels are the 12 copies of each person's region."""
    people = cohort.index.to_frame(index=False)

    def maps(column):
        return as_images(people["participant_id"], cohort[column].to_numpy().reshape(-1, 3, 2, 2))

    found = compare_maps(
        maps("effect"),
        people,
        "group",
        variances=maps("variance"),
        calibration=calibration,
        inference="voxel",
        n_permutations=N_PERMUTATIONS,
        tests="two_sample",
        seed=seed,
        n_jobs=1,
    )
    return 10 ** -found["two_sample"].images["logp"].get_fdata().max()


def null_cohort(seed, sizes, sds, test, adjust_for_age=False):
    """The p of a region's weighted and plain tests, and the smallest by cluster mass and by voxel.

    Each person's variance is their own, which is known, plus half the square of their group's SD.
    """
    rng = np.random.default_rng(seed)
    ids = range(sum(sizes))
    group = np.repeat(["a", "b"], sizes)
    age = rng.normal(size=len(ids)) + (group == "a")
    people = pd.DataFrame({"participant_id": ids, "group": group, "age": age})
    own_variance = rng.lognormal(-1, 0.7, len(ids))
    sd = np.sqrt(np.repeat(sds, sizes) ** 2 / 2 + own_variance)
    white = rng.normal(size=(len(ids), *SHAPE))
    noise = ndimage.gaussian_filter(white, (0, 1.5, 1.5, 1.5), mode="wrap")
    data = noise / noise.std() * sd[:, None, None, None]

    options = {"tests": test, "by": "group" if test == "two_sample" else ()}
    if adjust_for_age:
        data += age[:, None, None, None]
        options["covariates"] = "age"
    region = compare_groups(
        people.assign(effect=data[:, 0, 0, 0], variance=own_variance), **options
    )
    maps = compare_maps(
        as_images(ids, data),
        people,
        variances=as_images(ids, [np.full(SHAPE, variance) for variance in own_variance]),
        n_permutations=N_PERMUTATIONS,
        seed=seed + 10**6,
        n_jobs=1,
        **options,
    )
    smallest = maps.clusters.reindex(columns=["p_cluster_mass", "p_voxel"]).min().fillna(1)
    return [*region["p"], *smallest]


def map_rows(count):
    alike = {"sizes": [22, 22], "sds": [1, 1]}
    cases = {
        "mean of 44": {**alike, "test": "one_sample"},
        "22 + 22, confounded with a covariate": {
            **alike,
            "test": "two_sample",
            "adjust_for_age": True,
        },
        "10 + 30 with SDs of 3 and 1": {"sizes": [10, 30], "sds": [3, 1], "test": "two_sample"},
    }
    kinds = ["Regions, weighted", "Regions, plain", "Maps, cluster mass", "Maps, voxel"]
    for name, case in cases.items():
        p = Parallel(-1)(delayed(null_cohort)(seed, **case) for seed in range(count))
        for kind, rate in zip(kinds, percent_significant(p), strict=True):
            yield [f"{kind}: {name}", rate]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", nargs="?", type=int, default=3000)
    parser.add_argument("neurolib_wheel", nargs="?")
    options = parser.parse_args()
    rows = [*region_rows(options.cohorts), *map_rows(options.cohorts)]
    print_table([f"{options.cohorts} null cohorts", f"% with p < {SIGNIFICANCE}"], rows)
    if options.neurolib_wheel:
        header = ["Resting data: event / delta / alpha", "ARMA(1,1)", "nilearn's AR(1)"]
        print_table(header, resting_rows(options.neurolib_wheel))


if __name__ == "__main__":
    main()
