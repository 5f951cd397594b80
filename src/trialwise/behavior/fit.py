"""Fit a model to a trial table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwise.behavior.derived import Formulas
from trialwise.behavior.engine import Replay
from trialwise.behavior.fitting.estimates import estimate, given_sets, take_as_given
from trialwise.behavior.fitting.fitters import FITTERS
from trialwise.behavior.fitting.summary import tabulate
from trialwise.behavior.gains import GainSampler, GainSamples
from trialwise.behavior.layout import Layout
from trialwise.behavior.model import Bounds, LearningModel
from trialwise.behavior.models.catalog import DEFAULT_MODEL, ModelLike, make_model
from trialwise.behavior.parameters import Sets
from trialwise.behavior.responses.binding import bind
from trialwise.behavior.rewards import check_outcomes
from trialwise.behavior.signals import STANDARD, Signal
from trialwise.errors import InputError, as_list, require


@dataclass(frozen=True)
class BehaviorFit:
    """A fitted model.

    Attributes
    ----------
    parameters : pandas.DataFrame
        A row for each person. `fit_behavior` lists the columns.
    trials : pandas.DataFrame
        The input, with the columns named in `series` added.
    series : list of str
        Every trial-wise column that the model gives.
    signals : dict of str to Signal
        Those among them that are declared.
    draws : dict of str to ndarray of shape (people, draws)
        Each parameter's posterior draws, or just its estimates.
    """

    parameters: pd.DataFrame
    trials: pd.DataFrame
    series: list[str]
    signals: dict[str, Signal]
    draws: Sets
    _gain_sampler: GainSampler | None = field(default=None, repr=False)

    def calibration(self, signal: str, derive: Formulas | None = None) -> GainSamples | None:
        """What `compare_groups` needs to compare groups' responses to a fitted signal fairly.

        Parameters
        ----------
        signal : str
            One of `series`, or a name in `derive`.
        derive : dict of str to str, optional
            Formulas for further columns, in order, such as ``{"update": "alpha * delta"}``.

        Returns
        -------
        callable or None
            None if the signal never varies, or if there is no posterior for each person: with
            given parameters, `fit_by` or partial fits.
        """
        require("signal", [signal], [*self.series, *(derive or {})])
        if self._gain_sampler is None:
            return None
        return self._gain_sampler.sample(signal, self.trials, self.series, derive or {})

    @cached_property
    def alpha_calibration(self) -> GainSamples | None:
        """Short for ``calibration("alpha")``; None if the model gives no alpha."""
        return self.calibration("alpha") if "alpha" in self.series else None

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        """`parameters` with a draw for each person. These vary as the population does."""
        people = np.arange(len(self.parameters))
        place = rng.random(len(people))
        drawn = {
            name: values[people, (place * values.shape[1]).astype(int)]
            for name, values in self.draws.items()
        }
        return self.parameters.assign(**drawn)


def fit_behavior(
    trials: pd.DataFrame,
    model: ModelLike = DEFAULT_MODEL,
    method: str = "posterior",
    *,
    bounds: Bounds | None = None,
    fixed: Mapping[str, float] | None = None,
    initial_value: float | None = None,
    options: Sequence[Any] | None = None,
    reset: str | Sequence[str] = (),
    fit_by: str | Sequence[str] = (),
    prior_by: str | None = None,
    parameters: pd.DataFrame | None = None,
    response: str | None = None,
    seed: int = 0,
) -> BehaviorFit:
    """Fit a model to each person's responses, and compute its trial-wise signals.

    Parameters
    ----------
    trials : pandas.DataFrame
        One row for each trial, in the order played, with `participant_id`. What people gave is in
        `choice` (null if missed) or, if it is a number, in `response`. A model that learns needs
        `reward`. Optional: `offered` ("AB" or "A,B"), `state` (a cue with values of its own), the
        flags `missed`, `no_feedback` and `scored`, and whatever else the model reads.
    model : str, LearningModel or its class, default "dynamic_rate"
        A built-in model's name, or your own.
    method : {"posterior", "map", "mle"}, default "posterior"
        The mean under a prior learnt from everyone, the mode under such a prior, or the maximum
        of the likelihood.
    bounds : dict of str to (float, float), optional
        Ranges in place of the model's own.
    fixed : dict of str to float, optional
        The values of parameters that are not fitted.
    initial_value : float, optional
        The value that every option or cue starts with.
    options : sequence, optional
        Every option, if some were never chosen.
    reset : str or list of str, optional
        Columns at whose change the learner starts afresh.
    fit_by : str or list of str, optional
        Columns whose values each get parameters, and a learner, of their own.
    prior_by : str, optional
        A column whose groups each get a prior of their own, for the signals alone.
    parameters : pandas.DataFrame, optional
        Values to replay in place of fitting, with a row for each `participant_id` (and `fit_by`).
    response : {"choice", "number", "nothing"}, optional
        What the model is to explain. By default it is what the model declares, or else `choice`
        or `response`, whichever comes first. Trials with `state` and neither have no response.
    seed : int, default 0
        For the quasi-random samples.

    Returns
    -------
    BehaviorFit
        Its `parameters` has the columns `participant_id`, those of `fit_by`, `model`, `response`
        (unless that is a choice) and one for each parameter. Where there is a response, it also
        has `log_likelihood` (the maximum), `n_trials`, `aic`, `bic`, `at_bound` and `at_chance`.
        Its `trials` gains the model's signals: `value`, `p_choice` or `expected_response`,
        `updated_value`, and whatever the model returns, such as `delta` and `alpha`.

    References
    ----------
    Huys et al. (2011). Disentangling the roles of approach, activation and valence in
    instrumental and Pavlovian responding. PLoS Computational Biology, 7, e1002028. It learns a
    Gaussian prior by EM, as "map" does.

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import fit_behavior, simulate_decks
    >>> people = pd.DataFrame({"participant_id": ["a", "b"], "alpha": [0.2, 0.7], "gamma": 3})
    >>> trials = simulate_decks(people, "rescorla_wagner", n_trials=250)
    >>> fit = fit_behavior(trials, "rescorla_wagner")
    >>> fit.parameters["alpha"].round(1).tolist()
    [0.2, 0.7]
    >>> fit.series
    ['value', 'p_choice', 'delta', 'alpha', 'updated_value']
    """
    layout = Layout(None if options is None else list(options), as_list(reset), as_list(fit_by))
    model = make_model(model, bounds=bounds, fixed=fixed, initial_value=initial_value)
    model = bind(model, trials, layout, response)
    return fit_model(trials, model, layout, method, prior_by, parameters, seed)


def fit_model(
    trials: pd.DataFrame,
    model: LearningModel,
    layout: Layout,
    method: str = "posterior",
    prior_by: str | None = None,
    parameters: pd.DataFrame | None = None,
    seed: int = 0,
) -> BehaviorFit:
    """As `fit_behavior`, for a model that is bound to its response."""
    require("method", [method], FITTERS)
    require("trial column", as_list(prior_by), trials.columns)
    learners, arrays = layout.encode(trials, model.response_model)
    check_outcomes(model, arrays)
    if parameters is not None:
        estimates = take_as_given(model, arrays, given_sets(model, learners, parameters))
    elif not model.free:
        estimates = take_as_given(model, arrays, {})
    else:
        groups = np.zeros(len(learners), int)
        if prior_by:
            groups = pd.factorize(trials[prior_by].iloc[arrays.row[0]])[0]
        estimates = estimate(model, arrays, FITTERS[method], groups, seed)

    gain_sampler = None
    if estimates.samples and not layout.fit_by:
        ids = learners["participant_id"].to_numpy(str)
        at_choice = list(estimates.signals.at_choice)
        gain_sampler = GainSampler(model, arrays, estimates.samples, ids, at_choice)
    series = estimates.signals.series
    return BehaviorFit(
        parameters=tabulate(model, learners, arrays, estimates),
        trials=trials.assign(**series),
        series=list(series),
        signals=_declared(model, estimates.signals),
        draws=estimates.draws,
        _gain_sampler=gain_sampler,
    )


def _declared(model: LearningModel, given: Replay) -> dict[str, Signal]:
    """The signals that a model gives, once they are seen to be those that it declares."""
    for name, signal in model.signals.items():
        is_early = signal.moment == "choice"
        if name not in (given.at_choice if is_early else given.at_outcome):
            source = "`at_choice`, or `values` for the value," if is_early else "`learn`"
            raise InputError(
                f"{model.name} declares the signal {name} at the {signal.moment}, and does not "
                f"give it there. Let {source} return it, or change its `signals`."
            )
    declared = {**STANDARD, **model.signals}
    return {name: signal for name, signal in declared.items() if name in given.series}
