"""False positives of the noise models in real resting series. `calibration.py` runs this."""

import io
import zipfile
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import stats
from scipy.io import loadmat

from trialwise import make_design
from trialwise.glm.basis import Basis
from trialwise.glm.regression import Model, fit_series
from trialwise.group.significance import SIGNIFICANCE
from trialwise.paradigms.reversal.cohort import simulate_people


class Recordings(NamedTuple):
    folder: str  # in neurolib's wheel
    t_r: float  # once every `step`th volume is taken
    step: int = 1


RECORDINGS = {
    "HCP, TR 0.72 s": Recordings("/hcp/", 0.72),
    "HCP, every third volume": Recordings("/hcp/", 2.16, step=3),
    "Second set, TR taken as 2 s": Recordings("/gw/", 2.0),
}


def read_series(wheel, recordings):
    """Each person's series: shape (volumes, regions)."""
    people = []
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if recordings.folder in name and "/functional/" in name and name.endswith(".mat"):
                series = loadmat(io.BytesIO(archive.read(name)))["tc"].T
                people.append(series[:: recordings.step])
    return people


def resting_rates(series, t_r, seed):
    """The share of regions where a task that was never shown is significant.

    The shape is (noise models, regressors).
    """
    times = t_r * np.arange(len(series))
    n_trials = int(times[-1] // 10) - 2
    _, trials = simulate_people(1, 1, n_trials, {}, np.random.default_rng(seed))
    events = trials.dropna(subset="choice").assign(duration=2.0, trial_type="outcome")
    design = make_design(events, times, {"outcome": ["delta", "alpha"]})
    basis = Basis(design.to_numpy(), [len(times)])
    task_columns = np.eye(3, design.shape[1])
    rates = []
    for noise_model in ("arma11", "ar1"):
        fit = fit_series(Model(basis, task_columns, [np.arange(len(times))], noise_model), series)
        t = fit.effects / fit.variances**0.5
        rates.append((np.abs(t) > stats.t.isf(SIGNIFICANCE / 2, fit.dof)).mean(axis=1))
    return rates


def resting_rows(wheel, n_designs=1120):
    for label, recordings in RECORDINGS.items():
        in_turn = islice(cycle(read_series(wheel, recordings)), n_designs)
        rates = Parallel(-1)(
            delayed(resting_rates)(series, recordings.t_r, seed)
            for seed, series in enumerate(in_turn)
        )
        percentages = 100 * np.mean(rates, axis=0)
        yield [label, *(" / ".join(f"{value:.1f}" for value in row) for row in percentages)]
