"""Statistical power against sample size, for the simulated study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from trialwise.behavior.gains import GainSamples
from trialwise.compute import count_threads
from trialwise.errors import InputError
from trialwise.group.effects import compare_groups
from trialwise.group.significance import SIGNIFICANCE
from trialwise.paradigms.reversal.planted import CALIBRATED_CONTRAST, TARGETS, Effects
from trialwise.simulate.pool import draw_cohorts, simulate_pool, simulated_study

# Cohorts are drawn from one pool, whose own sampling error must be small beside a cohort's.
LEAST_POOL = 600
POOL_PER_PARTICIPANT = 6


def estimate_power(
    sizes: Sequence[int] = (16, 28, 44),
    n_cohorts: int = 500,
    *,
    n_runs: int = 4,
    n_trials: int = 40,
    t_r: float = 2.0,
    seed: int = 0,
    n_jobs: int = -1,
    **effects: float,
) -> pd.DataFrame:
    """Estimate the power to find each effect of `simulate_study`, and its group difference.

    A pool of at least 600 simulated people plays the task and is fitted, and their regional series
    are analysed as a study's would be. Cohorts of two equal groups are drawn from the pool.

    Parameters
    ----------
    sizes : sequence of int, default=(16, 28, 44)
        Numbers of participants, in both groups together.
    n_cohorts : int, default=500
        Cohorts to draw of each size.
    n_runs : int, default=4
        Runs of each participant.
    n_trials : int, default=40
        Trials in each run.
    t_r : float, default=2.0
        Repetition time in seconds.
    seed : int, default=0
        The same seed gives the same table, on any number of cores.
    n_jobs : int, default=-1
        Cores to use; -1 is all.
    **effects : float
        The sizes of the planted effects, as in `simulate_study`.

    Returns
    -------
    pandas.DataFrame
        A row for each test, effect and size, with these columns:

        - `contrast`, `roi`: the effect, and the region in which it is planted.
        - `test`: "one_sample" for everyone's mean, and "two_sample" for the group difference.
        - `n`: the size of the cohorts.
        - `power`: the share of them with an uncorrected p < 0.05.
        - `estimate`: their mean estimate.

    Examples
    --------
    >>> from trialwise import estimate_power
    >>> power = estimate_power([12], n_cohorts=10, n_runs=1, n_trials=20, delta=1.0)
    >>> power.query("contrast == 'outcome_x_delta' and test == 'one_sample'")[["roi", "n", "power"]]
      roi   n  power
    1  vs  12    1.0
    """
    if not sizes or min(sizes) < 6 or max(sizes) > 1000 or not 1 <= n_cohorts <= 100_000:
        raise InputError("give sizes of 6 to 1,000 participants, and 1 to 100,000 cohorts.")
    pool_size = max(LEAST_POOL, POOL_PER_PARTICIPANT * max(sizes))
    pool, gains = simulate_pool(
        simulated_study(), Effects(**effects), pool_size, n_runs, n_trials, t_r, seed, n_jobs
    )
    calibrations = {CALIBRATED_CONTRAST: gains} if gains else {}
    betas = {contrast: pool[pool["contrast"] == contrast] for contrast in TARGETS}
    cells = [(contrast, size) for size in sorted(sizes, reverse=True) for contrast in TARGETS]
    streams = np.random.default_rng(seed).spawn(len(cells))
    tables = Parallel(count_threads(n_jobs))(
        delayed(_power)(betas[contrast], size, n_cohorts, calibrations.get(contrast), stream)
        for (contrast, size), stream in zip(cells, streams, strict=True)
    )
    return pd.concat(tables).sort_values(["test", "contrast", "n"], ignore_index=True)


def _power(
    betas: pd.DataFrame,
    size: int,
    n_cohorts: int,
    calibration: GainSamples | None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """The power of the one-sample and two-sample tests of one contrast, at one size."""
    tests = pd.concat(
        compare_groups(cohort, by="group", calibration=calibration, plain=False)
        for cohort in draw_cohorts(betas, size, n_cohorts, rng)
    )
    of_everyone = tests["by"].isna() | (tests["test"] == "two_sample")
    tests = tests.assign(power=tests["p"] < SIGNIFICANCE)[of_everyone]
    by_test = tests.groupby(["contrast", "roi", "test", "n"], as_index=False)
    return by_test[["power", "estimate"]].mean()
