"""What a learning model is: parameters, a choice rule and an update rule."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np

from trialwise.behavior.arrays import Trial
from trialwise.errors import InputError, require

State = SimpleNamespace
Values = SimpleNamespace
Series = dict[str, np.ndarray]


@dataclass(frozen=True)
class Parameter:
    """The range of a parameter. With `log`, it is searched and averaged on a logarithmic scale."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not -np.inf < self.low < self.high < np.inf:
            raise InputError(
                f"bounds [{self.low}, {self.high}] must be finite, the lower one first."
            )
        if self.log and self.low <= 0:
            raise InputError(f"the lower bound {self.low} is on a log scale. Use a number above 0.")

    def at(self, share: np.ndarray) -> np.ndarray:
        """The value that lies a share of the way from the lower bound to the upper."""
        if self.log:
            return self.low * (self.high / self.low) ** share
        return self.low + (self.high - self.low) * share


class LearningModel:
    """Base of every model. A subclass lists its `parameters` and defines `learn`.

    One rule serves fitting, replay and simulation, because it runs on many people and many parameter sets
    at once. Each parameter `p.name` has shape (people, sets), the values `state.q` have shape
    (options, people, sets), and whatever `trial` holds broadcasts against them.

    Parameters
    ----------
    bounds : {name: (low, high)}, in place of the model's own.
    fixed : {name: value} of parameters that are not fitted.
    initial_value : the value that every option starts with.
    stickiness : add a parameter for repeating the last choice.
    **options : any of the alternatives that the class lists in `variants`.
    """

    parameters: Mapping[str, Parameter] = {}
    initial_value: float = 0.0
    variants: ClassVar[Mapping[str, Sequence[Any]]] = {}  # the first alternative is the default
    needs: ClassVar[Sequence[str]] = ()  # trial columns that the model makes no sense without
    reward_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    def __init__(
        self,
        *,
        bounds: Mapping[str, Sequence[float]] | None = None,
        fixed: Mapping[str, float] | None = None,
        initial_value: float | None = None,
        stickiness: bool = False,
        **options: Any,
    ) -> None:
        self.name = "".join(
            f"_{c.lower()}" if c.isupper() else c for c in type(self).__name__
        ).lstrip("_")
        self.parameters = dict(self.parameters)
        self.bounds, self.fixed, self.stickiness = dict(bounds or {}), dict(fixed or {}), stickiness
        if stickiness:
            self.parameters["stickiness"] = Parameter(-5, 5)
            self.name += "+stickiness"
        if initial_value is not None:
            self.initial_value = initial_value
        require(f"parameter of {self.name} called", [*self.bounds, *self.fixed], self.parameters)
        require(f"option of {self.name} called", options, self.variants)
        for name, (low, high) in self.bounds.items():
            self.parameters[name] = replace(self.parameters[name], low=low, high=high)
        for name, value in options.items():
            require(f"{name} called", [value], self.variants[name])
        self.options = {name: allowed[0] for name, allowed in self.variants.items()} | options

    @property
    def free(self) -> dict[str, Parameter]:
        """The parameters that are fitted."""
        return {name: bounds for name, bounds in self.parameters.items() if name not in self.fixed}

    def fixing(self, **values: float) -> Self:
        """A copy in which these parameters are fixed too."""
        model = copy(self)
        model.fixed = values | self.fixed
        return model

    def partial_fits(self) -> list["LearningModel"]:
        """The models that are fitted in its place, and whose results are averaged. Usually itself alone."""
        return [self]

    def start(self, state: State, trial: Trial, p: Values) -> None:
        """Add whatever else the learner remembers to `state`, which already holds `q`."""

    def utilities(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        """What the softmax compares, for each option on offer: shape (offered, people, sets)."""
        return p.gamma * state.q[trial.offered]

    def log_probabilities(self, state: State, trial: Trial, p: Values) -> np.ndarray:
        """Log probability of choosing each option on offer: shape (offered, people, sets)."""
        utilities = self.utilities(state, trial, p)
        if self.stickiness:
            utilities = utilities + p.stickiness * trial.is_repeat
        if trial.padding is not None:
            utilities = utilities + trial.padding
        utilities = utilities - utilities.max(axis=0)
        utilities -= np.log(np.exp(utilities).sum(axis=0))
        return utilities

    def learn(self, state: State, trial: Trial, p: Values) -> Series:
        """Update `state` from the outcome, and return this trial's series, such as delta and alpha."""
        raise NotImplementedError(
            f"{type(self).__name__} must define learn(self, state, trial, p)."
        )
