"""Models that move the chosen option's value by a share of the prediction error."""

from typing import ClassVar

import numpy as np

from trialwise.behavior.model import LearningModel, Series, State
from trialwise.behavior.parameters import Parameter, UnitScaled, Values
from trialwise.behavior.trial import Trial

# The ranges of Hernaus et al. (2018).
NARROW_RATE = Parameter(0.01, 0.9)
LOW_GAMMA = UnitScaled(0.001, 20, log=True)

RATE = Parameter(0.001, 1)
GAMMA = UnitScaled(0.1, 50, log=True)


class DeltaRule(LearningModel):
    """q <- q + alpha (r - q). Subclasses say what alpha is."""

    def rate(self, state: State, trial: Trial, p: Values, delta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def learn(self, state: State, trial: Trial, p: Values) -> Series:
        value = state.q[trial.chosen]
        delta = trial.reward - value
        alpha = self.rate(state, trial, p, delta)
        state.q[trial.chosen] = value + alpha * delta
        return {"delta": delta, "alpha": alpha}


class RescorlaWagner(DeltaRule):
    """A constant learning rate."""

    parameters = {"alpha": NARROW_RATE, "gamma": LOW_GAMMA}

    def rate(self, state: State, trial: Trial, p: Values, delta: np.ndarray) -> np.ndarray:
        return p.alpha


class DynamicRate(DeltaRule):
    """A rate that rises and falls with the smoothed unsigned error (Hernaus et al., 2018)."""

    parameters = {"alpha1": NARROW_RATE, "beta": Parameter(0.01, 10, log=True), "gamma": LOW_GAMMA}
    variants = {"update": ("same_trial", "lagged"), "errors": ("shared", "per_option")}
    source = "Hernaus et al., 2018"

    def start(self, state: State, trial: Trial, p: Values) -> None:
        state.alpha = p.alpha1
        state.error = np.zeros_like(state.q if self.options["errors"] == "per_option" else p.alpha1)
        state.is_first = state.error + 1

    def rate(self, state: State, trial: Trial, p: Values, delta: np.ndarray) -> np.ndarray:
        at = trial.chosen if self.options["errors"] == "per_option" else ...
        surprise = np.abs(delta)
        old = state.error[at] + state.is_first[at] * surprise
        change = p.alpha1 * (surprise - old)
        new = old + change
        # m / (2 beta), which is 0 while there has been no error
        slope = change / ((new + old + 1e-30) * p.beta)
        previous = state.alpha
        state.alpha = previous + (1 - np.exp(-4 * slope * slope)) * ((change > 0) - previous)
        state.error[at] = new
        state.is_first[at] = 0
        return previous if self.options["update"] == "lagged" else state.alpha


class DualRate(DeltaRule):
    """One rate for outcomes better than expected and one for the rest (Doll et al., 2011)."""

    parameters = {"alpha_gain": RATE, "alpha_loss": RATE, "gamma": GAMMA}
    initial_value = 0.5
    source: ClassVar[str | None] = "Doll et al., 2011"

    def rate(self, state: State, trial: Trial, p: Values, delta: np.ndarray) -> np.ndarray:
        return np.where(delta > 0, p.alpha_gain, p.alpha_loss)


class PearceHall(DeltaRule):
    """Each option's rate follows its recent unsigned errors.

    After Pearce and Hall (1980) and Li et al. (2011).
    """

    parameters = {"associability": RATE, "eta": RATE, "kappa": RATE, "gamma": GAMMA}

    def start(self, state: State, trial: Trial, p: Values) -> None:
        state.associability = p.associability + np.zeros_like(state.q)

    def rate(self, state: State, trial: Trial, p: Values, delta: np.ndarray) -> np.ndarray:
        associability = state.associability[trial.chosen]
        state.associability[trial.chosen] = associability + p.eta * (np.abs(delta) - associability)
        return np.minimum(p.kappa * associability, 1)


class Kalman(DeltaRule):
    """The rate is the Kalman gain for values that drift.

    Variances are in units of the outcomes' noise variance.
    """

    parameters = {
        "initial_variance": Parameter(0.01, 100, log=True),
        "drift_variance": Parameter(0.0001, 10, log=True),
        "gamma": GAMMA,
    }

    def start(self, state: State, trial: Trial, p: Values) -> None:
        state.variance = p.initial_variance + np.zeros_like(state.q)

    def rate(self, state: State, trial: Trial, p: Values, delta: np.ndarray) -> np.ndarray:
        variance = state.variance[trial.chosen]
        gain = variance / (variance + 1)
        state.variance[trial.chosen] = gain
        state.variance += p.drift_variance
        return gain
