"""Other shapes of input, and the other commands. Name the parts to run: shapes, large, commands, groups, power."""

import os
import shutil
import sys

import nibabel as nib
import numpy as np
import pandas as pd
from measure import DATA, TRIALWISE, print_table, process, timed

import trialwise

CONFOUNDS = '[first_level]\nconfounds = ["trans_*", "rot_*"]\n'


def study(name, n_participants=1, extra="", change=None, **options):
    """A simulated dataset and a study file for it. `change` is applied once to each run's image and confounds."""
    bids = DATA / name
    text = trialwise.simulate_study(bids, n_participants, **options).read_text()
    if change and not (bids / "bench.toml").exists():
        for image, confounds in zip(
            sorted(bids.rglob("*_bold.nii.gz")), sorted(bids.rglob("*confounds*.tsv")), strict=True
        ):
            change(image, confounds)
    (bids / "bench.toml").write_text(text + extra)
    return bids


def run(bids, level, *options, fresh=True):
    out = DATA / f"{bids.name}-results"
    if fresh:
        shutil.rmtree(out, ignore_errors=True)
    return process(*TRIALWISE, "run", bids, out, level, "--config", bids / "bench.toml", *options)


def scaled_and_uncompressed(path, _):
    image = nib.load(path)
    nib.Nifti1Image(
        image.get_fdata(dtype=np.float32) * 0.37, image.affine, dtype=np.int16
    ).to_filename(path.with_suffix(""))
    path.unlink()


def messy(_, path):
    """36 confounds, and a sixth of the volumes censored."""
    table, rng = pd.read_csv(path, sep="\t"), np.random.default_rng(0)
    table[[f"trans_{i}" for i in range(30)]] = rng.normal(size=(len(table), 30))
    table["framewise_displacement"] = 1.0 * (rng.random(len(table)) < 1 / 6)
    table.to_csv(path, sep="\t", index=False)


def participants(cases, *options):
    rows = []
    for name, arguments in cases.items():
        bids = study(**{"name": "".join(filter(str.isalnum, name)), "voxel_size": 3} | arguments)
        n_voxels = nib.load(next(bids.rglob("*_mask.nii.gz"))).get_fdata().sum()
        values = n_voxels * sum(nib.load(path).shape[3] for path in bids.rglob("*_bold.nii*"))
        seconds, gb = run(bids, "participant", *options)
        rows.append([name, values / 1e6, seconds, gb])
    print_table(
        [
            f"One participant, two designs {' '.join(options)}",
            "Million values",
            "Seconds",
            "Peak GB",
        ],
        rows,
    )


def shapes():
    participants(
        {
            "3 mm, 4 runs of 213": {},
            "scaled int16, .nii": {"change": scaled_and_uncompressed},
            "36 confounds, a sixth censored": {"change": messy, "extra": CONFOUNDS},
            "one run": {"n_runs": 1},
            "12 runs": {"n_runs": 12},
            "TR 0.72 s, 1,200 volumes": {"n_runs": 1, "t_r": 0.72, "n_trials": 84},
        }
    )


def large():
    cases = {
        "1.5 mm, 852 volumes": {"voxel_size": 1.5},
        "3 mm, 40 runs": {"n_runs": 40},
        "4 mm, one run of 6,804": {"voxel_size": 4, "n_runs": 1, "t_r": 0.72, "n_trials": 487},
    }
    participants(cases, "--mem-gb", "2")


def commands():
    bids = study("many", 44, "[first_level]\nmaps = false\n", voxel_size=12)
    rows = [
        ["--help", *process(*TRIALWISE, "--help")],
        ["44 people, regions only, first run", *run(bids, "all")],
    ]
    for name, old, new in [
        ("another fitting method", "[learning]", '[learning]\nmethod = "map"'),
        ("other group tests", "[group]", "[group]\nequal_variance = true"),
    ]:
        (bids / "bench.toml").write_text((bids / "bench.toml").read_text().replace(old, new))
        rows.append([f"the same, with {name}", *run(bids, "all", fresh=False)])
    bids = study("hundred", 100, voxel_size=12)
    rows.append(
        ["check, 100 people", *process(*TRIALWISE, "check", bids, "--config", bids / "bench.toml")]
    )
    shutil.rmtree(DATA / "demo", ignore_errors=True)
    print_table(
        ["Command", "Seconds", "Peak GB"],
        [*rows, ["demo", *process(*TRIALWISE, "demo", DATA / "demo")]],
    )


def groups():
    rng, rows = np.random.default_rng(0), []
    for n in (20, 100, 1000):
        people = pd.DataFrame({"participant_id": range(n), "group": np.resize(["a", "b"], n)})
        betas = people.merge(pd.DataFrame({"roi": range(20)}), how="cross").assign(
            effect=rng.normal(size=20 * n), variance=1.0
        )
        effects, variances = (
            {i: nib.Nifti1Image(rng.random((40, 40, 40), np.float32), np.eye(4)) for i in range(n)}
            for _ in range(2)
        )
        maps = timed(
            trialwise.compare_maps,
            effects,
            people,
            "group",
            variances=variances,
            n_permutations=1000,
            tests="two_sample",
        )[0]
        rows.append([n, timed(trialwise.compare_groups, betas, by="group")[0], maps])
    print_table(
        ["People", "20 regions, seconds", "64,000 voxels and 1,000 permutations, seconds"], rows[1:]
    )


def power():
    """The prediction for 44 people, beside the share of full runs on simulated images that are significant."""
    effects, found = {"delta": 0.012, "alpha": 0.18, "coupling": 0.7}, []
    seconds, predicted = timed(trialwise.estimate_power, [44], **effects)
    for seed in range(int(os.environ.get("FULL_RUNS", 12))):
        bids = study(
            f"power{seed}",
            44,
            "[first_level]\nmaps = false\n",
            voxel_size=12,
            voxel_noise=0.05,
            seed=seed,
            **effects,
        )
        run(bids, "all")
        found.append(
            pd.read_csv(DATA / f"{bids.name}-results/group/roi_tests.tsv", sep="\t").query(
                "groups in ['all', 'control - patient']"
            )
        )
    keys = ["contrast", "roi", "test"]
    full = (
        pd.concat(found)
        .assign(significant=lambda x: x["p"] < 0.05)
        .groupby(keys, as_index=False)[["significant", "estimate"]]
        .mean()
    )
    table = predicted.merge(full, on=keys)[
        [*keys, "power", "significant", "estimate_x", "estimate_y"]
    ]
    print_table(
        [
            f"500 cohorts in {seconds:.0f} s",
            "",
            "",
            "Power",
            f"In {len(found)} full runs",
            "Estimate",
            "In full runs",
        ],
        table.to_numpy(),
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["shapes", "large", "commands", "groups", "power"]:
        globals()[part]()
