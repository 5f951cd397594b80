"""Statistical power against sample size, for the simulated three-deck study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from trialwise.behavior.gains import GainSamples
from trialwise.compute import count_threads
from trialwise.errors import InputError
from trialwise.group.effects import compare_groups
from trialwise.simulate.cohort import Effects
from trialwise.simulate.pool import TARGETS, draw_cohorts, simulate_pool, simulated_study

LEAST_POOL = 600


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
    """The share of cohorts in which each planted effect, and its group difference, has an uncorrected p < 0.05.

    A pool of people plays the task, is fitted, and has its regional series analysed as a study's would be. Cohorts
    of each of `sizes`, in two equal groups, are drawn from it. The other arguments are those of `simulate_study`.
    """
    if not sizes or min(sizes) < 6 or max(sizes) > 1000 or not 1 <= n_cohorts <= 100_000:
        raise InputError("give sizes of 6 to 1,000 participants, and 1 to 100,000 cohorts.")
    pool_size = max(LEAST_POOL, 6 * max(sizes))
    pool, calibration = simulate_pool(
        simulated_study(), Effects(**effects), pool_size, n_runs, n_trials, t_r, seed, n_jobs
    )
    cells = [(contrast, size) for size in sorted(sizes, reverse=True) for contrast in TARGETS]
    tables = Parallel(count_threads(n_jobs))(
        delayed(_power)(
            pool[pool["contrast"] == contrast],
            size,
            n_cohorts,
            calibration if contrast.endswith("alpha") else None,
            rng,
        )
        for (contrast, size), rng in zip(
            cells, np.random.default_rng(seed).spawn(len(cells)), strict=True
        )
    )
    return pd.concat(tables).sort_values(["test", "contrast", "n"], ignore_index=True)


def _power(
    betas: pd.DataFrame,
    size: int,
    count: int,
    calibration: GainSamples | None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    found = pd.concat(
        compare_groups(cohort, by="group", calibration=calibration, plain=False)
        for cohort in draw_cohorts(betas, size, count, rng)
    )
    found = found[(found["groups"] == "all") | (found["test"] == "two_sample")].assign(
        power=lambda tests: tests["p"] < 0.05
    )
    return found.groupby(["contrast", "roi", "test", "n"], as_index=False)[
        ["power", "estimate"]
    ].mean()
