"""What every fitter starts from."""

import numpy as np

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.fitting.coordinates import fold, make_objective
from trialwise.behavior.fitting.importance import ImportanceSamples, Sampler
from trialwise.behavior.fitting.search import Points, differentiate, maximise
from trialwise.behavior.gaps import refuse_gaps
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
        sampler = Sampler(self.rough, arrays.n_people, k, self.rng)
        self._refuse_impossible(sampler.samples)
        sampler.adapt(max(k, 2))
        sampled = Points(sampler.samples.z, sampler.samples.log_likelihood)
        self.maximum = maximise(self.exact, self.rough, sampled, self.rng)
        if model.response_model.is_sharp:
            peak = fold(self.maximum.z)
            _, _, hessian = differentiate(self.exact, arrays.people, peak)
            sampler.resolve_peak(self.exact, peak, hessian[:, 0])
        self.samples = sampler.samples

    def _refuse_impossible(self, samples: ImportanceSamples) -> None:
        is_impossible = ~np.isfinite(samples.log_weight.max(axis=1))
        if is_impossible.any():
            refuse_gaps(self.arrays)
            who = self.arrays.table["participant_id"].iloc[self.arrays.row[0, is_impossible]]
            raise InputError(
                f"{self.model.name} gives {listing(who)} no finite likelihood. Check its "
                "equations for overflows and divisions by zero."
            )
