"""Who is left out by rule, and why."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialwise.io.scans import Scan
from trialwise.paradigms.generic import Exclusion, Paradigm
from trialwise.stages.inputs.new_columns import add_columns
from trialwise.study.definition import Study


def unusable(trials: pd.DataFrame, study: Study) -> str | None:
    """Why one participant's trials cannot be analysed, if they cannot."""
    if trials.empty:
        return "no row of their events is a trial"
    answered = ~trials["missed"].to_numpy(bool)
    if not answered.any():
        return "no trial was answered"
    if not study.learning.model:
        return None
    if study.trials.reward and not (answered & ~trials["no_feedback"]).any():
        return "no answered trial has feedback"
    if study.trials.response:
        answered = trials["response"].notna()
        if not answered.any():
            return "no trial has a response"
    if not (answered & trials["scored"]).any():
        return "no answered trial is among those that `score` selects"
    return None


def apply_rules(trials: pd.DataFrame, paradigm: Paradigm) -> tuple[pd.DataFrame, list[Exclusion]]:
    """Everyone's trials without those whom [exclude] rules out, and why each is left out."""
    if not paradigm.study.exclude.model_fields_set:
        return trials, []
    excluded, exclusions = paradigm.exclude_trials(trials)
    if excluded is not None:
        trials = add_columns(trials, {"excluded": excluded})
        trials["scored"] &= ~excluded
    left_out = []
    for name, rows in trials.groupby("participant_id"):
        if reason := paradigm.reason_to_exclude(rows):
            left_out.append(name)
            exclusions.append(Exclusion(name, "behavior", reason))
    return trials[~trials["participant_id"].isin(left_out)], exclusions


def censored_share(scans: Sequence[Scan]) -> float:
    return float(np.concatenate([scan.moved for scan in scans]).mean())


def motion_exclusion(scans: Sequence[Scan], study: Study) -> str | None:
    settings = study.first_level
    share = censored_share(scans)
    if share > settings.max_censored:
        moved = f"{share:.1%} of volumes moved more than {settings.max_displacement:g} mm"
        return f"{moved}; the limit is {settings.max_censored:.0%}"
    if not any(len(scan.volumes) for scan in scans):
        return "no run has enough volumes after censoring"
    return None
