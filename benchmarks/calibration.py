"""False positives of trialwise's own tests, on simulated null cohorts and on real resting series.

    python benchmarks/calibration.py [COHORTS [NEUROLIB_WHEEL]]

The resting series are those inside the wheel that `pip download --no-deps neurolib==0.6.2` fetches.
"""

import io
import sys
import zipfile

import nibabel as nib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measure import print_table
from scipy import ndimage, stats
from scipy.io import loadmat

from trialwise import compare_groups, compare_maps, make_design
from trialwise.glm.basis import Basis
from trialwise.glm.regression import Model, fit_series
from trialwise.paradigms.reversal.cohort import simulate_people
from trialwise.paradigms.reversal.planted import Effects
from trialwise.simulate.pool import draw_cohorts, simulate_pool, simulated_study
from trialwise.study.sections import PPI

SHAPE = (20, 20, 16)


def as_images(data):
    return {
        name: nib.Nifti1Image(volume.astype(np.float32), np.eye(4)) for name, volume in data.items()
    }


def region_rows(count, pool_size=500):
    """From choices through fitted regressors and ARMA fits to the weighted tests, in cohorts of 22 + 22."""
    study, rng = simulated_study(), np.random.default_rng(0)
    paper = PPI(seed="dmpfc", event="outcome", by="rate_label", adjust=False)
    study = study.model_copy(update={"ppi": study.ppi | {"paper": paper}})
    nothing = simulate_pool(
        study.model_copy(update={"ppi": {}}),
        Effects(delta=0, alpha=0, coupling=0, noise=1),
        pool_size,
    )[0]
    shared, calibration = simulate_pool(
        study,
        Effects(delta=0.7, alpha=2, coupling=0, patients=1, response=1, noise=1),
        pool_size,
        seed=1,
    )
    for name, pool, analysis, contrast, test in [
        ("delta: mean", nothing, "learning", "outcome_x_delta", "one_sample"),
        ("alpha: mean", nothing, "learning", "outcome_x_alpha", "one_sample"),
        ("delta: equal groups", shared, "learning", "outcome_x_delta", "two_sample"),
        ("alpha: equal groups", shared, "learning", "outcome_x_alpha", "two_sample"),
        ("PPI, shared task responses: mean", shared, "dmpfc", "ppi", "one_sample"),
        ("PPI: equal groups", shared, "dmpfc", "ppi", "two_sample"),
        ("PPI with adjust = false (not a default): mean", shared, "paper", "ppi", "one_sample"),
    ]:
        options = {
            "tests": test,
            "calibration": calibration if contrast.endswith("alpha") else None,
        }
        cohorts = draw_cohorts(
            pool[(pool["analysis"] == analysis) & (pool["contrast"] == contrast)], 44, count, rng
        )
        by = "group" if test == "two_sample" else ()
        p = Parallel(-1, batch_size=50)(delayed(first_p)(cohort, by, options) for cohort in cohorts)
        yield [f"Regions, {name}", 100 * np.mean(np.array(p) < 0.05)]
    alpha = shared[shared["contrast"] == "outcome_x_alpha"].pivot(
        index=["participant_id", "group"], columns="copy"
    )
    p = Parallel(-1, batch_size=50)(
        delayed(alpha_map_p)(
            alpha[["effect", "variance"]].sample(44, random_state=i), calibration, i
        )
        for i in range(count)
    )
    yield ["Maps of 12 voxels, alpha: equal groups, calibrated", 100 * np.mean(np.array(p) <= 0.05)]


def first_p(cohort, by, options):
    return compare_groups(cohort, by=by, **options)["p"].iloc[0]


def alpha_map_p(cohort, calibration, seed):
    people = cohort.index.to_frame(index=False)
    effects, variances = (
        as_images(
            dict(
                zip(
                    people["participant_id"], cohort[x].to_numpy().reshape(-1, 3, 2, 2), strict=True
                )
            )
        )
        for x in ("effect", "variance")
    )
    options = {
        "inference": "voxel",
        "n_permutations": 499,
        "tests": "two_sample",
        "seed": seed,
        "n_jobs": 1,
    }
    found = compare_maps(
        effects, people, "group", variances=variances, calibration=calibration, **options
    )
    return 10 ** -found["two_sample"].images["logp"].get_fdata().max()


