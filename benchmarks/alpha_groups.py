"""False group differences in the response to alpha(t), when groups of 22 differ only in behaviour.

Simulated people play the three-deck task and are fitted. Each one's slope on their fitted alpha is then drawn from its
exact GLS distribution, in the default design under ARMA(0.75, -0.35) noise of lognormal SD. Cohorts are drawn from
four pools of 1,000 a group; the groups' priors are learnt inside each cohort.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measure import print_table
from scipy.linalg import block_diag, toeplitz

from trialwise import compare_groups, fit_behavior, simulate_decks
from trialwise.glm.arma import lag_one
from trialwise.glm.design import nuisance_columns
from trialwise.paradigms.reversal.cohort import add_truth, frame_times
from trialwise.paradigms.reversal.decks import draw_population
from trialwise.simulate.bold import event_response

N_POOLS, POOL, HALF = 4, 1000, 22
WAYS = ["z-scored, plain", "raw, weighted", "raw, weighted, calibrated (default)"]
# What BOLD follows: (gain per typical SD, its SD between people, whether alpha is z-scored, the second group's loss).
TRUTHS = {
    "raw, 0.15": (0.15, 0.05, False, 0),
    "raw, 0.4": (0.4, 0.13, False, 0),
    "z, 0.15": (0.15, 0.05, True, 0),
    "z, 0.4": (0.4, 0.13, True, 0),
    "power": (0.15, 0.05, False, 0.075),
}


def slopes(truth, fitted):
    """For each person: the expected slope per unit of true gain, its variance in unit noise, and both series' SDs."""
    times, rows = frame_times(40, 2.0), []
    whiten = np.linalg.inv(
        np.linalg.cholesky(
            toeplitz(np.r_[1, lag_one(0.75, -0.35) * 0.75 ** np.arange(len(times) - 1)])
        )
    )
    drift = np.linalg.qr(whiten @ nuisance_columns(times, None, 1 / 128).to_numpy())[0]
    whiten -= drift @ (drift.T @ whiten)
    for (_, true), (_, own) in zip(
        truth.groupby("participant_id"), fitted.groupby("participant_id"), strict=True
    ):
        outcome, choice = (
            block_diag(
                *(whiten @ event_response(times, run) for run in true[x].to_numpy().reshape(4, -1))
            )
            for x in ("onset", "choice_onset")
        )
        others = np.linalg.qr(
            np.c_[
                outcome.sum(axis=1),
                choice.sum(axis=1),
                outcome @ own["delta"],
                choice @ own["value"],
            ]
        )[0]
        x = outcome @ own["alpha"] - others @ (others.T @ (outcome @ own["alpha"]))
        rows.append(
            [
                x @ (outcome @ true["alpha"]) / (x @ x),
                1 / (x @ x),
                true["alpha"].std(),
                own["alpha"].std(),
            ]
        )
    return np.transpose(rows)


def draw_pool(shape, differ, rng):
    people = draw_population(2 * POOL, rng, shape)
    if differ:
        people.loc[POOL:, "beta"] = (3 * people["beta"]).clip(upper=10)
        people.loc[POOL:, "gamma"] *= 0.7
    truth = add_truth(simulate_decks(people, miss_rate=0, seed=rng), people, rng)
    fit = fit_behavior(truth)
    return people[["participant_id"]], fit.alpha_calibration, slopes(truth, fit.trials)


def rates(shape, differ, number, n_cohorts):
    """The percentage of one pool's cohorts with p < 0.05: shape (ways, truths)."""
    rng, group, found = (
        np.random.default_rng([number, differ, ord(shape)]),
        np.repeat([0, 1], HALF),
        [],
    )
    people, calibration, (slope, variance, true_sd, fitted_sd) = draw_pool(shape, differ, rng)
    for _ in range(n_cohorts):
        who = rng.choice(POOL, 2 * HALF, replace=False) + POOL * group
        cohort = people.iloc[who].assign(
            group=group, variance=variance[who] * rng.lognormal(0, 0.5, 2 * HALF)
        )
        tables = []
        for name, (gain, spread, is_z, loss) in TRUTHS.items():
            unit = true_sd[who].clip(1e-9) if is_z else np.median(true_sd[:POOL])
            mean = (rng.normal(gain, spread, 2 * HALF) - loss * group) / unit * slope[who]
            tables.append(
                cohort.assign(contrast=name, effect=rng.normal(mean, cohort["variance"] ** 0.5))
            )
        raw = pd.concat(tables)
        scaled = raw.assign(effect=raw["effect"] * np.tile(fitted_sd[who], len(TRUTHS))).drop(
            columns="variance"
        )
        ways = [(scaled, None), (raw, None), (raw, dict.fromkeys(TRUTHS, calibration))]
        found.append(
            [
                compare_groups(x, by="group", calibration=c, tests="two_sample", plain=False)["p"]
                for x, c in ways
            ]
        )
    return 100 * np.mean(np.array(found) < 0.05, axis=0)


if __name__ == "__main__":
    count, rows = int(sys.argv[1]) if sys.argv[1:] else 4000, []
    for shape, differ in product("LU", (0, 1)):
        pools = Parallel(-1)(
            delayed(rates)(shape, differ, number, count // N_POOLS) for number in range(N_POOLS)
        )
        label = f"{shape}, {'behaviour differs' if differ else 'alike'}"
        rows += [[label, way, *row] for way, row in zip(WAYS, np.mean(pools, axis=0), strict=True)]
    print_table(["Population", f"% of {count} cohorts with p < 0.05", *TRUTHS], rows)
