"""Other shapes of input, and the other commands.

Name the parts to run, of shapes, large, commands, groups and power. By default all are run.
"""

import os
import shutil
import sys

import nibabel as nib
import numpy as np
import pandas as pd
from measure import DATA, TRIALWISE, print_table, process, timed

import trialwise
from trialwise.group.significance import SIGNIFICANCE

CONFOUNDS = '[first_level]\nconfounds = ["trans_*", "rot_*"]\n'
NO_MAPS = "[first_level]\nmaps = false\n"


def study(name, n_participants=1, extra="", change=None, **options):
    """A simulated dataset, with `extra` added to its study file. `change(bids)` is applied once."""
    bids = DATA / name
    text = trialwise.simulate_study(bids, n_participants, **options).read_text()
    if change and not config_of(bids).exists():
        change(bids)
    config_of(bids).write_text(text + extra)
    return bids


def config_of(bids):
    return bids / "bench.toml"


def results_of(bids):
    return DATA / f"{bids.name}-results"


def run(bids, level, *options, fresh=True):
    out = results_of(bids)
    if fresh:
        shutil.rmtree(out, ignore_errors=True)
    return process(*TRIALWISE, "run", bids, out, level, "--config", config_of(bids), *options)


def scaled_and_uncompressed(bids):
    for path in sorted(bids.rglob("*_bold.nii.gz")):
        image = nib.load(path)
        fractions = image.get_fdata(dtype=np.float32) * 0.37
        nib.Nifti1Image(fractions, image.affine, dtype=np.int16).to_filename(path.with_suffix(""))
        path.unlink()


def messy(bids):
    """36 confounds, and a sixth of the volumes censored."""
    for path in bids.rglob("*confounds*.tsv"):
        rng = np.random.default_rng(0)
        table = pd.read_csv(path, sep="\t")
        table[[f"trans_{i}" for i in range(30)]] = rng.normal(size=(len(table), 30))
        table["framewise_displacement"] = np.where(rng.random(len(table)) < 1 / 6, 1.0, 0.0)
        table.to_csv(path, sep="\t", index=False)


def participants(cases, *options):
    rows = []
    for name, arguments in cases.items():
        folder = "".join(filter(str.isalnum, name))
        bids = study(folder, **{"voxel_size": 3, **arguments})
        n_voxels = nib.load(next(bids.rglob("*_mask.nii.gz"))).get_fdata().sum()
        n_volumes = sum(nib.load(path).shape[3] for path in bids.rglob("*_bold.nii*"))
        rows.append([name, n_voxels * n_volumes / 1e6, *run(bids, "participant", *options)])
    title = " ".join(["One participant, two designs", *options])
    print_table([title, "Million values", "Seconds", "Peak GB"], rows)


def shapes():
    cases = {
        "3 mm, 4 runs of 213": {},
        "scaled int16, .nii": {"change": scaled_and_uncompressed},
        "36 confounds, a sixth censored": {"change": messy, "extra": CONFOUNDS},
        "one run": {"n_runs": 1},
        "12 runs": {"n_runs": 12},
        "TR 0.72 s, 1,200 volumes": {"n_runs": 1, "t_r": 0.72, "n_trials": 84},
    }
    participants(cases)


def large():
    cases = {
        "1.5 mm, 852 volumes": {"voxel_size": 1.5},
        "3 mm, 40 runs": {"n_runs": 40},
        "4 mm, one run of 6,804": {"voxel_size": 4, "n_runs": 1, "t_r": 0.72, "n_trials": 487},
    }
    participants(cases, "--mem-gb", "2")


def commands():
    costs = {"--help": process(*TRIALWISE, "--help")}
    bids = study("many", 44, NO_MAPS, voxel_size=12)
    costs["44 people, regions only, first run"] = run(bids, "all")
    config = config_of(bids)
    for name, section, setting in [
        ("another fitting method", "[learning]", 'method = "map"'),
        ("other group tests", "[group]", "equal_variance = true"),
    ]:
        config.write_text(config.read_text().replace(section, f"{section}\n{setting}"))
        costs[f"the same, with {name}"] = run(bids, "all", fresh=False)
    bids = study("hundred", 100, voxel_size=12)
    costs["check, 100 people"] = process(*TRIALWISE, "check", bids, "--config", config_of(bids))
    shutil.rmtree(DATA / "demo", ignore_errors=True)
    costs["demo"] = process(*TRIALWISE, "demo", DATA / "demo")
    print_table(["Command", "Seconds", "Peak GB"], [[name, *cost] for name, cost in costs.items()])


def time_group_tests(n, rng):
    """The seconds for 20 regions and for maps, in two groups of `n` people in all."""

    def random_maps():
        volumes = (rng.random((40, 40, 40), np.float32) for _ in range(n))
        return {person: nib.Nifti1Image(volume, np.eye(4)) for person, volume in enumerate(volumes)}

    people = pd.DataFrame({"participant_id": range(n), "group": np.resize(["a", "b"], n)})
    betas = people.merge(pd.DataFrame({"roi": range(20)}), how="cross")
    betas = betas.assign(effect=rng.normal(size=len(betas)), variance=1.0)
    maps = timed(
        trialwise.compare_maps,
        random_maps(),
        people,
        "group",
        variances=random_maps(),
        n_permutations=1000,
        tests="two_sample",
    )
    regions = timed(trialwise.compare_groups, betas, by="group")
    return regions.seconds, maps.seconds


def groups():
    rng = np.random.default_rng(0)
    time_group_tests(20, rng)  # compiles the kernels
    rows = [[n, *time_group_tests(n, rng)] for n in (100, 1000)]
    header = ["People", "20 regions, seconds", "64,000 voxels and 1,000 permutations, seconds"]
    print_table(header, rows)


def full_run(seed, effects):
    """The tests of everyone's mean and of the groups' difference, from 44 people's images."""
    bids = study(f"power{seed}", 44, NO_MAPS, voxel_size=12, voxel_noise=0.05, seed=seed, **effects)
    run(bids, "all")
    tests = pd.read_csv(results_of(bids) / "group/roi_tests.tsv", sep="\t")
    return tests.query("groups in ['all', 'control - patient']")


def power():
    """The prediction for 44 people, beside the share of full runs that are significant."""
    effects = {"delta": 0.012, "alpha": 0.18, "coupling": 0.7}
    seconds, predicted = timed(trialwise.estimate_power, [44], **effects)
    n_runs = int(os.environ.get("FULL_RUNS", 12))
    tests = pd.concat(full_run(seed, effects) for seed in range(n_runs))
    tests = tests.assign(significant=tests["p"] < SIGNIFICANCE, found=tests["estimate"])
    keys = ["contrast", "roi", "test"]
    observed = tests.groupby(keys, as_index=False)[["significant", "found"]].mean()
    table = predicted.merge(observed, on=keys)[[*keys, "power", "significant", "estimate", "found"]]
    header = [f"500 cohorts in {seconds:.0f} s", "", ""]
    header += ["Power", f"In {n_runs} full runs", "Estimate", "In full runs"]
    print_table(header, table.to_numpy())


PARTS = {part.__name__: part for part in (shapes, large, commands, groups, power)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