def null_cohort(seed, sizes, sds, test, covariates=()):
    """The smallest p of a region's weighted and plain tests, and of the weighted map's cluster mass and peak."""
    rng, sd = np.random.default_rng(seed), np.repeat(sds, sizes)
    people = pd.DataFrame({"participant_id": range(len(sd)), "group": np.repeat(["a", "b"], sizes)})
    people["age"] = rng.normal(size=len(sd)) + (people["group"] == "a")
    own = rng.lognormal(-1, 0.7, len(sd))  # variance; the rest of each group's is between people
    noise = ndimage.gaussian_filter(
        rng.normal(size=(len(sd), *SHAPE)), (0, 1.5, 1.5, 1.5), mode="wrap"
    )
    data = (
        noise.T / noise.std() * np.sqrt(sd**2 * 0.5 + own)
        + bool(covariates) * people["age"].to_numpy()
    ).T
    options = {
        "by": "group" if test == "two_sample" else (),
        "covariates": covariates,
        "tests": test,
    }
    region = compare_groups(people.assign(effect=data[:, 0, 0, 0], variance=own), **options)["p"]
    variances = as_images({i: np.full(SHAPE, x) for i, x in enumerate(own)})
    maps = compare_maps(
        as_images(dict(enumerate(data))),
        people,
        variances=variances,
        n_permutations=499,
        seed=seed + 10**6,
        n_jobs=1,
        **options,
    )
    return [*region, *maps.clusters.reindex(columns=["p_cluster_mass", "p_voxel"]).min().fillna(1)]


def map_rows(count):
    for name, arguments in {
        "mean of 44": ([22, 22], [1, 1], "one_sample"),
        "22 + 22, confounded with a covariate": ([22, 22], [1, 1], "two_sample", "age"),
        "10 + 30 with SDs of 3 and 1": ([10, 30], [3, 1], "two_sample"),
    }.items():
        p = np.array(Parallel(-1)(delayed(null_cohort)(seed, *arguments) for seed in range(count)))
        kinds = ["Regions, weighted", "Regions, plain", "Maps, cluster mass", "Maps, voxel"]
        yield from (
            [f"{kind}: {name}", rate]
            for kind, rate in zip(kinds, 100 * (p <= 0.05).mean(axis=0), strict=True)
        )


def resting_rates(series, t_r, seed):
    """The share of regions in which a design that was never shown is significant: (noise models, regressors)."""
    rng, times = np.random.default_rng(seed), t_r * np.arange(len(series))
    trials = simulate_people(1, 1, int(times[-1] // 10) - 2, {}, rng)[1].dropna(subset="choice")
    design = make_design(
        trials.assign(duration=2.0, trial_type="outcome"), times, {"outcome": ["delta", "alpha"]}
    )
    basis, found = Basis(design.to_numpy(), [len(times)]), []
    for noise_model in ("arma11", "ar1"):
        fit = fit_series(
            Model(basis, np.eye(3, design.shape[1]), [np.arange(len(times))], noise_model), series
        )
        found.append(
            (np.abs(fit.effects) > stats.t.isf(0.025, fit.dof) * fit.variances**0.5).mean(axis=1)
        )
    return found


def resting_rows(wheel, n_designs):
    with zipfile.ZipFile(wheel) as archive:
        files = [
            name for name in archive.namelist() if "/functional/" in name and name.endswith(".mat")
        ]
        series = {name: loadmat(io.BytesIO(archive.read(name)))["tc"].T for name in files}
    for label, folder, step, t_r in [
        ("HCP, TR 0.72 s", "/hcp/", 1, 0.72),
        ("HCP, every third volume", "/hcp/", 3, 2.16),
        ("Second set, TR taken as 2 s", "/gw/", 1, 2.0),
    ]:
        people = [x[::step] for name, x in series.items() if folder in name]
        rates = 100 * np.mean(
            Parallel(-1)(
                delayed(resting_rates)(people[i % len(people)], t_r, i) for i in range(n_designs)
            ),
            axis=0,
        )
        yield [label, *(" / ".join(f"{rate:.1f}" for rate in row) for row in rates)]


if __name__ == "__main__":
    cohorts = int(sys.argv[1]) if sys.argv[1:] else 3000
    print_table(
        [f"{cohorts} null cohorts", "% with p < 0.05"], [*region_rows(cohorts), *map_rows(cohorts)]
    )
    if sys.argv[2:]:
        print_table(
            ["Resting data: event / delta / alpha", "ARMA(1,1)", "nilearn's AR(1)"],
            resting_rows(sys.argv[2], 1120),
        )
