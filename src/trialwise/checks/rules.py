"""When each check passes, and the sentence that says so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from trialwise.behavior.signals import Parts
from trialwise.checks.kinds import EVERYONE, SCALES, Check, Role
from trialwise.errors import listing
from trialwise.group.significance import SIGNIFICANCE

IN_WORDS = {"value": "expected value"}  # columns whose names alone would be unclear in a sentence


class Result(StrEnum):
    PASS = auto()
    FAIL = auto()
    OPEN = auto()


class Ruling(NamedTuple):
    """`doubts` are the tests that a failure bears on: EVERYONE's mean, or differences of groups."""

    result: Result
    sentence: str
    doubts: tuple[str, ...] = ()


class Tested(NamedTuple):
    """The group test of one refitted effect."""

    role: Role
    subject: str
    estimate: float
    p: float

    @property
    def direction(self) -> int:
        """+1 or -1 for a significant effect, and otherwise 0."""
        return int(np.sign(self.estimate)) if self.p < SIGNIFICANCE else 0


@dataclass(frozen=True)
class Evidence:
    """One check of one signal in one region. `main` is the direction of the main fit's effect."""

    signal: str
    parts: Parts | None
    main: int
    tests: Sequence[Tested]

    def directions(self, role: Role) -> dict[str, int]:
        """By subject."""
        return {test.subject: test.direction for test in self.tests if test.role == role}


def _fail(sentence: str) -> Ruling:
    return Ruling(Result.FAIL, sentence, (EVERYONE,))


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _prediction_error(evidence: Evidence) -> Ruling:
    """Both parts must act, in opposite directions."""
    assert evidence.parts
    both = _capitalised(" and ".join(IN_WORDS.get(part, part) for part in evidence.parts))
    directions = {test.role: test.direction for test in evidence.tests}
    if len(directions) < 2:
        return Ruling(Result.OPEN, f"{both} cannot be estimated apart in this design.")
    numbers = ", ".join(f"{x.subject} {x.estimate:+.2g} (p = {x.p:.2g})" for x in evidence.tests)
    if directions[Role.OUTCOME] * directions[Role.EXPECTATION] < 0:
        return Ruling(
            Result.PASS,
            f"{both} act in opposite directions, as a prediction error requires: {numbers}.",
        )
    if not evidence.main:
        return Ruling(
            Result.OPEN, f"There is no effect of {evidence.signal} to explain: {numbers}."
        )
    return _fail(
        f"{both} do not both act, in opposite directions, so this is not shown to be a prediction "
        f"error: {numbers}."
    )


def _rivals(evidence: Evidence) -> Ruling:
    """The effect must stay beside each rival. It fails only if a rival takes its place."""
    signal = evidence.signal
    of_rival = evidence.directions(Role.RIVAL)
    beside = evidence.directions(Role.BESIDE_RIVAL)
    rivals = [rival for rival in of_rival if rival in beside]
    if not evidence.main:
        return Ruling(Result.OPEN, f"There is no effect of {signal} to explain.")
    if not rivals:
        return Ruling(Result.OPEN, f"No rival of {signal} can be estimated in this design.")
    lost_to = [rival for rival in rivals if beside[rival] != evidence.main]
    winners = [rival for rival in lost_to if of_rival[rival]]
    if winners:
        return _fail(
            f"The effect of {signal} goes when {' or '.join(winners)} is in the model, and the "
            "rival's stays."
        )
    if lost_to:
        return Ruling(
            Result.OPEN,
            f"{_capitalised(signal)} cannot be told apart from {' or '.join(lost_to)}: fitted "
            "together, neither is significant.",
        )
    return Ruling(
        Result.PASS, f"The effect of {signal} survives {' and '.join(rivals)} in the model."
    )


def _parameters(evidence: Evidence) -> Ruling:
    """The effect must hold at every setting."""
    directions = evidence.directions(Role.VARIANT)
    n_settings = len(directions)
    if not evidence.main:
        n_effects = sum(direction != 0 for direction in directions.values())
        return Ruling(
            Result.OPEN,
            f"There is no effect at the fitted parameters, and one at {n_effects} of {n_settings} "
            "other settings.",
        )
    lost = [setting for setting, direction in directions.items() if direction != evidence.main]
    if lost:
        return _fail(
            f"The effect holds at {n_settings - len(lost)} of {n_settings} other settings, and not "
            f"with {listing(lost, 4)}."
        )
    return Ruling(
        Result.PASS,
        f"The effect holds at all {n_settings} other settings of the parameters, so it does not "
        "hinge on their fit.",
    )


def _model(evidence: Evidence) -> Ruling:
    """The effect must hold under each other model, and none may predict held-out runs better."""
    effects = evidence.directions(Role.VARIANT)
    ranking = _rank_models(evidence.directions(Role.HELD_OUT))
    if not evidence.main:
        return Ruling(
            Result.OPEN, f"There is no effect under the main model, and {ranking.sentence}."
        )
    if not effects:
        sentence = f"No other model has a varying form of this modulator, and {ranking.sentence}."
        return ranking._replace(sentence=sentence)
    lost = [model for model, direction in effects.items() if direction != evidence.main]
    if lost:
        return _fail(f"The effect does not hold under {listing(lost)}, and {ranking.sentence}.")
    sentence = f"The effect holds under {listing(effects)}, and {ranking.sentence}."
    return _fail(sentence) if ranking.result is Result.FAIL else Ruling(Result.PASS, sentence)


def _rank_models(gains: dict[str, int]) -> Ruling:
    """How the main model predicts held-out runs, as a clause, from each other model's gain."""
    better = [model for model, direction in gains.items() if direction > 0]
    tied = [model for model, direction in gains.items() if direction == 0]
    if not gains:
        return Ruling(Result.OPEN, "one run allows no cross-validation")
    if better:
        return _fail(f"{listing(better)} predicts held-out runs better than the main model")
    if tied:
        return Ruling(Result.OPEN, f"held-out runs do not tell the main model from {listing(tied)}")
    return Ruling(Result.PASS, "the main model predicts held-out runs best")


def _scale(evidence: Evidence) -> Ruling:
    """The mean and each difference of groups must come out alike on both scales."""
    raw = evidence.directions(Role.RAW)
    z_scored = evidence.directions(Role.Z_SCORED)
    scales = f"{SCALES[Role.RAW]} and the {SCALES[Role.Z_SCORED]}"
    differing = tuple(groups for groups in raw if raw[groups] != z_scored.get(groups))
    if not differing:
        return Ruling(Result.PASS, f"The {scales} tests agree.")
    which = listing("the mean" if groups == EVERYONE else groups for groups in differing)
    sentence = f"The result for {which} depends on the scale: the {scales} test disagree."
    return Ruling(Result.FAIL, sentence, differing)


RULES: dict[Check, Callable[[Evidence], Ruling]] = {
    Check.PREDICTION_ERROR: _prediction_error,
    Check.LEARNING_RATE: _rivals,
    Check.RIVALS: _rivals,
    Check.PARAMETERS: _parameters,
    Check.MODEL: _model,
    Check.SCALE: _scale,
}
