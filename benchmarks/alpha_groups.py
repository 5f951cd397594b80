"""False group differences in the response to alpha(t), when groups of 22 differ only in behaviour.

    python benchmarks/alpha_groups.py [COHORTS]

Simulated people play the three-deck task and are fitted. Each one's slope on their fitted alpha is
then drawn from its exact GLS distribution, in the default design under ARMA(0.75, -0.35) noise of
lognormal SD. Cohorts are drawn from four pools of 1,000 a group; the groups' priors are learnt
inside each cohort.
"""

import sys
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measure import print_table
from scipy.linalg import block_diag, toeplitz

from trialwise import compare_groups, fit_behavior, simulate_decks
from trialwise.glm.arma import lag_one
from trialwise.glm.design import nuisance_columns
from trialwise.group.significance import SIGNIFICANCE
from trialwise.paradigms.reversal.cohort import add_truth, frame_times
from trialwise.paradigms.reversal.decks import draw_population
from trialwise.simulate.bold import event_response

N_POOLS = 4
POOL = 1000  # people in each group of a pool
GROUP = 22  # people in each group of a cohort
N_RUNS = 4
TIMES = frame_times(40, 2.0)
WAYS = ["z-scored, plain", "raw, weighted", "raw, weighted, calibrated (default)"]


class Truth(NamedTuple):
    """How BOLD follows alpha."""

    gain: float  # per typical SD of alpha
    spread: float  # the gain's SD between people
    is_z_scored: bool = False  # whether it follows alpha in units of each person's own SD
    loss: float = 0  # of gain in the second group


TRUTHS = {
    "raw, 0.15": Truth(0.15, 0.05),
    "raw, 0.4": Truth(0.4, 0.13),
    "z, 0.15": Truth(0.15, 0.05, is_z_scored=True),
    "z, 0.4": Truth(0.4, 0.13, is_z_scored=True),
    "power": Truth(0.15, 0.05, loss=0.075),
}


def whitening_matrix(a=0.75, b=-0.35):
    """It whitens one run's ARMA noise, and removes the drifts."""
    by_lag = np.r_[1, lag_one(a, b) * a ** np.arange(len(TIMES) - 1)]
    whiten = np.linalg.inv(np.linalg.cholesky(toeplitz(by_lag)))
    drifts = np.linalg.qr(whiten @ nuisance_columns(TIMES, None, 1 / 128).to_numpy()).Q
    return whiten - drifts @ (drifts.T @ whiten)


def expected_slope(true, fitted, whiten):
    """One person's slope per unit of true gain, its variance in unit noise, and the series' SDs."""

    def responses(onsets):
        runs = onsets.to_numpy().reshape(N_RUNS, -1)
        return block_diag(*(whiten @ event_response(TIMES, run) for run in runs))

    outcome = responses(true["onset"])
    choice = responses(true["choice_onset"])
    events = np.c_[outcome.sum(axis=1), choice.sum(axis=1)]
    others = np.linalg.qr(np.c_[events, outcome @ fitted["delta"], choice @ fitted["value"]]).Q
    regressor = outcome @ fitted["alpha"]
    x = regressor - others @ (others.T @ regressor)
    return {
        "slope": x @ (outcome @ true["alpha"]) / (x @ x),
        "variance": 1 / (x @ x),
        "true_sd": true["alpha"].std(),
        "fitted_sd": fitted["alpha"].std(),
    }


def draw_pool(shape, behaviour_differs, rng):
    """A row for each person with their `expected_slope`, and the calibration of alpha."""
    people = draw_population(2 * POOL, rng, shape)
    if behaviour_differs:
        people.loc[POOL:, "beta"] = (3 * people["beta"]).clip(upper=10)
        people.loc[POOL:, "gamma"] *= 0.7
    truth = add_truth(simulate_decks(people, miss_rate=0, seed=rng), people, rng)
    fit = fit_behavior(truth)
    whiten = whitening_matrix()
    fitted = fit.trials.groupby("participant_id")
    rows = [
        {"participant_id": name, **expected_slope(true, fitted.get_group(name), whiten)}
        for name, true in truth.groupby("participant_id")
    ]
    return pd.DataFrame(rows).assign(group=np.repeat([0, 1], POOL)), fit.alpha_calibration


def draw_cohort(pool, rng):
    """One cohort's effects, with a contrast for each of the truths."""
    positions = rng.choice(POOL, 2 * GROUP, replace=False) + np.repeat([0, POOL], GROUP)
    cohort = pool.iloc[positions].copy()
    cohort["variance"] *= rng.lognormal(0, 0.5, len(cohort))
    typical_sd = pool["true_sd"][:POOL].median()
    tables = []
    for name, truth in TRUTHS.items():
        unit = cohort["true_sd"].clip(1e-9) if truth.is_z_scored else typical_sd
        gain = rng.normal(truth.gain, truth.spread, len(cohort)) - truth.loss * cohort["group"]
        effect = rng.normal(gain / unit * cohort["slope"], cohort["variance"] ** 0.5)
        tables.append(cohort.assign(contrast=name, effect=effect))
    return pd.concat(tables, ignore_index=True)


def p_values(raw, calibration):
    """Of the difference between the groups: shape (ways, truths)."""

    def p(effects, **options):
        return compare_groups(effects, by="group", tests="two_sample", plain=False, **options)["p"]

    z_scored = raw.assign(effect=raw["effect"] * raw["fitted_sd"]).drop(columns="variance")
    return [p(z_scored), p(raw), p(raw, calibration=dict.fromkeys(TRUTHS, calibration))]


def rates(shape, behaviour_differs, pool_number, n_cohorts):
    """The percentage of one pool's cohorts that are significant: shape (ways, truths)."""
    rng = np.random.default_rng([pool_number, int(behaviour_differs), ord(shape)])
    pool, calibration = draw_pool(shape, behaviour_differs, rng)
    p = np.array([p_values(draw_cohort(pool, rng), calibration) for _ in range(n_cohorts)])
    return 100 * np.mean(p < SIGNIFICANCE, axis=0)


def main(n_cohorts=4000):
    rows = []
    for shape, behaviour_differs in product("LU", (False, True)):
        pools = Parallel(-1)(
            delayed(rates)(shape, behaviour_differs, number, n_cohorts // N_POOLS)
            for number in range(N_POOLS)
        )
        label = f"{shape}, {'behaviour differs' if behaviour_differs else 'alike'}"
        rows += [[label, way, *row] for way, row in zip(WAYS, np.mean(pools, axis=0), strict=True)]
    print_table(["Population", f"% of {n_cohorts} cohorts with p < {SIGNIFICANCE}", *TRUTHS], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
