"""The effects planted in the simulated three-deck study, after Hernaus et al. (2018).

The ventral striatum follows the prediction error, and the dmPFC the learning rate. More of the
dmPFC's fluctuations reach the striatum during the outcomes of learning-rate trials.
"""

from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from trialwise.errors import InputError
from trialwise.glm.terms import Kind, Term
from trialwise.paradigms.reversal.cohort import DURATION, PATIENTS

CENTERS = {  # MNI, in mm
    "vs": [(-10, 8, -10), (10, 9, -10)],
    "dmpfc": [(3, 8, 51)],
    "control": [(-40, -66, 8)],
}
RESTING_COUPLING = 0.4  # the share of the dmPFC's fluctuations that always reaches the striatum
ERROR_TERM = Term(Kind.MODULATOR, "outcome", "delta")
RATE_TERM = Term(Kind.MODULATOR, "outcome", "alpha")
COUPLING_TERM = Term(Kind.INTERACTION)
# The region in which each of the study file's contrasts is planted, and its name in figures.
TARGETS = {ERROR_TERM.name: "vs", RATE_TERM.name: "dmpfc", COUPLING_TERM.name: "vs"}
SHORT_NAMES = {term.name: term.modulator for term in (ERROR_TERM, RATE_TERM)}
CALIBRATED_CONTRAST = RATE_TERM.name


@dataclass(frozen=True)
class Effects:
    """The sizes of the planted effects. `simulate_study` describes each."""

    delta: float = 0.3
    alpha: float = 1.5
    coupling: float = 2.0
    patients: float = 0.4
    spread: float = 0.25
    response: float = 0.5
    noise: float = 0.3

    def __post_init__(self) -> None:
        if not (np.isfinite(astuple(self)).all() and self.noise > 0):
            raise InputError("effects must be finite numbers, and the noise above 0.")


@dataclass(frozen=True)
class RegionActivity:
    """What makes up several copies of one region's series, in percent signal change.

    Attributes
    ----------
    amplitudes : the peak of the response to each event, of shape (events, copies).
    noise_sd : of the region's own noise.
    coupling : the share of the seed's fluctuations that always reaches the region.
    extra_coupling : each copy's further share during the coupled events.
    """

    amplitudes: np.ndarray
    noise_sd: float
    coupling: float = 0.0
    extra_coupling: np.ndarray | float = 0.0


@dataclass(frozen=True)
class Activity:
    """What happens in one run: its events, the SD of a seed's fluctuations, and each region."""

    onsets: np.ndarray
    coupled_onsets: np.ndarray
    duration: float
    seed_sd: float
    n_copies: int
    regions: dict[str, RegionActivity]


def draw_gains(effects: Effects, groups: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    """Each person's own `delta`, `alpha` and `coupling` effects."""
    sizes = {"delta": effects.delta, "alpha": effects.alpha, "coupling": effects.coupling}
    group_factor = np.where(groups == PATIENTS, effects.patients, 1)
    deviations = effects.spread * rng.normal(size=(len(groups), len(sizes)))
    factors = group_factor[:, None] + deviations
    return pd.DataFrame(factors * list(sizes.values()), index=groups.index, columns=list(sizes))


def plant_activity(run: pd.DataFrame, gains: pd.DataFrame, effects: Effects) -> Activity:
    """One run's activity in `vs`, `dmpfc` and `control`, with a copy for each row of `gains`."""
    answered = run[run["choice"].notna()]
    outcome_onsets = answered["onset"].to_numpy()
    onsets = np.concatenate([run["choice_onset"], outcome_onsets])
    silent = np.zeros((len(onsets), len(gains)))

    def following(signal: str) -> np.ndarray:
        amplitudes = silent + effects.response
        amplitudes[len(run) :] += np.outer(answered[signal], gains[signal])
        return amplitudes

    regions = {
        "vs": RegionActivity(
            following("delta"),
            noise_sd=effects.noise,
            coupling=RESTING_COUPLING,
            extra_coupling=gains["coupling"].to_numpy(),
        ),
        "dmpfc": RegionActivity(following("alpha"), noise_sd=effects.noise / 2, coupling=1.0),
        "control": RegionActivity(silent, noise_sd=effects.noise),
    }
    return Activity(
        onsets=onsets,
        coupled_onsets=outcome_onsets[answered["rate_label"].to_numpy() == 1],
        duration=DURATION,
        seed_sd=effects.noise,
        n_copies=len(gains),
        regions=regions,
    )
