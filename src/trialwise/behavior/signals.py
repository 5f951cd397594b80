"""What a model declares about the trial-wise signals that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from trialwise.errors import require
from trialwise.expressions import names_in

Moment = Literal["choice", "outcome"]
Kind = Literal["prediction_error", "learning_rate", "other"]


class Rival(NamedTuple):
    """Another reason for an effect: a formula of trial columns, or None for time on task."""

    label: str
    formula: str | None


TIME_ON_TASK = Rival("time on task", None)


class Parts(NamedTuple):
    """The two trial columns whose difference is a prediction error."""

    outcome: str
    expectation: str


@dataclass(frozen=True, init=False)
class Signal:
    """A trial-wise quantity that a model gives, and how it is to be checked.

    A model lists its signals by name in `signals`. Recovery, the robustness checks and the
    calibration of group tests work from these declarations, and never from a signal's name.

    Parameters
    ----------
    moment : {"outcome", "choice"}, default "outcome"
        When in the trial it exists. A signal of the outcome comes from the model's `learn`, and is
        absent without feedback. A signal of the choice comes from its `at_choice`.
    description : str, optional
        For the trial table's sidecar.
    rivals : sequence of str, optional
        Trial columns or formulas, such as "abs(delta)", or "time on task". The signal's effect in
        a region must survive each of them in the model.
    calibrated : bool, default False
        Whether the signal's shape hinges on parameters that choices pin down poorly. Comparisons
        of groups then allow for its being fitted better in one of them.
    parts : (str, str), optional
        The outcome and the expectation whose difference it is. See `Signal.prediction_error`.
    kind : {"other", "prediction_error", "learning_rate"}, default "other"
        The question under which the report lists its checks.

    References
    ----------
    Behrens, Hunt, Woolrich and Rushworth (2008). Associative learning of social value. Nature,
    456, 245-249. It tests a prediction error by its two parts.

    Examples
    --------
    >>> from trialwise import Signal
    >>> signals = {
    ...     "pe": Signal.prediction_error(outcome="reward", expectation="value"),
    ...     "gain": Signal.learning_rate(error="pe"),
    ...     "value": Signal("choice", rivals=["amount", "delay"]),
    ... }
    >>> [rival.label for rival in signals["gain"].rivals]
    ['time on task', '|pe|']
    """

    moment: Moment
    description: str
    rivals: tuple[Rival, ...]
    calibrated: bool
    parts: Parts | None
    kind: Kind

    def __init__(
        self,
        moment: Moment = "outcome",
        description: str = "A signal of the model.",
        *,
        rivals: Sequence[str | Rival] = (),
        calibrated: bool = False,
        parts: tuple[str, str] | None = None,
        kind: Kind = "other",
    ) -> None:
        require("moment of a trial called", [moment], ["choice", "outcome"])
        listed = [rivals] if isinstance(rivals, str) else rivals
        vars(self).update(
            moment=moment,
            description=description,
            rivals=tuple(map(_as_rival, listed)),
            calibrated=calibrated,
            parts=Parts(*parts) if parts else None,
            kind=kind,
        )

    @property
    def columns(self) -> list[str]:
        """The trial columns that its checks read."""
        formulas = [rival.formula for rival in self.rivals if rival.formula]
        return [*(self.parts or ()), *(name for x in formulas for name in names_in(x))]

    @classmethod
    def prediction_error(cls, outcome: str = "reward", expectation: str = "value") -> Self:
        """Declare an outcome minus its expectation.

        A region that codes it must follow both, in opposite directions.

        Parameters
        ----------
        outcome : str, default "reward"
            The trial column of what happened.
        expectation : str, default "value"
            The trial column of what was expected.

        Returns
        -------
        Signal
        """
        parts = (outcome, expectation)
        return cls("outcome", "The prediction error.", parts=parts, kind="prediction_error")

    @classmethod
    def learning_rate(cls, error: str = "delta") -> Self:
        """Declare a learning rate, which is calibrated.

        Its rivals are time on task and the size of the error, both of which it tends to follow.

        Parameters
        ----------
        error : str, default "delta"
            The trial column of the prediction error.

        Returns
        -------
        Signal
        """
        rivals = [TIME_ON_TASK, Rival(f"|{error}|", f"abs({error})")]
        return cls(
            "outcome", "The learning rate.", rivals=rivals, calibrated=True, kind="learning_rate"
        )


def _as_rival(rival: str | Rival) -> Rival:
    if isinstance(rival, Rival):
        return rival
    if rival == TIME_ON_TASK.label:
        return TIME_ON_TASK
    names_in(rival)  # refuses what is no formula
    return Rival(rival, rival)


# What these names mean in every model that does not say otherwise, and in values made elsewhere.
STANDARD = {
    "delta": Signal.prediction_error(),
    "alpha": Signal.learning_rate(),
    "value": Signal("choice", "The value of the option or cue, before the outcome."),
}
