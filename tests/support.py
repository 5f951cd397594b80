"""Paths and small builders that the tests share."""

import json
import os
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from trialwise import run_study
from trialwise.io.columns import NOT_OURS
from trialwise.simulate.bold import event_response
from trialwise.simulate.noise import arma_noise

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
PUBLIC = Path(os.environ.get("TRIALWISE_DATA", ROOT.parent / "shared" / "data"))
SPACE = "space-MNI152NLin2009cAsym"


def without_figures():
    """Drawing is most of a small study's time, so tests of other things leave it out."""
    return mock.patch("trialwise.report.gallery.to_svg", lambda plot, size: "<svg/>")


def public(name):
    if not (PUBLIC / name).exists():
        pytest.skip(f"the public dataset {name} is not in TRIALWISE_DATA")
    return PUBLIC / name


def golden(name):
    return json.loads((REFERENCE / "models" / f"{name}.json").read_text())


def read(path, **options):
    return pd.read_csv(path, sep="\t", **options)


def write(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")


def edit(path, change):
    write(change(read(path)), path)


def undescribed(out, *inputs):
    """The columns of all tables that a sidecar omits, or wrongly takes for the study's own."""
    theirs = {name for path in inputs for name in pd.read_csv(path, sep=None, engine="python")}
    theirs |= {f"original_{name}" for name in theirs}
    found = set()
    for path in out.glob("[!.]*/**/*.tsv"):
        sidecar = json.loads(path.with_suffix(".json").read_text("utf-8"))
        for name in read(path, nrows=0).columns.difference(["task", "session"]):
            description = sidecar.get(name, {}).get("Description")
            if not description or (description == NOT_OURS and name not in theirs):
                found.add(name)
    return found


class Tiny:
    """A small simulated BIDS study on disk. Every voxel has a planted effect of the column `pe`."""

    EFFECT = 0.8
    SHAPE = (7, 7, 6)
    N_TRIALS = 16
    SECONDS = 160
    AFFINE = nib.affines.from_matvec(np.eye(3) * 3, (-9, -9, -9))
    CONFIG = """
[data]
task = "t"
[trials]
choice = "key"
reward = "won"
[events.outcome]
[glm.main]
modulators = { outcome = ["pe"] }
[rois]
vs = false
dmpfc = false
a = { center = [-3, -3, 0], radius = 3 }
b = { center = [5, 5, 0], radius = 3 }
[first_level]
smoothing_fwhm = 0
[group]
n_permutations = 0
"""

    def __init__(self, folder, n_people=3, n_runs=2, t_r=2.0, start_time=0.0, noise=0.1):
        self.root = folder / "bids"
        self.out = folder / "out"
        self.config = folder / "study.toml"
        self.names = [f"sub-{number:02}" for number in range(1, n_people + 1)]
        rng = np.random.default_rng(1)
        times = start_time + t_r * np.arange(int(self.SECONDS / t_r))
        sidecar = json.dumps({"RepetitionTime": t_r, "StartTime": start_time})
        for name in self.names:
            for run in range(1, n_runs + 1):
                events = self._draw_events(rng)
                write(events, self.events(name, run))
                write(self._draw_confounds(len(times), rng), self.confounds(name, run))
                self.save(self._draw_bold(events, times, noise, rng), self.bold(name, run))
                self.save(np.ones(self.SHAPE), self.mask(name, run))
                self.sidecar(name, run).write_text(sidecar)
        write(pd.DataFrame({"participant_id": self.names}), self.root / "participants.tsv")
        self.config.write_text(self.CONFIG)

    def _draw_events(self, rng):
        return pd.DataFrame(
            {
                "onset": 4 + 9 * np.arange(self.N_TRIALS) + rng.integers(0, 8, self.N_TRIALS) / 2,
                "duration": 2.0,
                "trial_type": "outcome",
                "key": rng.choice(["L", "R"], self.N_TRIALS),
                "won": rng.integers(0, 2, self.N_TRIALS),
                "pe": rng.normal(size=self.N_TRIALS).round(3),
            }
        )

    def _draw_confounds(self, n_volumes, rng):
        motion = rng.normal(0, 1e-4, (n_volumes, 6)).round(7)
        columns = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
        confounds = pd.DataFrame(motion, columns=columns).assign(framewise_displacement=0.1)
        confounds.loc[0, "framewise_displacement"] = np.nan
        return confounds

    def _draw_bold(self, events, times, noise_sd, rng):
        amplitudes = 0.5 + self.EFFECT * events["pe"]
        signal = event_response(times, events["onset"].to_numpy()) @ amplitudes
        noise = noise_sd * arma_noise((len(times), *self.SHAPE), rng)
        percent = np.moveaxis(noise, 0, -1) + signal
        return 1000 + 10 * percent

    def save(self, data, path, affine=AFFINE):
        nib.Nifti1Image(np.asarray(data, np.float32), affine).to_filename(path)

    def events(self, name="sub-01", run=1):
        return self.root / name / "func" / f"{name}_task-t_run-{run:02}_events.tsv"

    def derived(self, name, run, ending):
        folder = self.root / "derivatives/fmriprep" / name / "func"
        return folder / f"{name}_task-t_run-{run}_{ending}"

    def bold(self, name="sub-01", run=1):
        return self.derived(name, run, f"{SPACE}_desc-preproc_bold.nii.gz")

    def sidecar(self, name="sub-01", run=1):
        return self.derived(name, run, f"{SPACE}_desc-preproc_bold.json")

    def mask(self, name="sub-01", run=1):
        return self.derived(name, run, f"{SPACE}_desc-brain_mask.nii.gz")

    def confounds(self, name="sub-01", run=1):
        return self.derived(name, run, "desc-confounds_timeseries.tsv")

    def set(self, after, line):
        """Add a line to a section of the study file, or the section itself if it is new."""
        text = self.config.read_text()
        if after not in text:
            text += f"{after}\n"
        self.config.write_text(text.replace(after, f"{after}\n{line}"))

    def replace(self, old, new):
        assert old in self.config.read_text()
        self.config.write_text(self.config.read_text().replace(old, new))

    def run(self, level="participant", **options):
        options = {"quiet": True, "nprocs": 1, "plugin": "Linear"} | options
        return run_study(self.root, self.out, level, config=self.config, **options)

    def arguments(self, level="all", *extra):
        return ["run", str(self.root), str(self.out), level, "--config", str(self.config), *extra]

    def betas(self, name="sub-01"):
        """Run one participant, and return their region betas by contrast and region."""
        self.run(participant_label=[name])
        return read(self.out / name / f"{name}_roi_betas.tsv").set_index(["contrast", "roi"])

    def output(self, pattern, name="sub-01"):
        (path,) = (self.out / name / "func").glob(pattern)
        return path
