"""The modulators that other parameters, and the other models, would give."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trialwise.behavior.fit import BehaviorFit
from trialwise.behavior.model import LearningModel
from trialwise.behavior.signals import Signal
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
        """Those that this fit can give."""
        fit = _under_names_of(base, fit)
        trials = behavior.complete(fit) if study.trials.derive else fit.trials
        return trials[wanted].dropna(axis=1, how="all")

    variants = []
    usual = modulators(base)
    for label, parameters in _other_parameters(main, fitted).items():
        values = modulators(behavior.fit(main, parameters))
        values = values.reindex(columns=usual.columns)
        if not np.allclose(values, usual, equal_nan=True):  # a temperature moves no modulator
            variants.append(Variant(Check.PARAMETERS, label, values))
    for model in others:
        values = modulators(behavior.fit(model))
        lacking = [behavior.signals.get(name, Signal()) for name in usual if name not in values]
        # To have no learning rate is a rival account. Any other lack would lose by default.
        if all(signal.kind == "learning_rate" for signal in lacking):
            variants.append(Variant(Check.MODEL, model.name, values))
    return variants


def _under_names_of(main: BehaviorFit, other: BehaviorFit) -> BehaviorFit:
    """Another fit with the main one's series: by name, or else by their kind, or else empty."""
    columns = {}
    for name in main.series:
        if name in other.series:
            continue
        kind = main.signals.get(name, Signal()).kind
        alike = [own for own, signal in other.signals.items() if signal.kind == kind]
        is_matched = kind != "other" and len(alike) == 1
        columns[name] = other.trials[alike[0]] if is_matched else np.nan
    return replace(other, trials=other.trials.assign(**columns), series=main.series)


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
