"""Group tests of the robustness refits, and one sentence on each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trialwise.checks.rivals import HELD_OUT
from trialwise.errors import listing
from trialwise.group.effects import KEYS, compare_groups

NUMBERS = ["n", "estimate", "ci_low", "ci_high", "statistic", "df", "p"]
COLUMNS = [*KEYS, "check", "term", *NUMBERS, "result", "verdict"]
CHECKS = ["prediction_error", "learning_rate", "parameters", "model", "scale", "collinearity"]
HIGH_VIF = 10
Verdict = tuple[str, str]  # "pass", "fail" or "open", and the sentence


def judge(
    refits: pd.DataFrame, betas: pd.DataFrame, people: pd.DataFrame, by: str | None
) -> pd.DataFrame:
    """robustness.tsv, from everyone's refits and their region betas. Effects count at an uncorrected p < 0.05."""
    modulated = betas[betas["contrast"].str.contains("_x_")].dropna(subset="effect")
    if modulated.empty:
        return pd.concat([pd.DataFrame(columns=COLUMNS), *_collinearity(betas)], ignore_index=True)
    tests = pd.concat([_test_refits(refits), _test_scales(modulated, people, by)])
    main = tests[tests["term"] == "raw, weighted"].set_index(KEYS)
    rules = dict(
        zip(CHECKS, (_prediction_error, _learning_rate, _parameters, _model, _scale), strict=False)
    )
    tables = []
    for (*key, check), rows in tests.dropna(subset="p").groupby([*KEYS, "check"], sort=False):
        if tuple(key) in main.index:
            result, sentence = rules[check](
                rows.set_index("term"), _direction(main.loc[tuple(key)])
            )
            tables.append(rows.assign(result=result, verdict=sentence))
    table = pd.concat([*tables, *_collinearity(betas)], ignore_index=True)
    table = table.sort_values("check", key=lambda checks: checks.map(CHECKS.index), kind="stable")
    return table.reindex(columns=COLUMNS)


