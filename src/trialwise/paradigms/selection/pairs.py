"""Measures of a probabilistic selection task, which is played in pairs (Doll et al., 2011)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from trialwise.behavior.layout import split_offer

Probabilities = Mapping[str, float]  # each option's chance of a reward

PROBABILITIES = {"A": 0.8, "B": 0.2, "C": 0.7, "D": 0.3, "E": 0.6, "F": 0.4}
COLUMNS = {
    "instructed": "The option announced as the best.",
    "iteration": "The number of the stretch between two resets.",
    "training_accuracy": "Choices of the better option in training.",
    "choose_a": "Test choices of the most rewarded option against the middle ones.",
    "avoid_b": "Test choices of the middle options against the least rewarded.",
    "choose_i": "Test choices of the instructed option where it is the better.",
    "avoid_i": "Test choices against the instructed option where it is the worse.",
    "relative_accuracy": "Accuracy on the instructed training pair, minus uninstructed people's.",
    "instruction_following": "Training choices of the instructed option on its pair.",
    "block": "The training block.",
    "option": "The option whose value this is.",
    "probability": "The option's chance of a reward.",
    "instruction": "Whether the option was announced as the best.",
}


def describe_pairs(trials: pd.DataFrame, probabilities: Probabilities) -> pd.DataFrame:
    """The answered trials, with `better`, `worse`, `correct` and `with_instructed`."""
    rows = trials[trials["choice"].notna()]
    ranked = {
        offer: sorted(split_offer(offer, list(probabilities)), key=probabilities.__getitem__)
        for offer in rows["offered"].unique()
    }
    worse = rows["offered"].map({offer: options[0] for offer, options in ranked.items()})
    better = rows["offered"].map({offer: options[-1] for offer, options in ranked.items()})
    instructed = rows.get("instructed", "")
    return rows.assign(
        instructed=instructed,
        better=better,
        worse=worse,
        correct=(rows["choice"] == better).astype(float),
        with_instructed=(better == instructed) | (worse == instructed),
    )


def selection_measures(
    pairs: pd.DataFrame, keys: list[str], probabilities: Probabilities, novel_only: bool = False
) -> pd.DataFrame:
    """Test-phase accuracies and `relative_accuracy` for each iteration, which `keys` identify.

    A is the most rewarded option and B the least. With `novel_only`, choose-I and avoid-I skip the
    instructed option's training pair.
    """
    b, *_, a = sorted(probabilities, key=probabilities.__getitem__)
    iteration = [pairs[key] for key in keys]
    pair = pairs["better"] + "," + pairs["worse"]
    is_test = pairs["no_feedback"]
    is_ab = (pairs["better"] == a) & (pairs["worse"] == b)
    is_neutral = is_test & ~is_ab & ~pairs["instructed"].isin([a, b])
    tests_instruction = is_test
    if novel_only:
        was_trained = (~is_test).groupby([*iteration, pair], dropna=False).transform("any")
        tests_instruction = is_test & ~was_trained
    counted = {
        "training_accuracy": ~is_test,
        "choose_a": is_neutral & (pairs["better"] == a),
        "avoid_b": is_neutral & (pairs["worse"] == b),
        "choose_i": tests_instruction & (pairs["better"] == pairs["instructed"]),
        "avoid_i": tests_instruction & (pairs["worse"] == pairs["instructed"]),
    }
    scores = pd.DataFrame({name: pairs["correct"].where(rows) for name, rows in counted.items()})

    uninstructed = pairs["correct"].where(~is_test & ~pairs["with_instructed"])
    usual = uninstructed.groupby([pair, pairs["participant_id"]]).mean().groupby(level=0).mean()
    relative = pairs["correct"] - pair.map(usual)
    scores["relative_accuracy"] = relative.where(~is_test & pairs["with_instructed"])
    return scores.groupby(iteration, dropna=False).mean().reset_index()


def instruction_following(pairs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The share of instructed choices on the instructed training pair, for each value of `keys`."""
    rows = pairs[~pairs["no_feedback"] & pairs["with_instructed"]]
    following = (rows["choice"] == rows["instructed"]).rename("instruction_following")
    return following.groupby([rows[key] for key in keys], dropna=False).mean().reset_index()


def final_values(
    pairs: pd.DataFrame, keys: list[str], probabilities: Probabilities
) -> pd.DataFrame:
    """What had been learnt about each option by the end of each iteration."""
    last = pairs.dropna(subset="updated_value").drop_duplicates([*keys, "choice"], keep="last")
    return last[keys].assign(
        option=last["choice"],
        probability=last["choice"].map(probabilities),
        instruction=np.where(last["choice"] == last["instructed"], "instructed", "uninstructed"),
        value=last["updated_value"],
    )


def easiest_test_accuracy(pairs: pd.DataFrame, probabilities: Probabilities) -> float:
    """One iteration's test accuracy on AB, or on CD if the instruction was about A or B."""
    order = sorted(probabilities, key=probabilities.__getitem__)
    if pairs["instructed"].isin([order[0], order[-1]]).any():
        order = order[1:-1]
    is_easiest = pairs["worse"].isin(order[:1]) & pairs["better"].isin(order[-1:])
    return pairs.loc[pairs["no_feedback"] & is_easiest, "correct"].mean()
