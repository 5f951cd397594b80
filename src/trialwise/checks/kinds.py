"""The robustness checks, and the part that each refit plays in its check."""

from enum import StrEnum, auto


class Check(StrEnum):
    """In the order of the output table."""

    PREDICTION_ERROR = auto()
    LEARNING_RATE = auto()
    RIVALS = auto()
    PARAMETERS = auto()
    MODEL = auto()
    SCALE = auto()
    COLLINEARITY = auto()


class Role(StrEnum):
    """What an effect is. Each goes with a subject: a column, rival, variant or pair of groups."""

    OUTCOME = auto()  # a prediction error's first part, fitted in its place
    EXPECTATION = auto()  # its second
    BESIDE_RIVAL = auto()  # the signal, with a rival in the model
    RIVAL = auto()  # that rival
    VARIANT = auto()  # the signal under other parameters or another model
    HELD_OUT = auto()  # another model's gain in log-likelihood on held-out runs
    RAW = auto()  # the main fit, in the modulator's units and weighted by precision
    Z_SCORED = auto()  # the main fit, per SD of the modulator and unweighted


SCALES = {Role.RAW: "raw, weighted", Role.Z_SCORED: "z-scored, plain"}
EVERYONE = ""  # the subject of a test of the mean


def describe_effect(role: Role, subject: str, signal: str) -> str:
    """The `term` of an effect in the output table."""
    if role == Role.BESIDE_RIVAL:
        return f"{signal} beside {subject}"
    if role == Role.HELD_OUT:
        return f"held-out fit of {subject}"
    if role in SCALES:
        return SCALES[role] if subject == EVERYONE else f"{SCALES[role]}: {subject}"
    return subject
