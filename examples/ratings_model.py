"""A learner whose values show in ratings. [trials] names `state`, `reward` and `response`."""

from trialwise import LearningModel, Parameter


class Rater(LearningModel):
    """Each cue's expectation follows its outcomes. The line to the ratings is added for you."""

    response = "number"
    parameters = {"alpha": Parameter(0.001, 1)}

    def learn(self, state, trial, p):
        delta = trial.reward - state.q[trial.chosen]
        state.q[trial.chosen] += p.alpha * delta
        return {"delta": delta}
