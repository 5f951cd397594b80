"""What every fitter starts from."""

import numpy as np

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.fitting.coordinates import make_objective
from trialwise.behavior.fitting.importance import sample_likelihood
from trialwise.behavior.fitting.search import Points, maximise
from trialwise.behavior.model import LearningModel
from trialwise.errors import InputError, listing

MOST_PARAMETERS = 20


class Likelihood:
    """Everyone's likelihood under one model, with importance `samples` and its `maximum`.

    Information criteria need the maximum whatever the fitter, and the samples lead to it.
    """

    def __init__(self, model: LearningModel, arrays: TrialArrays, seed: int) -> None:
        k = len(model.free)
        if k > MOST_PARAMETERS:
            raise InputError(
                f"{model.name} has {k} free parameters, and the limit is {MOST_PARAMETERS}. Fix "
                "some."
            )
        self.model = model
        self.arrays = arrays
        self.rng = np.random.default_rng(seed)
        self.exact = make_objective(model, arrays)
        # Single precision is ample for weighing samples, and twice as fast.
        self.rough = make_objective(model, arrays, np.float32)
        n_rounds = max(k, 2) * model.response_model.sampling_rounds
        self.samples = sample_likelihood(self.rough, arrays.n_people, k, n_rounds, self.rng)
        self._refuse_impossible()
        sampled = Points(self.samples.z, self.samples.log_likelihood)
        self.maximum = maximise(self.exact, self.rough, sampled, self.rng)

    def _refuse_impossible(self) -> None:
        is_impossible = ~np.isfinite(self.samples.log_weight.max(axis=1))
        if is_impossible.any():
            who = self.arrays.table["participant_id"].iloc[self.arrays.row[0, is_impossible]]
            raise InputError(
                f"{self.model.name} gives {listing(who)} no finite likelihood. Check for gaps in "
                "the columns that it reads."
            )
