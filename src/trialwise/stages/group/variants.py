"""The modulators that other parameters, and the other models, would give."""

import numpy as np
import pandas as pd

from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.model import LearningModel
from trialwise.checks.kinds import Check
from trialwise.checks.rivals import Variant
from trialwise.io import names
from trialwise.io.outputs import Outputs
from trialwise.stages.inputs.learning import Behavior

SWEEP = (0.1, 0.3, 0.5, 0.7, 0.9)  # shares of a parameter's range


def list_variants(behavior: Behavior, outputs: Outputs) -> list[Variant]:
    """For the whole trial table, starting from the main model's saved parameters."""
    if not behavior.models:
        return []
    study = behavior.study
    main, *others = behavior.models
    fitted = None
    if main.free:
        saved = outputs.table(names.PARAMETERS, study.learning.fit_by)
        fitted = saved[saved["model"] == main.name]
    base = behavior.fit(main, fitted)
    wanted = [x for x in study.modulators if x in base.series or x in study.trials.derive]
    if not wanted:
        return []

    def modulators(fit: BehaviorFit) -> pd.DataFrame:
        can_derive = set(fit.series) >= set(base.series)
        if study.trials.derive and can_derive:
            return behavior.complete(fit).filter(wanted)
        return fit.trials[fit.series].filter(wanted)

    variants = []
    usual = modulators(base)
    for label, parameters in _other_parameters(main, fitted).items():
        values = modulators(behavior.fit(main, parameters))
        if not np.allclose(values, usual, equal_nan=True):  # a temperature moves no modulator
            variants.append(Variant(Check.PARAMETERS, label, values))
    for model in others:
        variants.append(Variant(Check.MODEL, model.name, modulators(behavior.fit(model))))
    return variants


def _other_parameters(model: LearningModel, fitted: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """Everyone's parameters with each in turn swept over its range, and with all at the median."""
    if fitted is None:
        return {}
    tables = {}
    for name, bounds in model.free.items():
        for share in SWEEP:
            value = bounds.at(np.array(share))
            tables[f"{name} = {value:.2g}"] = fitted.assign(**{name: value})
    tables["everyone at the median"] = fitted.assign(**fitted[list(model.free)].median())
    return tables
