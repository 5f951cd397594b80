"""Fit one design to series or voxels, under any of the noise models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from nilearn.glm import Contrast
from nilearn.glm.first_level import run_glm
from scipy.signal import lfilter

from trialwise.compute import map_threads
from trialwise.errors import require
from trialwise.glm.arma import find_gaps
from trialwise.glm.basis import Basis
from trialwise.glm.reml import N_PROBES, ArmaRegression
from trialwise.spaces.voxels import Voxels

NOISE_MODELS = ("arma11", "arma11_afni", "ar1", "ols")
NILEARN_BYTES = (
    2**26
)  # of data in one call: nilearn factorises the design anew for each, and makes copies


@dataclass(frozen=True)
class Model:
    """A design's basis, the contrasts to estimate (rows), each run's retained volumes, and the noise model."""

    basis: Basis
    contrasts: np.ndarray
    volumes: Sequence[np.ndarray]
    noise_model: str = "arma11"

    @cached_property
    def exhaustive(self) -> "ArmaRegression | NilearnRegression":
        return self.regression(None)

    def regression(self, probes: np.ndarray | None) -> "ArmaRegression | NilearnRegression":
        require("noise model", [self.noise_model], NOISE_MODELS)
        if not self.noise_model.startswith("arma11"):
            return NilearnRegression(self.basis, self.contrasts, self.noise_model)
        grid = "afni" if self.noise_model == "arma11_afni" else "default"
        return ArmaRegression(self.basis, self.contrasts, find_gaps(self.volumes), grid, probes)


@dataclass(frozen=True)
class Fit:
    """Estimates for many series. Those with one label share their noise parameters."""

    effects: np.ndarray  # (contrasts, series)
    dispersion: np.ndarray  # (series,) noise variance
    labels: np.ndarray  # (series,)
    noise: np.ndarray  # (labels, 2) a and b
    covariances: np.ndarray  # (labels, contrasts, contrasts) per unit of noise variance
    dof: int

    @property
    def noise_maps(self) -> dict[str, np.ndarray]:
        return {
            "a": self.noise[self.labels, 0],
            "b": self.noise[self.labels, 1],
            "sd": np.sqrt(self.dispersion),
        }

    @property
    def variances(self) -> np.ndarray:
        return self.covariances.diagonal(axis1=1, axis2=2).T[:, self.labels] * self.dispersion


class NilearnRegression:
    """nilearn's `ols` and `ar1`, with the interface of `ArmaRegression`."""

    def __init__(self, basis: Basis, contrasts: np.ndarray, noise_model: str) -> None:
        self._design, self._contrasts = basis.expand(np.eye(basis.rank)), basis.translate(contrasts)
        self._noise_model = noise_model
        self.noise = np.c_[
            np.arange(-100, 101) / 100, np.zeros(201)
        ]  # nilearn's AR(1) has steps of 0.01
        self.covariances = np.zeros((len(self.noise), len(contrasts), len(contrasts)))

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        effects, dispersion = np.zeros((len(self._contrasts), y.shape[1])), np.zeros(y.shape[1])
        labels, varying = np.full(y.shape[1], 100), np.flatnonzero(y.any(axis=0))
        names, results = (
            run_glm(y[:, varying], self._design, self._noise_model) if len(varying) else ([], {})
        )
        for name, result in results.items():
            series, label = varying[names == name], round(float(name) * 100) + 100
            effects[:, series], dispersion[series] = (
                self._contrasts @ result.theta,
                result.dispersion,
            )
            labels[series], self.covariances[label] = (
                label,
                self._contrasts @ result.cov @ self._contrasts.T,
            )
        return effects, dispersion, labels


def fit_series(model: Model, y: np.ndarray) -> Fit:
    """Fit a few series (rows, series), searching the whole grid for each."""
    regression = model.exhaustive
    return Fit(
        *regression.fit(np.ascontiguousarray(y, float)),
        regression.noise,
        regression.covariances,
        model.basis.dof,
    )


def fit_voxels(
    models: Sequence[Model], voxels: Voxels, n_jobs: int = 1
) -> tuple[list[Fit], np.ndarray]:
    """Fit every model in one pass through the data. Also returns which voxels have a usable signal."""
    probes = voxels.sample(N_PROBES) if voxels.count > N_PROBES else None
    regressions = map_threads(lambda model: model.regression(probes), models, n_jobs)
    by_nilearn = any(isinstance(regression, NilearnRegression) for regression in regressions)
    step = max(1, NILEARN_BYTES // voxels.block_bytes) if by_nilearn else 1

    def fit_block(first: int) -> list:
        y, usable = voxels.blocks(first, first + step)
        return [usable, *(regression.fit(y) for regression in regressions)]

    usable, *results = zip(
        *map_threads(fit_block, range(0, voxels.n_blocks, step), n_jobs), strict=True
    )
    fits = []
    for model, regression, blocks in zip(models, regressions, results, strict=True):
        effects, dispersion, labels = (
            np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True)
        )
        fits.append(
            Fit(
                effects,
                dispersion,
                labels,
                regression.noise,
                regression.covariances,
                model.basis.dof,
            )
        )
    return fits, np.concatenate(usable)


def sample_residuals(model: Model, voxels: Voxels, count: int, n_jobs: int = 1) -> np.ndarray:
    """Least-squares residuals of about `count` volumes, spread evenly over the runs: shape (volumes, voxels)."""
    rows = slice(None, None, max(1, voxels.runs[-1].stop // count))

    def of_block(block: int) -> np.ndarray:
        y = voxels.blocks(block, block + 1)[0]
        return y[rows] - model.basis.expand(model.basis.coordinates(y))[rows]

    return np.hstack(map_threads(of_block, range(voxels.n_blocks), n_jobs))


def residual_autocorrelation(model: Model, y: np.ndarray) -> np.ndarray:
    """Each series' residual correlation at lag 1, before and after its noise model whitens it: shape (2, series)."""
    fit, residuals = fit_series(model, y), y - model.basis.expand(model.basis.coordinates(y))
    # Gaps are few, and are ignored here.
    white = np.transpose(
        [
            lfilter([1, -a], [1, b], x)
            for x, (a, b) in zip(residuals.T, fit.noise[fit.labels], strict=True)
        ]
    )
    return np.array(
        [(x[1:] * x[:-1]).sum(axis=0) / (x * x).sum(axis=0) for x in (residuals, white)]
    )


def t_to_z(t: np.ndarray, dof: int) -> np.ndarray:
    """nilearn's z for these t, through a table on a scale where the two are all but proportional."""
    knots, table = _z_table(dof)
    return np.copysign(np.interp(np.sqrt(dof * np.log1p(t * t / dof)), knots, table), t)


@lru_cache(maxsize=8)
def _z_table(dof: int) -> tuple[np.ndarray, np.ndarray]:
    knots = np.linspace(0, 38**0.5, 1024) ** 2
    t = np.sqrt(dof * np.expm1(knots**2 / dof))
    return knots, Contrast(t, np.ones_like(t), dof=dof).z_score()
