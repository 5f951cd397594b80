"""Who is left out by rule, and why."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialwise.errors import InputError
from trialwise.io.scans import Scan
from trialwise.paradigms.generic import selection_probabilities
from trialwise.paradigms.reversal.shifts import find_shifts
from trialwise.paradigms.selection.pairs import describe_pairs, easiest_test_accuracy
from trialwise.stages.inputs.trial_table import add_columns, iterations
from trialwise.study.definition import Study


def unusable(trials: pd.DataFrame, study: Study) -> str | None:
    """Why one participant's trials cannot be analysed, if they cannot."""
    if trials.empty:
        return "no row of their events is a trial"
    answered = ~trials["missed"].to_numpy(bool)
    if not answered.any():
        return "no trial was answered"
    if study.learning.model and not (answered & ~trials["no_feedback"]).any():
        return "no answered trial has feedback"
    if study.learning.model and not (answered & trials["scored"]).any():
        return "no answered trial is among those that `score` selects"
    return None


def apply_rules(
    trials: pd.DataFrame, study: Study
) -> tuple[pd.DataFrame, list[tuple[str, str, str]]]:
    """Everyone's trials without those whom [exclude] rules out, and the (participant, stage, reason) of each."""
    rules = study.exclude
    found: list[tuple[str, str, str]] = []
    if rules.min_test_accuracy is not None:
        trials, found = _exclude_iterations(trials, study, rules.min_test_accuracy)
    for name, rows in trials.groupby("participant_id") if rules.model_fields_set else ():
        if rules.max_missed is not None and (missed := rows["missed"].mean()) > rules.max_missed:
            found.append(
                (
                    name,
                    "behavior",
                    f"missed {missed:.1%} of trials; the limit is {rules.max_missed:.1%}",
                )
            )
        elif rules.min_shifts and (count := len(find_shifts(rows["best"]))) < rules.min_shifts:
            found.append(
                (
                    name,
                    "behavior",
                    f"reached {count} shifts; at least {rules.min_shifts} are needed",
                )
            )
        elif rules.min_test_accuracy is not None and not rows["scored"].any():
            found.append((name, "behavior", "no iteration met the test-phase criterion"))
    return trials[
        ~trials["participant_id"].isin([name for name, stage, _ in found if stage == "behavior"])
    ], found


def _exclude_iterations(
    trials: pd.DataFrame, study: Study, limit: float
) -> tuple[pd.DataFrame, list]:
    """Mark the iterations whose accuracy on the easiest test pair is at or under the limit, and stop scoring them."""
    if not (probabilities := selection_probabilities(study, trials)):
        raise InputError(
            f"{study.path}: min_test_accuracy needs each option's `probabilities` under [measures]."
        )
    numbered = trials.assign(iteration=iterations(trials, study)).reset_index(drop=True)
    excluded, found = np.zeros(len(trials), bool), []
    for (name, *_, number), rows in numbered.groupby([*study.learner_keys, "iteration"]):
        if (
            accuracy := easiest_test_accuracy(describe_pairs(rows, probabilities), probabilities)
        ) <= limit:
            excluded[rows.index] = True
            found.append(
                (
                    name,
                    "iteration",
                    f"iteration {number} only, for {accuracy:.0%} accuracy on the easiest test pair",
                )
            )
    return add_columns(trials, {"excluded": excluded}).assign(
        scored=trials["scored"] & ~excluded
    ), found


def censored_share(scans: Sequence[Scan]) -> float:
    return float(np.concatenate([scan.moved for scan in scans]).mean())


def motion_exclusion(scans: Sequence[Scan], study: Study) -> str | None:
    share, settings = censored_share(scans), study.first_level
    if share > settings.max_censored:
        moved = f"{share:.1%} of volumes moved more than {settings.max_displacement:g} mm"
        return f"{moved}; the limit is {settings.max_censored:.0%}"
    return (
        None
        if any(len(scan.volumes) for scan in scans)
        else "no run has enough volumes after censoring"
    )
