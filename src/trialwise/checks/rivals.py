"""One participant's refits: does an effect survive its rivals, other parameters and models?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.behavior.signals import Rival, Signal
from trialwise.checks.kinds import Check, Role
from trialwise.checks.refits import Candidate, Estimate, Refitter, SavedFit
from trialwise.expressions import calculate, names_in
from trialwise.glm.designer import Designer

COLUMNS = ["analysis", "contrast", "roi", "check", "role", "subject", "effect", "variance"]


@dataclass(frozen=True)
class Variant:
    """The modulators that another model, or other parameters, would give to each trial."""

    check: Check
    label: str
    values: pd.DataFrame


class _Refit(NamedTuple):
    contrast: str
    check: Check
    role: Role
    subject: str
    estimate: Estimate


class _Modulator(NamedTuple):
    """One of a GLM's own modulators: its contrast, its trial column, and its values."""

    contrast: str
    column: str
    fitted: Candidate


def refit_participant(
    designer: Designer,
    saved: Mapping[str, SavedFit],
    trials: pd.DataFrame,
    signals: Mapping[str, Signal],
    variants: Sequence[Variant],
) -> pd.DataFrame:
    """Effects under every check, for each GLM in `saved`. `variants` are of these `trials`."""
    rows = []
    for analysis, fit in saved.items():
        checks = _Checks(designer, analysis, trials, signals, variants)
        if not checks.modulators or fit.series.columns.empty:
            continue
        for refit in checks.run(Refitter(designer, fit, checks.candidates)):
            about = (refit.check, refit.role, refit.subject)
            for roi, effect, variance in zip(fit.series.columns, *refit.estimate, strict=True):
                rows.append((analysis, refit.contrast, roi, *about, effect, variance))
    return pd.DataFrame(rows, columns=COLUMNS)


