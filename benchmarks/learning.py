"""fit_behavior beside a per-trial NumPy loop under scipy; with --optimum, beside a long search.

Real data are read from the folder TRIALWISE_DATA, which holds ds002543 and sciops.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table, timed
from scipy.optimize import minimize

from trialwise import LearningModel, fit_behavior, simulate_decks
from trialwise.behavior.fitting.coordinates import make_objective
from trialwise.behavior.layout import Layout
from trialwise.behavior.models.catalog import make_model
from trialwise.behavior.responses.binding import bind
from trialwise.paradigms.reversal.decks import draw_population

PUBLIC = Path(os.environ.get("TRIALWISE_DATA", "data"))


class UsersOwn(LearningModel):
    parameters = make_model("dual_rate").parameters

    def learn(self, state, trial, p):
        delta = trial.reward - state.q[trial.chosen]
        alpha = np.where(delta > 0, p.alpha_gain, p.alpha_loss)
        state.q[trial.chosen] += alpha * delta
        return {"delta": delta, "alpha": alpha}


def usual_loss(x, choices, rewards):
    first = x[0]
    beta, gamma = np.exp(x[1:])
    q = np.zeros(3)
    alpha = first
    u = None
    total = 0.0
    for choice, reward in zip(choices, rewards, strict=True):
        weights = np.exp(gamma * (q - q.max()))
        total -= np.log(weights[choice] / weights.sum())
        delta = reward - q[choice]
        u = abs(delta) if u is None else u
        new = u + first * (abs(delta) - u)
        m = 2 * (new - u) / (new + u + 1e-30)
        alpha += (1 - np.exp(-((m / beta) ** 2))) * (float(m > 0) - alpha)
        q[choice] += alpha * delta
        u = new
    return total


def usual_fit(trials):
    rng = np.random.default_rng(0)
    bounds = np.array([(0.01, 0.9), np.log([0.01, 10]), np.log([0.001, 20])])
    for _, rows in trials.dropna(subset="choice").groupby("participant_id"):
        data = rows["choice"].map("ABC".index).to_numpy(), rows["reward"].to_numpy()
        for start in rng.uniform(*bounds.T, (20, 3)):
            minimize(usual_loss, start, data, bounds=bounds)


def real_data():
    if (PUBLIC / "sciops").exists():
        table = pd.read_csv(PUBLIC / "sciops/data/data.csv")
        yield (
            "sciops",
            table.assign(participant_id=table["subject"], reward=2 * table["outcome"] - 1),
            0,
        )
    if paths := sorted(PUBLIC.glob("ds002543/sub-*/func/*learning*_events.tsv")):
        table = pd.concat(
            [pd.read_csv(x, sep="\t").assign(participant_id=x.parts[-3]) for x in paths],
            ignore_index=True,
        )
        yield (
            "ds002543",
            table.assign(
                choice=table["Choice"], offered=table["Pair"], reward=table["Balance"] > 0
            ),
            0.5,
        )


def speed():
    trials = simulate_decks(draw_population(49))
    fit_behavior(trials[:160])
    ours = timed(fit_behavior, trials)[0]
    usual = timed(usual_fit, trials)[0]
    rows = [
        ["49 people x 160 trials", ours, 1.0],
        ["the same, NumPy loop with 20 starts", usual, usual / ours],
    ]
    for n, length in [(490, 160), (49, 1600)]:
        seconds = timed(fit_behavior, simulate_decks(draw_population(n), n_trials=length // 4))[0]
        rows.append([f"{n} people x {length} trials", seconds, seconds / ours])
    built_in, own = (
        timed(fit_behavior, trials, model, initial_value=0)[0] for model in ("dual_rate", UsersOwn)
    )
    rows.append(["a user's dual_rate, against the built-in one", own, own / built_in])
    rows += [
        [name, timed(fit_behavior, table, initial_value=start)[0], ""]
        for name, table, start in real_data()
    ]
    print_table(["dynamic_rate, posterior", "Seconds", "Ratio"], rows)


def long_search(trials, model):
    """Shares only the likelihood with ours: 30,000 random points, then 40 elitist random walks."""
    model = bind(model, trials, Layout())
    arrays = Layout().encode(trials, model.response_model).arrays
    objective = make_objective(model, arrays)
    people = np.arange(arrays.n_people)
    k = len(model.free)
    rng = np.random.default_rng(1)
    kept = []
    for _ in range(10):
        z = np.tile(rng.random((3000, k)), (len(people), 1, 1))
        kept.append(
            np.take_along_axis(z, objective(people, z).argsort(axis=1)[:, -4:, None], axis=1)
        )
    z = np.hstack(kept)
    for step in np.geomspace(0.1, 0.0005, 50):
        tries = z[:, :, None] + step * rng.normal(size=(40, 16, k)) * (np.arange(16) > 0)[:, None]
        values = objective(people, tries.reshape(len(z), -1, k)).reshape(len(z), 40, 16)
        z = np.take_along_axis(tries, values.argmax(axis=2)[..., None, None], axis=2)[:, :, 0]
    return values.max(axis=(1, 2))


def optimum():
    rows = []
    for name, trials, start in real_data():
        for kind in (
            "dynamic_rate",
            "rescorla_wagner",
            "dual_rate",
            "pearce_hall",
            "kalman",
            "dual_rate+stickiness",
        ):
            model = make_model(kind, initial_value=start)
            seconds, fit = timed(fit_behavior, trials, model, "mle")
            short = long_search(trials, model) - fit.parameters["log_likelihood"]
            rows.append(
                [name, kind, f"{(short <= 0.1).sum()} of {len(short)}", short.max(), seconds]
            )
            print(rows[-1], file=sys.stderr)
    print_table(["Data", "Model", "Within 0.1", "Largest shortfall", "Seconds"], rows)


if __name__ == "__main__":
    if "--optimum" in sys.argv:
        optimum()
    else:
        speed()
