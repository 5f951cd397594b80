"""How an instruction about one option shapes learning or choice (Doll et al., 2011)."""

import numpy as np

from trialwise.behavior.model import LearningModel, Series, State
from trialwise.behavior.models.delta_rules import GAMMA, RATE, DualRate
from trialwise.behavior.parameters import Parameter, Values
from trialwise.behavior.trial import Trial

FACTOR = Parameter(1, 10, log=True)
SHARE = Parameter(0, 1)


def chose_instructed(trial: Trial) -> np.ndarray:
    """Shape (people, 1)."""
    return trial.is_instructed[trial.picked]


class InstructedBias(DualRate):
    """Confirmation bias: the instructed option's gains count for more, and its losses for less."""

    parameters = {**DualRate.parameters, "alpha_ia": FACTOR, "alpha_id": FACTOR}
    variants = {"factors": ("separate", "joint")}
    needs = ("instructed",)

    def partial_fits(self) -> list[LearningModel]:
        if self.options["factors"] == "joint" or {"alpha_ia", "alpha_id"} & set(self.fixed):
            return [self]
        return [self.varied(fixed=self.fixed | {name: 1}) for name in ("alpha_id", "alpha_ia")]

    def rate(self, state: State, trial: Trial, p: Values, delta: np.ndarray) -> np.ndarray:
        instructed = chose_instructed(trial)
        if not instructed.any():
            return super().rate(state, trial, p, delta)
        gain = np.where(instructed, np.minimum(p.alpha_ia * p.alpha_gain, 1), p.alpha_gain)
        loss = np.where(instructed, p.alpha_loss / p.alpha_id, p.alpha_loss)
        return np.where(delta > 0, gain, loss)


class EpsilonGreedy(InstructedBias):
    """The bias model, but greedy in tests of the instructed option, bar a share of guesses."""

    parameters = {**InstructedBias.parameters, "epsilon": SHARE}

    def log_probabilities(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        softmax = super().log_probabilities(state, trial, p)
        applies = ~trial.feedback & trial.is_instructed.any(axis=0)
        if not applies.any():
            return softmax
        values = np.where(trial.is_offered, state.q[trial.offered], -np.inf)
        best = values == values.max(axis=0)
        greedy = (1 - p.epsilon) * best / best.sum(axis=0)
        guess = p.epsilon * trial.is_offered / trial.is_offered.sum(axis=0)
        return np.where(applies, np.log(greedy + guess), softmax)


class Override(DualRate):
    """Values are learnt correctly, but with probability w the instruction decides.

    This is trialwise's own model: in Doll et al. (2011), override is a hypothesis about a neural
    network.
    """

    parameters = {**DualRate.parameters, "w": Parameter(0, 0.999)}
    source = None
    needs = ("instructed",)

    def log_probabilities(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        w = p.w * trial.is_instructed.any(axis=0)
        free = super().log_probabilities(state, trial, p) + np.log1p(-w)
        return np.where(trial.is_instructed, np.log(w + np.exp(free)), free)


class BetaLearner(LearningModel):
    """Each option's chance of a reward has a beta distribution, which decays towards uniform."""

    parameters = {"lambda_gain": SHARE, "lambda_loss": SHARE, "gamma": GAMMA}
    needs = ("instructed",)
    reward_range = (0, 1)
    source = "Doll et al., 2011"

    def start(self, state: State, trial: Trial, p: Values) -> None:
        state.b = np.ones_like(state.q)
        state.a = state.b + trial.slots_named_in("instructed") * (getattr(p, "a0", 1) - 1)
        state.q = state.a / (state.a + state.b)

    def learn(self, state: State, trial: Trial, p: Values) -> Series:
        delta = trial.reward - state.q[trial.chosen]
        kept = np.where(trial.reward > 0, p.lambda_gain, p.lambda_loss)
        a = 1 + kept * (state.a[trial.chosen] - 1) + trial.reward
        b = 1 + kept * (state.b[trial.chosen] - 1) + 1 - trial.reward
        state.a[trial.chosen] = a
        state.b[trial.chosen] = b
        state.q[trial.chosen] = a / (a + b)
        return {"delta": delta}


class StrongPrior(BetaLearner):
    """The instructed option starts with a0 - 1 imagined wins."""

    parameters = {**BetaLearner.parameters, "a0": Parameter(1, 100, log=True)}


class HypothesisTesting(BetaLearner):
    """In training, the instructed option is given up once it lies phi SDs below chance."""

    parameters = {**BetaLearner.parameters, "phi": Parameter(0, 10)}

    def utilities(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        q = state.q[trial.offered]
        applies = trial.feedback & trial.is_instructed.any(axis=0)
        if not applies.any():
            return p.gamma * q
        sd = np.sqrt(q * (1 - q) / (state.a[trial.offered] + state.b[trial.offered] + 1))
        return p.gamma * np.where(applies, trial.is_instructed * (q + p.phi * sd - 0.5), q)


class GoNogoOverride(LearningModel):
    """A reduction of Doll's network, in which the prefrontal instruction acts only at the output.

    Dopamine bursts strengthen the chosen option's Go weight and dips its NoGo weight, both in
    proportion to striatal `efficacy`. The striatum votes Go minus NoGo, and `prefrontal` adds a
    vote for the instructed option.
    """

    parameters = {"efficacy": RATE, "prefrontal": Parameter(0, 5), "gamma": GAMMA}
    initial_value = 0.5
    needs = ("instructed",)

    def start(self, state: State, trial: Trial, p: Values) -> None:
        state.go = np.zeros_like(state.q)
        state.nogo = np.zeros_like(state.q)

    def utilities(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        return super().utilities(state, trial, p) + p.prefrontal * trial.is_instructed

    def drive(self, trial: Trial, p: Values) -> np.ndarray | float:
        """The factor by which the chosen option's Go cells are more active, and its NoGo less."""
        return 1.0

    def learn(self, state: State, trial: Trial, p: Values) -> Series:
        delta = trial.reward - state.q[trial.chosen]
        drive = self.drive(trial, p)
        go = state.go[trial.chosen] + np.minimum(p.efficacy * drive, 1) * delta.clip(0)
        nogo = state.nogo[trial.chosen] + p.efficacy / drive * (-delta).clip(0)
        state.go[trial.chosen] = go
        state.nogo[trial.chosen] = nogo
        state.q[trial.chosen] = self.initial_value + go - nogo
        return {"delta": delta, "go": go, "nogo": nogo}


class GoNogoBias(GoNogoOverride):
    """The same circuit, but the instruction reaches the striatum, where it tilts what is learnt."""

    def drive(self, trial: Trial, p: Values) -> np.ndarray:
        return 1 + p.prefrontal * chose_instructed(trial)