class _Checks:
    """The candidate modulators of one GLM, and the models that are made of them."""

    def __init__(
        self,
        designer: Designer,
        analysis: str,
        trials: pd.DataFrame,
        signals: Mapping[str, Signal],
        variants: Sequence[Variant],
    ) -> None:
        self.events = designer.events
        self.trials = trials
        self.signals = signals
        self.variants = variants
        self.modulators = _list_modulators(designer, analysis)
        self.fitted = [modulator.fitted for modulator in self.modulators]
        self.parts = {modulator: self._find_parts(modulator) for modulator in self.modulators}
        self.rivals = {modulator: self._find_rivals(modulator) for modulator in self.modulators}
        self.replacements = [self._find_replacements(variant) for variant in variants]

    @property
    def candidates(self) -> list[Candidate]:
        found = list(self.fitted)
        for modulator in self.modulators:
            found += [*self.parts[modulator].values(), *self.rivals[modulator].values()]
        for replacements in self.replacements:
            found += replacements.values()
        return list(dict.fromkeys(found))

    def _find_parts(self, modulator: _Modulator) -> dict[Role, Candidate]:
        parts = self._signal(modulator).parts
        if parts is None or not all(map(self._is_numeric, parts)):
            return {}
        return {
            Role.OUTCOME: self._beside(modulator, self.trials[parts.outcome].to_numpy(float)),
            Role.EXPECTATION: self._beside(
                modulator, self.trials[parts.expectation].to_numpy(float)
            ),
        }

    def _find_rivals(self, modulator: _Modulator) -> dict[str, Candidate]:
        by_trial = {rival.label: self._calculate(rival) for rival in self._signal(modulator).rivals}
        return {
            label: self._beside(modulator, values)
            for label, values in by_trial.items()
            if values is not None
        }

    def _find_replacements(self, variant: Variant) -> dict[_Modulator, Candidate]:
        return {
            modulator: Candidate(
                modulator.fitted.condition,
                self._at_events(variant.values[modulator.column].to_numpy(float)),
            )
            for modulator in self.modulators
            if modulator.column in variant.values
        }

    def _signal(self, modulator: _Modulator) -> Signal:
        return self.signals.get(modulator.column, Signal())

    def _is_numeric(self, column: str) -> bool:
        return column in self.trials and pd.api.types.is_numeric_dtype(self.trials[column])

    def _calculate(self, rival: Rival) -> np.ndarray | None:
        """A rival's value in each trial; None if the trials lack its columns."""
        n_trials = len(self.trials)
        if rival.formula is None:
            return np.arange(n_trials) / n_trials
        needed = names_in(rival.formula)
        if not all(map(self._is_numeric, needed)):
            return None
        columns = {name: self.trials[name].to_numpy(float) for name in needed}
        return np.broadcast_to(calculate(rival.formula, columns), n_trials)

    def _at_events(self, by_trial: np.ndarray) -> np.ndarray:
        trial = self.events.table["trial"].to_numpy()
        return np.where(trial >= 0, by_trial[trial], np.nan)

    def _beside(self, modulator: _Modulator, by_trial: np.ndarray) -> Candidate:
        """Another modulator of the same condition. One that the GLM has is not added twice."""
        condition = modulator.fitted.condition
        values = self._at_events(by_trial)
        rows = self.events.is_answered() & (self.events.table["trial_type"] == condition).to_numpy()
        for other in self.fitted:
            if other is modulator.fitted or other.condition != condition:
                continue
            if np.allclose(other.values[rows], values[rows], rtol=1e-9, atol=0, equal_nan=True):
                return other
        return Candidate(condition, values)

    def run(self, refitter: Refitter) -> Iterator[_Refit]:
        for modulator in self.modulators:
            yield from self._fit_parts(refitter, modulator)
            yield from self._fit_rivals(refitter, modulator)
        for variant, replacements in zip(self.variants, self.replacements, strict=True):
            yield from self._fit_variant(refitter, variant, replacements)

    def _fit_parts(self, refitter: Refitter, modulator: _Modulator) -> Iterator[_Refit]:
        """A prediction error's two parts, in its place."""
        parts = self.parts[modulator]
        columns = self._signal(modulator).parts
        if not (parts and columns):
            return
        others = [other for other in self.fitted if other is not modulator.fitted]
        found = refitter.fit([*others, *parts.values()])
        for (role, part), column in zip(parts.items(), columns, strict=True):
            if part in found:
                yield _Refit(modulator.contrast, Check.PREDICTION_ERROR, role, column, found[part])

    def _fit_rivals(self, refitter: Refitter, modulator: _Modulator) -> Iterator[_Refit]:
        """A signal beside each of its rivals in turn."""
        is_rate = self._signal(modulator).kind == "learning_rate"
        check = Check.LEARNING_RATE if is_rate else Check.RIVALS
        for label, rival in self.rivals[modulator].items():
            found = refitter.fit([*self.fitted, rival])
            for role, candidate in [(Role.BESIDE_RIVAL, modulator.fitted), (Role.RIVAL, rival)]:
                if candidate in found:
                    yield _Refit(modulator.contrast, check, role, label, found[candidate])

    def _fit_variant(
        self, refitter: Refitter, variant: Variant, replacements: Mapping[_Modulator, Candidate]
    ) -> Iterator[_Refit]:
        """The GLM with a variant's modulators. One that only other models give is left out."""
        from_models = [x for x in self.modulators if any(x in some for some in self.replacements)]
        unchanged = [x.fitted for x in self.modulators if x not in from_models]
        model = [*replacements.values(), *unchanged]
        found = refitter.fit(model)
        held_out = None
        if variant.check is Check.MODEL:
            gain = refitter.held_out_fit(model) - refitter.held_out_fit(self.fitted)
            held_out = Estimate(gain, np.ones(len(gain)))
        for modulator in from_models:
            contrast = modulator.contrast
            if replacements.get(modulator) in found:
                estimate = found[replacements[modulator]]
                yield _Refit(contrast, variant.check, Role.VARIANT, variant.label, estimate)
            if held_out is not None:
                yield _Refit(contrast, variant.check, Role.HELD_OUT, variant.label, held_out)


def _list_modulators(designer: Designer, analysis: str) -> list[_Modulator]:
    """Those of the conditions that this participant has."""
    events = designer.events
    names = designer.plan[analysis].names
    modulators = []
    for condition in events.answered().conditions:
        for term, contrast in names.items():
            if term.condition == condition and term.modulator:
                fitted = Candidate(condition, events.values[term.modulator].to_numpy(float))
                modulators.append(_Modulator(contrast, term.modulator, fitted))
    return modulators
