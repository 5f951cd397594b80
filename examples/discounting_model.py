"""Delay discounting, with nothing to learn. The choice 1 is the later amount."""

import numpy as np

from trialwise import LearningModel, Parameter, Signal


class Discounting(LearningModel):
    parameters = {"k": Parameter(0.0001, 1, log=True), "gamma": Parameter(0.01, 20, log=True)}
    signals = {"later_value": Signal("choice", rivals=["amount", "delay"])}

    def at_choice(self, state, trial, p):
        return {"later_value": trial["amount"] / (1 + p.k * trial["delay"])}

    def values(self, state, trial, p):
        later = self.at_choice(state, trial, p)["later_value"]
        return np.where(trial.is_option(1), later, trial["sooner_amount"])
