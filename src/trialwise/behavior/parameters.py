"""A model's parameters: their ranges, and their values while it runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from trialwise.errors import InputError, listing

Sets = Mapping[str, np.ndarray]  # each free parameter's values, shape (people, sets)


@dataclass(frozen=True)
class Parameter:
    """The range of a model's parameter.

    Parameters
    ----------
    low, high : float
        The bounds within which it is fitted.
    log : bool, default False
        Search and average it on a logarithmic scale, as suits a range of several powers of ten.

    Examples
    --------
    >>> from trialwise import Parameter
    >>> Parameter(0, 1).at(0.25), Parameter(0.1, 10, log=True).at(0.5)
    (0.25, 1.0)
    """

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

    def at(self, share: Any) -> Any:
        """The value that lies a share of the way from the lower bound to the upper.

        Parameters
        ----------
        share : float or ndarray
            From 0 to 1.

        Returns
        -------
        float or ndarray
            In the shape of `share`.
        """
        if self.log:
            return self.low * (self.high / self.low) ** share
        return self.low + (self.high - self.low) * share


def middle_sets(parameters: Mapping[str, Parameter], n_people: int) -> Sets:
    """Everyone in the middle of each range, for trying a model out."""
    return {name: np.full((n_people, 1), bounds.at(0.5)) for name, bounds in parameters.items()}


class UnitScaled(Parameter):
    """The range of an inverse temperature that was chosen for rewards of about 1."""


@dataclass(frozen=True)
class Standardised(Parameter):
    """A range in SDs of each person's own responses. That of a level lies around their mean."""

    is_level: bool = False


class MissingParameter(InputError, AttributeError):
    """A model read a parameter that it does not have."""

    def __init__(self, message: str, parameter: str = "") -> None:
        super().__init__(message)
        self.parameter = parameter


class Values(SimpleNamespace):
    """The parameters as attributes, each of shape (people, sets)."""

    def __getattr__(self, name: str) -> np.ndarray:
        raise MissingParameter(
            f"the model reads p.{name}, and its parameters are {listing(vars(self))}. List it in "
            "`parameters`. A model for a task without choices keeps a gamma only if its class "
            "sets `response`.",
            name,
        )
