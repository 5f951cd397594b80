"""A number, such as a rating, a skin conductance response or a prediction."""

from typing import Any

import numpy as np
import pandas as pd

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.engine import Learner, replay
from trialwise.behavior.gaps import naming_text_cells
from trialwise.behavior.layout import Layout, refuse_rows
from trialwise.behavior.model import LearningModel, Series
from trialwise.behavior.parameters import (
    MissingParameter,
    Parameter,
    Sets,
    Standardised,
    middle_sets,
)
from trialwise.behavior.responses.base import Response, Wording, without_choice_rule
from trialwise.behavior.responses.nothing import Nothing
from trialwise.behavior.trial import Trial
from trialwise.errors import InputError, listing

LINE = ("intercept", "slope", "sd")
# In SDs of a person's responses:
STEEPEST = 16  # the slope's rise over the range of the values
NOISE = Standardised(0.001, 10, log=True)
ROUNDING = 1e-12  # of a mean, below which an SD is zero
HALF_LOG_2PI = 0.5 * np.log(2 * np.pi).item()


class Number(Response):
    """Gaussian around `intercept + slope * value`, with noise `sd`.

    Chance is the person's own mean and SD.
    """

    name = "number"
    wording = Wording(
        "Responses were modelled with",
        "Each response was Gaussian around intercept + slope times the value, with noise sd. "
        "Their default ranges are in SDs of each person's responses, and that of the intercept "
        "lies around their mean.",
    )
    columns = ("response",)
    n_chance_parameters = 2
    is_sharp = True

    def read(self, trials: pd.DataFrame) -> pd.DataFrame:
        numbers = pd.to_numeric(trials["response"], errors="coerce").astype(float)
        unreadable = trials["response"].notna() & ~np.isfinite(numbers)
        problem = "the response is no number. Correct it, or leave it empty"
        refuse_rows(trials, unreadable.to_numpy(), problem)
        return trials.assign(response=numbers)

    def took_place(self, trials: pd.DataFrame) -> np.ndarray:
        """An outcome is learnt from even where no number was given."""
        has_either = trials.filter(["response", "reward"]).notna().any(axis=1).to_numpy()
        return super().took_place(trials) & has_either

    def placeholders(self, trials: pd.DataFrame, layout: Layout) -> dict[str, Any]:
        return {"response": np.arange(len(trials), dtype=float)}

    def parameters(
        self, model: LearningModel, trials: pd.DataFrame, layout: Layout
    ) -> dict[str, Parameter]:
        """The line and its noise are added.

        Their ranges are relative to each person's responses. So someone's baseline or amplitude
        changes none of their other parameters, and nobody else's.
        """
        own = without_choice_rule(model)
        arrays = layout.encode(trials, self).arrays
        if len(np.unique(_responses(arrays)[arrays.scored])) < 3:
            raise InputError(
                "the responses take fewer than three values, so they are not Gaussian. Name that "
                "column as `choice`."
            )
        values = _typical_values(model, own, arrays)
        steepest = float(f"{STEEPEST / np.ptp(values):.2g}")
        reach = float(f"{steepest * np.abs(values).max() / 2:.2g}")
        added = {
            "intercept": Standardised(-reach, reach, is_level=True),
            "slope": Standardised(-steepest, steepest),
            "sd": NOISE,
        }
        return own | {name: bounds for name, bounds in added.items() if name not in own}

    def in_own_units(self, model: LearningModel, arrays: TrialArrays, sets: Sets) -> Sets:
        responses = _responses(arrays)
        mean = np.mean(responses, axis=0, where=arrays.scored)
        sd = np.std(responses, axis=0, where=arrays.scored)
        sd[sd <= ROUNDING * np.abs(mean)] = 1  # someone who always gave the same number
        converted = dict(sets)
        for name, bounds in model.free.items():
            if isinstance(bounds, Standardised):
                origin = mean if bounds.is_level else 0
                converted[name] = (origin + sd * sets[name].T).T
        return converted

    def log_density(self, learner: Learner, trial: Trial) -> np.ndarray:
        sd = learner.p.sd
        z = (trial["response"] - _expected(learner, trial)) / sd
        return -0.5 * z * z - np.log(sd) - HALF_LOG_2PI

    def signals(self, learner: Learner, trial: Trial) -> Series:
        return {"expected_response": _expected(learner, trial)}

    def sample(
        self, learner: Learner, trial: Trial, who: np.ndarray, rng: np.random.Generator
    ) -> None:
        if (learner.p.sd < 0).any():
            raise InputError("sd is the SD of the responses' noise. Give one of 0 or more.")
        drawn = rng.normal(_expected(learner, trial), learner.p.sd)[:, 0]
        responses = trial.arrays.column("response")
        rows = trial.arrays.row[trial.step]
        answers = who & ~np.isnan(responses[rows])
        responses[rows[answers]] = drawn[answers]

    @np.errstate(divide="ignore")  # someone may always give the same number
    def chance(self, arrays: TrialArrays) -> np.ndarray:
        variance = np.var(_responses(arrays), axis=0, where=arrays.scored)
        return -arrays.scored.sum(axis=0) * (HALF_LOG_2PI + 0.5 * np.log(variance) + 0.5)

    def summary(self, trials: pd.DataFrame) -> pd.Series:
        return trials["response"].astype(float)


def _expected(learner: Learner, trial: Trial) -> np.ndarray:
    return learner.p.intercept + learner.p.slope * learner.value(trial)


def _responses(arrays: TrialArrays) -> np.ndarray:
    """As floats, with shape (steps, people)."""
    return arrays.column("response")[arrays.row]


def _typical_values(
    model: LearningModel, parameters: dict[str, Parameter], arrays: TrialArrays
) -> np.ndarray:
    """The values that the model gives in the middle of its parameters' ranges."""
    of_values = {name: bounds for name, bounds in parameters.items() if name not in LINE}
    model = model.varied(of_values, fixed={})
    model.response_model = Nothing()
    try:
        with naming_text_cells(arrays):
            signals = replay(model, arrays, middle_sets(model.parameters, arrays.n_people))
    except MissingParameter as error:
        if error.parameter not in LINE:
            raise
        raise InputError(
            f"{model.name} uses p.{error.parameter}, and {listing(LINE)} are the parameters of the "
            "line from values to responses. Give yours another name."
        ) from None
    values = signals.at_choice.get("value", np.empty(0))
    values = values[np.isfinite(values)]
    if len(np.unique(values)) < 2:
        raise InputError(
            f"the value of {model.name} never changes, so it cannot explain the responses. Check "
            "the rewards. A model that does not learn in `state.q` must define `values`."
        )
    return values
