"""A design's residuals, from which the noise's smoothness and autocorrelation are judged."""

import numpy as np
from scipy.signal import lfilter

from trialwise.compute import map_threads
from trialwise.glm.regression import Model, fit_series
from trialwise.spaces.voxels import Voxels


def sample_residuals(model: Model, voxels: Voxels, count: int, n_jobs: int = 1) -> np.ndarray:
    """Least-squares residuals of about `count` evenly spaced volumes: shape (volumes, voxels)."""
    n_volumes = voxels.runs[-1].stop
    rows = slice(None, None, max(1, n_volumes // count))

    def of_block(block: int) -> np.ndarray:
        y, _ = voxels.blocks(block, block + 1)
        return y[rows] - model.basis.project(y)[rows]

    return np.hstack(map_threads(of_block, range(voxels.n_blocks), n_jobs))


def residual_autocorrelation(model: Model, y: np.ndarray) -> np.ndarray:
    """The residuals' correlation at lag 1, before and after whitening: shape (2, series)."""
    fit = fit_series(model, y)
    residuals = y - model.basis.project(y)
    # Gaps are few, and are ignored here.
    whitened = [
        lfilter([1, -a], [1, b], series)
        for series, (a, b) in zip(residuals.T, fit.noise[fit.labels], strict=True)
    ]
    return np.array([_autocorrelation(residuals), _autocorrelation(np.transpose(whitened))])


def _autocorrelation(series: np.ndarray) -> np.ndarray:
    return (series[1:] * series[:-1]).sum(axis=0) / (series * series).sum(axis=0)
