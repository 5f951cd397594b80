"""What a model is: parameters, values, a rule for responding and a rule for learning."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np

from trialwise.behavior.parameters import Parameter, Values
from trialwise.behavior.signals import Signal
from trialwise.behavior.trial import Trial
from trialwise.errors import require
lazy from trialwise.behavior.responses.base import Response

State = SimpleNamespace
Series = dict[str, np.ndarray]
Bounds = Mapping[str, Sequence[float]]

STICKY = "+stickiness"
WORD_START = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"  # in TDLearner, only before the L


class LearningModel:
    """Base of every model. A subclass lists its `parameters`, and defines `learn` or `values`.

    One rule serves fitting, replay and simulation, because it runs on many people and many
    parameter sets at once. Each parameter `p.name` has shape (people, sets), the values `state.q`
    have shape (options, people, sets), and whatever `trial` holds broadcasts against them.

    Parameters
    ----------
    bounds : dict of str to (float, float), optional
        Ranges in place of the model's own.
    fixed : dict of str to float, optional
        The values of parameters that are not fitted.
    initial_value : float, optional
        The value that every option or cue starts with.
    stickiness : bool, default False
        Add a parameter for repeating the last choice.
    **options : str
        Any of the alternatives that the class lists in `variants`.

    Attributes
    ----------
    parameters : dict of str to Parameter
        Those of the model. A response adds its own, such as the noise of a rating.
    response : {"choice", "number", "nothing"}, optional
        What a person gives. By default it is what the trials have a column for.
    signals : dict of str to Signal
        What `learn` and `at_choice` return, and how it is checked. `delta`, `alpha` and `value`
        are known without a declaration.
    variants : dict of str to sequence
        The model's options, each with its alternatives. The first is the default.
    needs : sequence of str
        Trial columns that the model makes no sense without.
    reward_range : (float, float)
        The rewards for which it is defined.
    source : str, optional
        Where it was published, for the report's methods.

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import LearningModel, Parameter, fit_behavior
    >>> class Conditioning(LearningModel):
    ...     parameters = {"alpha": Parameter(0, 1)}
    ...
    ...     def learn(self, state, trial, p):
    ...         delta = trial.reward - state.q[trial.chosen]
    ...         state.q[trial.chosen] += p.alpha * delta
    ...         return {"delta": delta}
    >>> trials = pd.DataFrame({"participant_id": "a", "state": "tone", "reward": [1, 1, 0]})
    >>> fit_behavior(trials, Conditioning, fixed={"alpha": 0.5}).trials["delta"].tolist()
    [1.0, 0.5, -0.75]
    """

    parameters: Mapping[str, Parameter] = {}
    initial_value: float = 0.0
    response: ClassVar[str | None] = None
    signals: ClassVar[Mapping[str, Signal]] = {}
    variants: ClassVar[Mapping[str, Sequence[Any]]] = {}
    needs: ClassVar[Sequence[str]] = ()
    reward_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    source: ClassVar[str | None] = None
    response_model: Response  # there once `responses.binding.bind` has met the trials

    def __init__(
        self,
        *,
        bounds: Bounds | None = None,
        fixed: Mapping[str, float] | None = None,
        initial_value: float | None = None,
        stickiness: bool = False,
        **options: Any,
    ) -> None:
        self.name = re.sub(WORD_START, "_", type(self).__name__).lower().lstrip("_")
        self.bounds = dict(bounds or {})
        self.fixed = dict(fixed or {})
        self.stickiness = stickiness
        parameters = dict(self.parameters)
        if stickiness:
            parameters["stickiness"] = Parameter(-5, 5)
            self.name += STICKY
        self.parameters = _within(parameters, self.bounds)
        if initial_value is not None:
            self.initial_value = initial_value
        require(f"option of {self.name} called", options, self.variants)
        for name, value in options.items():
            require(f"{name} called", [value], self.variants[name])
        self.options = {name: allowed[0] for name, allowed in self.variants.items()} | options

    def start(self, state: State, trial: Trial, p: Values) -> None:
        """Add whatever else the learner remembers to `state`, which already holds `q`.

        Parameters
        ----------
        state : namespace
            What the learner remembers. Its arrays end in the axes (people, sets).
        trial : Trial
            The first trial, or the first after a reset.
        p : namespace
            The parameters.
        """

    def values(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        """What each option on offer is worth. By default, that is what has been learnt.

        Parameters
        ----------
        state, trial, p : namespace
            As for `start`.

        Returns
        -------
        ndarray of shape (offered, people, sets)
            Without choices, the cue is the one thing on offer.
        """
        return state.q[trial.offered]

    def utilities(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        """What the softmax compares. By default, gamma times the values.

        Parameters
        ----------
        state, trial, p : namespace
            As for `start`.

        Returns
        -------
        ndarray of shape (offered, people, sets)
        """
        return p.gamma * self.values(state, trial, p)

    def log_probabilities(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        """The choice rule. By default, a softmax of the utilities.

        Parameters
        ----------
        state, trial, p : namespace
            As for `start`.

        Returns
        -------
        ndarray of shape (offered, people, sets)
            The logarithms of probabilities that sum to 1 over the offer.
        """
        utilities = self.utilities(state, trial, p)
        if self.stickiness:
            utilities = utilities + p.stickiness * trial.is_repeat
        padding = trial.padding
        if padding is not None:
            utilities = utilities + padding
        utilities = utilities - utilities.max(axis=0)
        utilities -= np.log(np.exp(utilities).sum(axis=0))
        return utilities

    def at_choice(self, state: State, trial: Trial, p: Values) -> Series:
        """The signals that exist before the outcome, besides `value`.

        Parameters
        ----------
        state, trial, p : namespace
            As for `start`. The state must stay as it is.

        Returns
        -------
        dict of str to ndarray of shape (people, sets)
            Each becomes a column of the trial table.
        """
        return {}

    def learn(self, state: State, trial: Trial, p: Values) -> Series:
        """Update `state` from the outcome. A model that learns nothing leaves this out.

        Parameters
        ----------
        state, trial, p : namespace
            As for `start`.

        Returns
        -------
        dict of str to ndarray of shape (people, sets)
            The signals of the outcome, such as delta. Each becomes a column of the trial table.
        """
        return {}

    def partial_fits(self) -> list[LearningModel]:
        """The models that are fitted in its place, and whose results are averaged.

        Returns
        -------
        list of LearningModel
            Usually itself alone.
        """
        return [self]

    @property
    def free(self) -> dict[str, Parameter]:
        """The parameters that are fitted."""
        return {name: bounds for name, bounds in self.parameters.items() if name not in self.fixed}

    def varied(
        self,
        parameters: Mapping[str, Parameter] | None = None,
        bounds: Bounds | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> Self:
        """A copy with other settings.

        Parameters
        ----------
        parameters : dict of str to Parameter, optional
            In place of its own.
        bounds : dict of str to (float, float), optional
            Besides those that it has been given.
        fixed : dict of str to float, optional
            In place of those that it has been given.

        Returns
        -------
        LearningModel
        """
        model = copy(self)
        model.bounds = {**self.bounds, **(bounds or {})}
        model.fixed = dict(self.fixed if fixed is None else fixed)
        model.parameters = _within(
            self.parameters if parameters is None else parameters, model.bounds
        )
        return model


def defines(model: LearningModel, method: str) -> bool:
    """Whether a model has a method of its own in place of the base class's."""
    return getattr(type(model), method) is not getattr(LearningModel, method)


def _within(parameters: Mapping[str, Parameter], bounds: Bounds) -> dict[str, Parameter]:
    limited = dict(parameters)
    for name in limited.keys() & bounds.keys():
        low, high = bounds[name]
        limited[name] = Parameter(low, high, limited[name].log)
    return limited
