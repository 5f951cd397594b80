"""Which behavioural measures a study's trials allow, for everyone."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from trialwise.paradigms.reversal.shift_measures import (
    curve_measures,
    perseveration,
    shift_measures,
    stay_measures,
)
from trialwise.paradigms.reversal.shifts import (
    OFFSETS,
    curve_around_shifts,
    find_shifts,
    mean_by_place,
)
from trialwise.paradigms.selection.pairs import (
    PROBABILITIES,
    describe_pairs,
    instruction_following,
    selection_measures,
)
from trialwise.stages.inputs.trial_table import iterations
from trialwise.study.definition import Study


@dataclass
class Measures:
    """`people` has a row for each learner.

    The other tables repeat within people, and are empty where they do not apply.
    """

    people: pd.DataFrame
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    iterations: pd.DataFrame = field(default_factory=pd.DataFrame)
    blocks: pd.DataFrame = field(default_factory=pd.DataFrame)
    final_values: pd.DataFrame = field(default_factory=pd.DataFrame)


def selection_probabilities(study: Study, trials: pd.DataFrame) -> dict[str, float]:
    """Each option's chance of a reward, if this is a selection task: as given, or the usual ones of A to F."""
    if not study.trials.offered:
        return {}
    seen = set(",".join(trials["offered"].dropna().unique()).split(","))
    known = {
        name.casefold(): value
        for name, value in (study.measures.probabilities or PROBABILITIES).items()
    }
    return (
        {name: known[name.casefold()] for name in seen}
        if {name.casefold() for name in seen} == set(known)
        else {}
    )


def measure(study: Study, trials: pd.DataFrame) -> Measures:
    keys = study.learner_keys
    trials = trials[~trials["excluded"]] if study.exclude.min_test_accuracy is not None else trials
    rewards = trials["reward"].dropna() if study.trials.reward else pd.Series([0.0])
    middle = (
        rewards.min() if rewards.nunique() <= 2 else 0 if rewards.min() <= 0 else rewards.median()
    )
    found = [
        dict(zip(keys, key, strict=True)) | _measure_one(study, rows, middle)
        for key, rows in trials.groupby(keys)
    ]
    measures = Measures(pd.DataFrame(found))
    if study.has_shifts:
        measures.curves = shift_curves(study, trials)
        if "alpha" in measures.curves:
            slopes = [
                curve_measures(curve)
                for curve in measures.curves["alpha"].to_numpy().reshape(-1, len(OFFSETS))
            ]
            measures.people = measures.people.join(pd.DataFrame(slopes))
    if probabilities := selection_probabilities(study, trials):
        _add_selection(measures, study, trials, probabilities)
    measures.people = measures.people.dropna(axis=1, how="all")
    return measures


def _counted_shifts(study: Study, rows: pd.DataFrame) -> np.ndarray:
    return find_shifts(rows["best"])[: study.measures.n_shifts or None]


def _measure_one(study: Study, rows: pd.DataFrame, middle: float) -> dict[str, float]:
    """A reward above `middle` is a win."""
    settings, choice = study.trials, rows["choice"].to_numpy(object)
    found = {"share_missed": rows["missed"].mean()}
    shifts = _counted_shifts(study, rows) if study.has_shifts else None
    if shifts is not None:
        found |= shift_measures(choice, rows["best"], shifts)
    if settings.reward:
        points = rows["original_reward" if settings.reward == "reward" else settings.reward]
        found["earnings"] = (points if points.dtype.kind in "fi" else rows["reward"])[
            rows["reward"].notna()
        ].sum()
    if settings.reward and not (settings.offered or settings.state):
        with_feedback = np.where(rows["reward"].notna(), choice, np.array(None))
        found |= stay_measures(with_feedback, rows["reward"].to_numpy() > middle, shifts)
    return found


def shift_curves(study: Study, trials: pd.DataFrame) -> pd.DataFrame:
    """Each learner's alpha, and their share of choices of the old best option, at the 16 positions around shifts."""
    keys, tables = study.learner_keys, []
    for key, rows in trials.groupby(keys):
        position, persevered = perseveration(
            rows["choice"].to_numpy(object), rows["best"], _counted_shifts(study, rows)
        )
        curves = {"position": OFFSETS, "old_best": mean_by_place(position - OFFSETS[0], persevered)}
        if "alpha" in rows and rows["alpha"].dtype.kind == "f":
            curves["alpha"] = curve_around_shifts(rows["best"], rows["alpha"].to_numpy())
        tables.append(pd.DataFrame(dict(zip(keys, key, strict=True)) | curves))
    return pd.concat(tables, ignore_index=True)


def _add_selection(
    measures: Measures, study: Study, trials: pd.DataFrame, probabilities: dict[str, float]
) -> None:
    keys = [*study.learner_keys, "iteration"]
    pairs = describe_pairs(trials.assign(iteration=iterations(trials, study)), probabilities)
    measures.iterations = selection_measures(
        pairs, keys, probabilities, study.measures.novel_pairs_only
    )
    if study.trials.instructed:
        measures.iterations = measures.iterations.merge(
            instruction_following(pairs, keys), how="left"
        )
        if study.measures.block:
            measures.blocks = instruction_following(
                pairs.assign(block=pairs[study.measures.block]), [*keys, "block"]
            )
        if "updated_value" in pairs:
            last = pairs.dropna(subset="updated_value").drop_duplicates(
                [*keys, "choice"], keep="last"
            )
            measures.final_values = last[keys].assign(
                option=last["choice"],
                probability=last["choice"].map(probabilities),
                instruction=np.where(
                    last["choice"] == last["instructed"], "instructed", "uninstructed"
                ),
                value=last["updated_value"],
            )
    means = (
        measures.iterations.drop(columns="iteration")
        .groupby(study.learner_keys, as_index=False)
        .mean()
    )
    measures.people = measures.people.merge(means, how="left")
