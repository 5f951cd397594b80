"""Passive conditioning. [trials] names `state` and `reward`, and [learning] fixes both rates."""

from trialwise import LearningModel, Parameter, Signal


class Conditioning(LearningModel):
    response = "nothing"
    parameters = {"alpha_shock": Parameter(0, 1), "alpha_safe": Parameter(0, 1)}
    signals = {"pe": Signal.prediction_error(), "surprise": Signal(rivals=["time on task"])}

    def learn(self, state, trial, p):
        pe = trial.reward - state.q[trial.chosen]
        state.q[trial.chosen] += p.alpha_shock * pe.clip(min=0) + p.alpha_safe * pe.clip(max=0)
        return {"pe": pe, "surprise": abs(pe)}
