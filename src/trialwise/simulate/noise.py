"""Simulated noise and head motion."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from trialwise.io.confounds import MILLIMETRES_PER_UNIT, MOTION

BURN_IN = 50  # samples that are discarded, so that a series does not start at rest
MOTION_STEP = 0.02  # mm; the SD of each parameter's change from one volume to the next
JERK_RATE = 0.02  # the share of volumes with a jerk
JERK_SIZE = 10  # times the usual step


def arma_noise(
    shape: tuple[int, ...], rng: np.random.Generator, a: float = 0.75, b: float = -0.35
) -> np.ndarray:
    """ARMA(1,1) noise of unit variance along the first axis."""
    innovations = rng.normal(size=(BURN_IN + shape[0], *shape[1:]))
    noise = lfilter([1, b], [1, -a], innovations, axis=0)[BURN_IN:]
    return noise * innovation_sd(a, b)


def innovation_sd(a: np.ndarray | float, b: np.floating | float) -> np.ndarray:
    """The SD of the innovations that give an ARMA(1,1) process a variance of 1."""
    return np.sqrt((1 - a * a) / (1 + 2 * a * b + b * b))


def simulate_motion(n_volumes: int, rng: np.random.Generator) -> pd.DataFrame:
    """The six motion parameters as a random walk with rare jerks, and framewise displacement."""
    steps = rng.normal(0, MOTION_STEP, (n_volumes, len(MOTION)))
    is_jerk = rng.random(n_volumes) < JERK_RATE
    steps[is_jerk] *= JERK_SIZE
    motion = pd.DataFrame(steps.cumsum(axis=0) / MILLIMETRES_PER_UNIT, columns=MOTION)
    displacement = np.abs(steps).sum(axis=1)
    displacement[0] = np.nan  # as fMRIPrep writes it
    return motion.assign(framewise_displacement=displacement).round(7)
