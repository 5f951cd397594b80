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
    implied = next((kind for kind in PARADIGMS.values() if kind.suits(study)), Paradigm)
    name = study.trials.paradigm or implied.name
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
    """The labels of the study's paradigm, and those that others lend to it."""
    labels: dict[str, np.ndarray] = {}
    own = type(study_paradigm(study))
    for kind in PARADIGMS.values():
        if kind is own or kind.lends_labels(study):
            labels |= kind(study).label(trials)
    return labels
