"""Fit one design to series or voxels, under any of the noise models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from nilearn.glm.first_level import run_glm

from trialwise.compute import map_threads
from trialwise.errors import require
from trialwise.glm.arma import AFNI_GRID, DEFAULT_GRID, find_gaps
from trialwise.glm.basis import Basis
from trialwise.glm.reml import N_PROBES, ArmaRegression, Estimates
from trialwise.spaces.voxels import Voxels

ARMA_GRIDS = {"arma11": DEFAULT_GRID, "arma11_afni": AFNI_GRID}
NOISE_MODELS = (*ARMA_GRIDS, "ar1", "ols")
AR_STEPS = 100  # nilearn rounds its AR(1) coefficient to hundredths
# Of data in one call to nilearn, which factorises the design anew for each, and makes copies.
NILEARN_BYTES = 2**26


class NilearnRegression:
    """nilearn's `ols` and `ar1`, with the interface of `ArmaRegression`."""

    def __init__(self, basis: Basis, contrasts: np.ndarray, noise_model: str) -> None:
        self._design = basis.expand(np.eye(basis.rank))
        self._contrasts = basis.translate(contrasts)
        self._noise_model = noise_model
        a = np.arange(-AR_STEPS, AR_STEPS + 1) / AR_STEPS
        self.noise = np.c_[a, np.zeros_like(a)]
        # Filled in by `fit`, for the coefficients that occur.
        self.covariances = np.zeros((len(a), len(contrasts), len(contrasts)))

    def fit(self, y: np.ndarray) -> Estimates:
        """Fit y (rows, series). Series that are all zero get no effects and white noise."""
        n_series = y.shape[1]
        effects = np.zeros((len(self._contrasts), n_series))
        dispersion = np.zeros(n_series)
        labels = np.full(n_series, self._label(0))
        varying = np.flatnonzero(y.any(axis=0))
        if len(varying):
            coefficients, results = run_glm(y[:, varying], self._design, self._noise_model)
            for coefficient, result in results.items():
                series = varying[coefficients == coefficient]
                label = self._label(float(coefficient))
                effects[:, series] = self._contrasts @ result.theta
                dispersion[series] = result.dispersion
                labels[series] = label
                self.covariances[label] = self._contrasts @ result.cov @ self._contrasts.T
        return Estimates(effects, dispersion, labels)

    @staticmethod
    def _label(a: float) -> int:
        """The row of `noise` that holds this AR(1) coefficient."""
        return round(a * AR_STEPS) + AR_STEPS


Regression = ArmaRegression | NilearnRegression


@dataclass(frozen=True)
class Model:
    """A design, what to estimate from it, and how the noise is modelled."""

    basis: Basis
    contrasts: np.ndarray  # (contrasts, design columns)
    volumes: Sequence[np.ndarray]  # the numbers of each run's retained volumes
    noise_model: str = "arma11"

    @cached_property
    def exhaustive(self) -> Regression:
        """The regression that tries every pair of noise parameters on every series."""
        return self.regression(probes=None)

    def regression(self, probes: np.ndarray | None) -> Regression:
        """The regression for this noise model. Typical series as `probes` make ARMA faster."""
        require("noise model", [self.noise_model], NOISE_MODELS)
        if self.noise_model not in ARMA_GRIDS:
            return NilearnRegression(self.basis, self.contrasts, self.noise_model)
        grid = ARMA_GRIDS[self.noise_model]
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
        """Each series' ARMA parameters and noise SD."""
        return {
            "a": self.noise[self.labels, 0],
            "b": self.noise[self.labels, 1],
            "sd": np.sqrt(self.dispersion),
        }

    @property
    def variances(self) -> np.ndarray:
        """Of the effects: shape (contrasts, series)."""
        per_unit = self.covariances.diagonal(axis1=1, axis2=2).T
        return per_unit[:, self.labels] * self.dispersion


def fit_series(model: Model, y: np.ndarray) -> Fit:
    """Fit a few series (rows, series), searching the whole grid for each."""
    regression = model.exhaustive
    estimates = regression.fit(np.ascontiguousarray(y, float))
    return _gather(model, regression, [estimates])


def fit_voxels(
    models: Sequence[Model], voxels: Voxels, n_jobs: int = 1
) -> tuple[list[Fit], np.ndarray]:
    """Fit every model in one pass through the data. Also returns which voxels are usable."""
    probes = voxels.sample(N_PROBES) if voxels.count > N_PROBES else None
    regressions = map_threads(lambda model: model.regression(probes), models, n_jobs)
    blocks_at_once = 1
    if any(isinstance(regression, NilearnRegression) for regression in regressions):
        blocks_at_once = max(1, NILEARN_BYTES // voxels.block_bytes)

    def fit_blocks(first: int) -> tuple[np.ndarray, list[Estimates]]:
        y, usable = voxels.blocks(first, first + blocks_at_once)
        return usable, [regression.fit(y) for regression in regressions]

    results = map_threads(fit_blocks, range(0, voxels.n_blocks, blocks_at_once), n_jobs)
    usable, by_block = zip(*results, strict=True)
    by_model = zip(*by_block, strict=True)
    return list(map(_gather, models, regressions, by_model, strict=True)), np.concatenate(usable)


def _gather(model: Model, regression: Regression, blocks: Sequence[Estimates]) -> Fit:
    return Fit(
        effects=np.hstack([block.effects for block in blocks]),
        dispersion=np.hstack([block.dispersion for block in blocks]),
        labels=np.hstack([block.labels for block in blocks]),
        noise=regression.noise,
        covariances=regression.covariances,
        dof=model.basis.dof,
    )
