"""Inference on 44 simulated maps of 235,000 voxels beside nilearn, and Monte Carlo cluster sizes beside AFNI's."""

import warnings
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

PEER_SHARE = {
    "mass": 1000,
    "tfce": 8,
}  # permutations that nilearn is given; its time is scaled up from two counts


def permutations():
    mask, rng = load_mni152_brain_mask(resolution=2), np.random.default_rng(0)

    def image(values):
        return nib.Nifti1Image((values * mask.get_fdata()).astype(np.float32), mask.affine)

    maps = {
        i: image(20 * ndimage.gaussian_filter(rng.normal(size=mask.shape), 1.5)) for i in range(44)
    }
    variances = {i: image(rng.lognormal(-1, 0.5)) for i in maps}
    people = pd.DataFrame({"participant_id": list(maps), "group": ["a", "b"] * 22})

    def ours(count, **options):
        return timed(
            compare_maps,
            maps,
            people,
            "group" if options["tests"] == "two_sample" else (),
            n_permutations=count,
            **options,
        )[0]

    def nilearn(count, given, **options):
        arguments = {
            "design_matrix": pd.DataFrame({"mean": [1] * 44}),
            "mask": mask,
            "two_sided_test": True,
            "n_jobs": 2,
        }
        few, many = (
            timed(non_parametric_inference, list(maps.values()), n_perm=n, **arguments, **options)[
                0
            ]
            for n in (2, given)
        )
        return few + (many - few) * (count - 2) / (given - 2)

    ours(50, tests="two_sample", inference="tfce")  # compiles the kernels
    nilearn(4, 4)  # starts its workers
    peer, rows = nilearn(10_000, PEER_SHARE["mass"], threshold=0.001), []
    for name, options in {
        "one sample": {"tests": "one_sample"},
        "one sample, weighted": {"tests": "one_sample", "variances": variances},
        "two samples, pooled": {"tests": "two_sample", "equal_variance": True},
        "two samples, Welch, weighted": {"tests": "two_sample", "variances": variances},
    }.items():
        rows.append(
            [
                f"10,000 of cluster mass: {name}",
                seconds := ours(10_000, **options),
                peer,
                peer / seconds,
            ]
        )
    seconds, peer = (
        ours(1000, tests="one_sample", inference="tfce"),
        nilearn(1000, PEER_SHARE["tfce"], tfce=True),
    )
    print_table(
        ["Permutations", "Seconds", "nilearn, one sample", "Ratio"],
        [*rows, ["1,000 of TFCE", seconds, peer, peer / seconds]],
    )


def monte_carlo():
    afni = pd.read_csv(
        Path(__file__).parents[1] / "tests/reference/clustsim/thresholds.tsv", sep="\t"
    )
    mask, rows = load_mni152_brain_mask(resolution=3).get_fdata() > 0, []
    neighbours = {nn: neighbour_table(mask, nn) for nn in (1, 2, 3)}

    def sizes(fields, nn=1, sided="bisided", p=0.001):
        one_sided = sided == "1sided"
        return map_maxima(
            fields.clip(0) if one_sided else fields,
            stats.norm.isf(p if one_sided else p / 2),
            neighbours[nn],
        ).size

    for acf, own in afni[afni["sided"] != "2sided"].groupby(["a", "b", "c"]):
        seconds = timed(simulate_fields, sizes, ACF(*acf), mask, (3, 3, 3), 10_000)[0]
        cases = own[["nn", "sided", "p"]].to_numpy()
        found = simulate_fields(
            lambda x, cases=cases: np.transpose([sizes(x, *case) for case in cases]),
            ACF(*acf),
            mask,
            (3, 3, 3),
            10_000,
        )
        rows.append(
            [
                ACF(*map(float, acf)),
                seconds,
                len(own),
                ((list(map(size_threshold, found.T)) - own["threshold"]) / own["mc_sd"])
                .abs()
                .max(),
            ]
        )
    print_table(
        [
            "10,000 fields",
            "Seconds",
            "Thresholds",
            "Largest distance from AFNI's, in its Monte Carlo SDs",
        ],
        rows,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    permutations()
    monte_carlo()
