"""Find a study's paradigm."""

import numpy as np
import pandas as pd

from trialwise.errors import InputError, located, require
from trialwise.paradigms.generic import Paradigm
from trialwise.paradigms.reversal.reversal import Reversal
from trialwise.paradigms.selection.selection import Selection
from trialwise.study.definition import Study

# In the order in which they are tried, where a study names none.
PARADIGMS: dict[str, type[Paradigm]] = {kind.name: kind for kind in (Reversal, Selection, Paradigm)}
PARADIGM_LABELS = [name for kind in PARADIGMS.values() for name in kind.labels]
PARADIGM_COLUMNS = {name: text for x in PARADIGMS.values() for name, text in x.columns.items()}


def study_paradigm(study: Study, own_reward: bool = True) -> Paradigm:
    """The one that the study file names, or else that its keys imply."""
    name = study.trials.paradigm or next(x.name for x in PARADIGMS.values() if x.suits(study))
    with located(study.path):
        require("paradigm", [name], PARADIGMS)
        paradigm = PARADIGMS[name](study, own_reward)
        rules = study.exclude.model_dump(exclude_defaults=True)
        for other in PARADIGMS.values():
            for key, needs in other.rules.items():
                if key in rules and key not in paradigm.rules:
                    raise InputError(f"[exclude] {key} needs {needs}.")
        paradigm.check()
    return paradigm


def label_trials(study: Study, trials: pd.DataFrame) -> dict[str, np.ndarray]:
    """Every paradigm's labels that the study has the columns for, so that any GLM can use them."""
    labels: dict[str, np.ndarray] = {}
    for kind in PARADIGMS.values():
        labels |= kind(study).label(trials)
    return labels
