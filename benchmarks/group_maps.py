"""Inference on maps beside nilearn's, and Monte Carlo cluster sizes beside AFNI's.

The 44 maps are simulated, and have 235,000 voxels.
"""

import warnings
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from measure import print_table, timed
from nilearn.datasets import load_mni152_brain_mask
from nilearn.glm.second_level import non_parametric_inference
from scipy import ndimage, stats

from trialwise import compare_maps
from trialwise.group.clusters import map_maxima, neighbour_table
from trialwise.group.monte_carlo import simulate_fields, size_threshold
from trialwise.group.smoothness import ACF

N_PEOPLE = 44
N_MASS = 10_000  # permutations
N_TFCE = 1000
N_FIELDS = 10_000
# nilearn is timed with these counts and with 2, and its time is extrapolated along that line.
N_MASS_FOR_NILEARN = 1000
N_TFCE_FOR_NILEARN = 8
AFNI_THRESHOLDS = Path(__file__).parents[1] / "tests/reference/clustsim/thresholds.tsv"


def simulate_maps(mask):
    """Everyone's effect and variance."""
    rng = np.random.default_rng(0)

    def image(values):
        return nib.Nifti1Image((values * mask.get_fdata()).astype(np.float32), mask.affine)

    def smooth_noise():
        return 20 * ndimage.gaussian_filter(rng.normal(size=mask.shape), 1.5)

    effects = {person: image(smooth_noise()) for person in range(N_PEOPLE)}
    variances = {person: image(rng.lognormal(-1, 0.5)) for person in range(N_PEOPLE)}
    return effects, variances


def nilearn_seconds(effects, mask, count, count_to_run, **options):
    def seconds(n_perm):
        return timed(
            non_parametric_inference,
            list(effects.values()),
            design_matrix=pd.DataFrame({"mean": np.ones(len(effects))}),
            mask=mask,
            two_sided_test=True,
            n_perm=n_perm,
            n_jobs=2,
            **options,
        ).seconds

    with_two = seconds(2)
    per_permutation = (seconds(count_to_run) - with_two) / (count_to_run - 2)
    return with_two + per_permutation * (count - 2)


def permutations():
    mask = load_mni152_brain_mask(resolution=2)
    effects, variances = simulate_maps(mask)
    people = pd.DataFrame({"participant_id": list(effects)})
    people["group"] = np.resize(["a", "b"], N_PEOPLE)
    one_sample = {"tests": "one_sample"}
    two_samples = {"tests": "two_sample", "by": "group"}
    cases = {
        "one sample": one_sample,
        "one sample, weighted": one_sample | {"variances": variances},
        "two samples, pooled": two_samples | {"equal_variance": True},
        "two samples, Welch, weighted": two_samples | {"variances": variances},
    }

    def our_seconds(count, **options):
        return timed(compare_maps, effects, people, n_permutations=count, **options).seconds

    our_seconds(50, inference="tfce", **two_samples)  # compiles the kernels
    nilearn_seconds(effects, mask, 4, 4)  # starts its workers
    rows = []
    theirs = nilearn_seconds(effects, mask, N_MASS, N_MASS_FOR_NILEARN, threshold=0.001)
    for name, options in cases.items():
        ours = our_seconds(N_MASS, **options)
        rows.append([f"{N_MASS:,} of cluster mass: {name}", ours, theirs, theirs / ours])
    ours = our_seconds(N_TFCE, inference="tfce", **one_sample)
    theirs = nilearn_seconds(effects, mask, N_TFCE, N_TFCE_FOR_NILEARN, tfce=True)
    rows.append([f"{N_TFCE:,} of TFCE", ours, theirs, theirs / ours])
    print_table(["Permutations", "Seconds", "nilearn, one sample", "Ratio"], rows)


def monte_carlo():
    afni = pd.read_csv(AFNI_THRESHOLDS, sep="\t").query("sided != '2sided'")
    mask = load_mni152_brain_mask(resolution=3).get_fdata() > 0
    neighbours = {nn: neighbour_table(mask, nn) for nn in (1, 2, 3)}

    def largest_sizes(fields, nn=1, sided="bisided", p=0.001):
        if sided == "1sided":
            return map_maxima(fields.clip(0), stats.norm.isf(p), neighbours[nn]).size
        return map_maxima(fields, stats.norm.isf(p / 2), neighbours[nn]).size

    def in_every_case(fields, cases):
        return np.transpose([largest_sizes(fields, **case) for case in cases])

    rows = []
    for parameters, theirs in afni.groupby(["a", "b", "c"]):
        acf = ACF(*map(float, parameters))
        simulate = partial(
            simulate_fields, acf=acf, mask=mask, voxel_size=(3, 3, 3), count=N_FIELDS
        )
        seconds = timed(simulate, largest_sizes).seconds
        cases = theirs[["nn", "sided", "p"]].to_dict("records")
        sizes = simulate(partial(in_every_case, cases=cases))
        ours = [size_threshold(column) for column in sizes.T]
        distance = (ours - theirs["threshold"]).abs() / theirs["mc_sd"]
        rows.append([acf, seconds, len(cases), distance.max()])
    distance_header = "Largest distance from AFNI's, in its Monte Carlo SDs"
    print_table([f"{N_FIELDS:,} fields", "Seconds", "Thresholds", distance_header], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    permutations()
    monte_carlo()
