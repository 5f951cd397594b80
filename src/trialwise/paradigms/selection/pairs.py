"""The instructed probabilistic selection task of Doll et al. (2011): a simulator, and its measures."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from trialwise.behavior.models.catalog import ModelLike
from trialwise.behavior.simulation import simulate_choices

PROBABILITIES = {"A": 0.8, "B": 0.2, "C": 0.7, "D": 0.3, "E": 0.6, "F": 0.4}
CRITERIA = {"AB": 0.65, "CD": 0.6, "EF": 0.5}  # accuracy in a block that ends training
PER_PAIR, MOST_BLOCKS, TEST_REPEATS = 20, 6, 6


def simulate_selection(
    parameters: pd.DataFrame,
    model: ModelLike = "instructed_bias",
    *,
    n_iterations: int = 2,
    seed: int | np.random.Generator = 0,
) -> pd.DataFrame:
    """Simulate training to criterion and then the test phase, `n_iterations` times with fresh stimuli.

    `parameters` has `participant_id`, the model's parameters and, unless it is to be drawn, `instructed`. The result
    has `participant_id`, `iteration`, `trial`, `phase`, `block`, `offered`, `instructed`, `choice`, `reward` and
    `no_feedback`.
    """
    rng, keys = np.random.default_rng(seed), ["participant_id", "iteration"]
    games = parameters.merge(pd.DataFrame({"iteration": range(1, n_iterations + 1)}), how="cross")
    if "instructed" not in games:
        games["instructed"] = rng.choice(list(PROBABILITIES), len(games))
    chances = np.array(list(PROBABILITIES.values()))

    def schedule(pairs: list[str], repeats: int, n_blocks: int, phase: str) -> pd.DataFrame:
        order = rng.permuted(np.tile(np.repeat(pairs, repeats), (len(games) * n_blocks, 1)), axis=1)
        rows = games.loc[games.index.repeat(n_blocks * order.shape[1]), [*keys, "instructed"]]
        block = (
            np.arange(len(rows)) // order.shape[1] % n_blocks + 1 if phase == "train" else np.nan
        )
        return rows.assign(
            phase=phase,
            block=block,
            offered=order.ravel(),
            choice=order.ravel().astype("U1"),
            reward=0.0,
        )

    def pay(rows: np.ndarray, option: np.ndarray) -> np.ndarray:
        return rng.random(len(rows)) < chances[option]

    training = schedule(list(CRITERIA), PER_PAIR, MOST_BLOCKS, "train")
    training = _until_criterion(simulate_choices(model, games, training, pay, rng, keys=keys))
    test = schedule(
        ["".join(pair) for pair in combinations(PROBABILITIES, 2)], TEST_REPEATS, 1, "test"
    )
    trials = pd.concat([training, test]).sort_index(kind="stable").reset_index(drop=True)
    trials = trials.assign(
        no_feedback=trials["phase"] == "test", trial=trials.groupby(keys).cumcount() + 1
    )
    trials = simulate_choices(
        model, games, trials, pay, rng, keys=keys, given=~trials["no_feedback"].to_numpy()
    )
    return trials[
        [
            *keys,
            "trial",
            "phase",
            "block",
            "offered",
            "instructed",
            "choice",
            "reward",
            "no_feedback",
        ]
    ]


def _until_criterion(training: pd.DataFrame) -> pd.DataFrame:
    """Drop the blocks after the first, from the second on, in which every uninstructed pair met its criterion."""
    rows = describe_pairs(training, PROBABILITIES)
    rows = rows.assign(game=training.index, margin=rows["correct"] - rows["offered"].map(CRITERIA))[
        ~rows["with_instructed"]
    ]
    met = (
        (rows.groupby(["game", "block", "offered"])["margin"].mean() > -1e-9)
        .groupby(["game", "block"])
        .all()
    )
    blocks = met.index.to_frame()["block"]
    last = blocks.where(met & (blocks > 1), MOST_BLOCKS).groupby("game").min()
    return training[training["block"].to_numpy() <= last[training.index].to_numpy()]


def describe_pairs(trials: pd.DataFrame, probabilities: Mapping[str, float]) -> pd.DataFrame:
    """Answered trials with the `better` and `worse` option of their pair, `correct` and `with_instructed`."""
    rows = trials[trials["choice"].notna()]
    ranked = {
        offer: sorted(offer.split(",") if "," in offer else offer, key=probabilities.__getitem__)
        for offer in rows["offered"].unique()
    }
    worse, better = (
        rows["offered"].map({offer: pair[end] for offer, pair in ranked.items()}) for end in (0, -1)
    )
    instructed = rows.get("instructed", "")
    return rows.assign(
        instructed=instructed,
        better=better,
        worse=worse,
        correct=(rows["choice"] == better).astype(float),
        with_instructed=(better == instructed) | (worse == instructed),
    )


def selection_measures(
    pairs: pd.DataFrame,
    keys: list[str],
    probabilities: Mapping[str, float],
    novel_only: bool = False,
) -> pd.DataFrame:
    """Test-phase accuracies and `relative_accuracy` for each iteration, which `keys` identify.

    A is the most rewarded option and B the least. With `novel_only`, choose-I and avoid-I skip I's training pair.
    """
    b, *_, a = sorted(probabilities, key=probabilities.__getitem__)
    is_test, is_ab = pairs["no_feedback"], (pairs["better"] == a) & (pairs["worse"] == b)
    pair = pairs["better"] + "," + pairs["worse"]
    was_trained = (
        (~is_test).groupby([*(pairs[key] for key in keys), pair], dropna=False).transform("any")
    )
    neutral, about_i = (
        is_test & ~is_ab & ~pairs["instructed"].isin([a, b]),
        is_test & ~(was_trained & novel_only),
    )
    counted = {
        "training_accuracy": ~is_test,
        "choose_a": neutral & (pairs["better"] == a),
        "avoid_b": neutral & (pairs["worse"] == b),
        "choose_i": about_i & (pairs["better"] == pairs["instructed"]),
        "avoid_i": about_i & (pairs["worse"] == pairs["instructed"]),
    }
    scores = pd.DataFrame({name: pairs["correct"].where(mask) for name, mask in counted.items()})
    others = pairs["correct"].where(~is_test & ~pairs["with_instructed"])
    usual = others.groupby([pair, pairs["participant_id"]]).mean().groupby(level=0).mean()
    scores["relative_accuracy"] = (pairs["correct"] - pair.map(usual)).where(
        ~is_test & pairs["with_instructed"]
    )
    return scores.groupby([pairs[key] for key in keys], dropna=False).mean().reset_index()


def instruction_following(pairs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The share of instructed choices on the instructed training pair, for each value of `keys`."""
    rows = pairs[~pairs["no_feedback"] & pairs["with_instructed"]]
    following = (rows["choice"] == rows["instructed"]).rename("instruction_following")
    return following.groupby([rows[key] for key in keys], dropna=False).mean().reset_index()


def easiest_test_accuracy(pairs: pd.DataFrame, probabilities: Mapping[str, float]) -> float:
    """One iteration's test accuracy on AB, or on CD if the instruction was about A or B."""
    order = sorted(probabilities, key=probabilities.__getitem__)
    step = int(pairs["instructed"].isin([order[0], order[-1]]).any())
    return pairs.loc[
        pairs["no_feedback"]
        & (pairs["worse"] == order[step])
        & (pairs["better"] == order[-1 - step]),
        "correct",
    ].mean()