def _per_person(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sessions that were analysed apart, averaged."""
    grouped = table.groupby(["participant_id", *keys], sort=False, as_index=False)
    means = grouped[["effect", "variance"]].mean()
    return means.assign(variance=means["variance"] / grouped.size()["size"])


def _test_refits(refits: pd.DataFrame) -> pd.DataFrame:
    keys = [*KEYS, "check", "term"]
    effects = _per_person(refits.dropna(subset="effect"), keys)
    cells = effects[keys].drop_duplicates()
    numbered = effects[["participant_id", "effect", "variance"]].assign(
        contrast=effects.groupby(keys, sort=False).ngroup()
    )
    tests = compare_groups(numbered, plain=False).set_index("contrast")
    return cells.reset_index(drop=True).join(tests[NUMBERS])


def _test_scales(betas: pd.DataFrame, people: pd.DataFrame, by: str | None) -> pd.DataFrame:
    raw, scaled = (
        _per_person(betas, KEYS),
        _per_person(betas.assign(effect=betas["effect"] * betas["modulator_sd"].fillna(1)), KEYS),
    )
    tables = []
    for name, effects in {
        "raw, weighted": raw,
        "z-scored, plain": scaled.drop(columns="variance"),
    }.items():
        tests = compare_groups(effects, people, by or (), plain=False)
        tests = tests[(tests["groups"] == "all") | (tests["test"] == "two_sample")]
        tables.append(
            tests.assign(
                check="scale",
                term=np.where(tests["groups"] == "all", name, name + ": " + tests["groups"]),
            )
        )
    return pd.concat(tables)


def _direction(row: pd.Series) -> int:
    """+1 or -1 for a significant effect, and otherwise 0."""
    return int(np.sign(row["estimate"])) if row["p"] < 0.05 else 0


def _prediction_error(rows: pd.DataFrame, main: int) -> Verdict:
    if not {"reward", "value"} <= set(rows.index):
        return "open", "Reward and expected value cannot be estimated apart in this design."
    reward, value = _direction(rows.loc["reward"]), _direction(rows.loc["value"])
    numbers = ", ".join(f"{x.Index} {x.estimate:+.2g} (p = {x.p:.2g})" for x in rows.itertuples())
    if reward * value < 0:
        return (
            "pass",
            f"Reward and expected value act in opposite directions, as a prediction error requires: {numbers}.",
        )
    if not main:
        return "open", f"There is no effect of delta to explain: {numbers}."
    return (
        "fail",
        "Reward and expected value do not both act, in opposite directions, so this is not shown to be a prediction "
        f"error: {numbers}.",
    )


def _learning_rate(rows: pd.DataFrame, main: int) -> Verdict:
    rivals = [name for name in rows.index if f"alpha beside {name}" in rows.index]
    lost = [name for name in rivals if _direction(rows.loc[f"alpha beside {name}"]) != main]
    if not (main and rivals):
        return "open", "There is no effect of alpha to explain."
    if winners := [name for name in lost if _direction(rows.loc[name])]:
        return (
            "fail",
            f"The effect of alpha goes when {' or '.join(winners)} is in the model, and the rival's stays.",
        )
    if lost:
        return (
            "open",
            f"Alpha cannot be told apart from {' or '.join(lost)}: fitted together, neither is significant.",
        )
    return "pass", f"The effect of alpha survives {' and '.join(rivals)} in the model."


def _parameters(rows: pd.DataFrame, main: int) -> Verdict:
    directions = rows.apply(_direction, axis=1)
    if not main:
        return (
            "open",
            f"There is no effect at the fitted parameters, and one at {(directions != 0).sum()} of {len(rows)} other "
            "settings.",
        )
    if lost := list(rows.index[directions != main]):
        return (
            "fail",
            f"The effect holds at {len(rows) - len(lost)} of {len(rows)} other settings, and not with "
            f"{listing(lost, 4)}.",
        )
    return (
        "pass",
        f"The effect holds at all {len(rows)} other settings of the parameters, so it does not hinge on their fit.",
    )


def _model(rows: pd.DataFrame, main: int) -> Verdict:
    directions, is_fit = rows.apply(_direction, axis=1), rows.index.str.startswith(HELD_OUT)
    fits = directions[is_fit].rename(lambda name: name.removeprefix(f"{HELD_OUT} of "))
    better, tied = list(fits.index[fits > 0]), list(fits.index[fits == 0])
    if better:
        ranking = f"{listing(better)} predicts held-out runs better than the main model"
    elif len(fits):
        ranking = (
            f"held-out runs do not tell the main model from {listing(tied)}"
            if tied
            else "the main model predicts held-out runs best"
        )
    else:
        ranking = "one run allows no cross-validation"
    effects, lost = directions[~is_fit], list(rows.index[~is_fit & (directions != main)])
    if not main:
        return "open", f"There is no effect under the main model, and {ranking}."
    if effects.empty:
        result = "fail" if better else "pass" if len(fits) and not tied else "open"
        return result, f"No other model has a varying form of this modulator, and {ranking}."
    holds = (
        f"does not hold under {listing(lost)}" if lost else f"holds under {listing(effects.index)}"
    )
    return "fail" if lost or better else "pass", f"The effect {holds}, and {ranking}."


def _scale(rows: pd.DataFrame, main: int) -> Verdict:
    directions = rows.apply(_direction, axis=1)
    pairs = {
        name: name.replace("raw, weighted", "z-scored, plain")
        for name in rows.index
        if name.startswith("raw")
    }
    differing = [
        name.partition(": ")[2] or "the mean"
        for name, other in pairs.items()
        if directions[name] != directions.get(other)
    ]
    if differing:
        return (
            "fail",
            f"The result for {listing(differing)} depends on the scale: the raw, weighted and the z-scored, plain "
            "test disagree.",
        )
    return "pass", "The raw, weighted and the z-scored, plain tests agree."


def _collinearity(betas: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """For every contrast of every design. These do not depend on the region."""
    for (analysis, contrast), rows in betas.dropna(subset="vif").groupby(
        ["analysis", "contrast"], sort=False
    ):
        rows = rows.drop_duplicates(rows.columns.intersection(["participant_id", "session"]))
        high, vif = (rows["vif"] > HIGH_VIF).sum(), rows["vif"].median()
        sentence = (
            f"Other regressors inflate its variance {vif:.1f} times in the median participant, "
            f"and over {HIGH_VIF} times in {high} of {len(rows)}."
        )
        numbers = {
            "term": ["median VIF", "largest VIF", "median efficiency"],
            "estimate": [vif, rows["vif"].max(), rows["efficiency"].median()],
        }
        labels = {
            "analysis": analysis,
            "contrast": contrast,
            "check": "collinearity",
            "n": len(rows),
        }
        yield pd.DataFrame(numbers | labels).assign(
            result="fail" if vif > HIGH_VIF else "pass", verdict=sentence
        )
