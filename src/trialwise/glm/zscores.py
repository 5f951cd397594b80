"""Turn t statistics into z scores, quickly enough for whole maps."""

from functools import lru_cache

import numpy as np
from nilearn.glm import Contrast

LARGEST_Z = 38  # beyond it, a p-value is too small for double precision
N_KNOTS = 1024


def t_to_z(t: np.ndarray, dof: int) -> np.ndarray:
    """nilearn's z for these t, interpolated on a scale that is nearly proportional to z."""
    knots, z = _z_table(dof)
    approximate_z = np.sqrt(dof * np.log1p(t * t / dof))
    return np.copysign(np.interp(approximate_z, knots, z), t)


@lru_cache(maxsize=8)
def _z_table(dof: int) -> tuple[np.ndarray, np.ndarray]:
    """Knots on the approximate scale, which are densest near zero, and the exact z at each."""
    knots = np.linspace(0, LARGEST_Z**0.5, N_KNOTS) ** 2
    t = np.sqrt(dof * np.expm1(knots**2 / dof))
    return knots, Contrast(t, np.ones_like(t), dof=dof).z_score()
