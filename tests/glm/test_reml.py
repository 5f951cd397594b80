"""The ARMA(1,1) fits against AFNI's stored results, dense matrices and statsmodels."""

import nibabel as nib
import numpy as np
import pytest
from nilearn.glm import Contrast
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.signal import lfilter
from statsmodels.api import GLS
from statsmodels.tsa.arima_process import arma_acf
from support import REFERENCE, read

from trialwise import ArmaFirstLevelModel
from trialwise.glm.arma import DEFAULT_GRID
from trialwise.glm.basis import Basis
from trialwise.glm.regression import Model, fit_series
from trialwise.glm.reml import N_PROBES
from trialwise.glm.zscores import t_to_z


@pytest.mark.parametrize("name", ["uncensored", "censored"])
def test_agrees_with_afni(name):
    folder = REFERENCE / "reml"
    image = nib.load(folder / "data.nii.gz")
    design = read(folder / "design.tsv")
    afni = read(folder / f"afni_{name}.tsv")
    keep = read(folder / "censor.tsv")["keep"].to_numpy(bool) | (name == "uncensored")
    runs = [slice(213), slice(213, None)]
    model = ArmaFirstLevelModel(mask_img=False, signal_scaling=False, noise_model="arma11_afni")
    model.fit(
        [image.slicer[..., run] for run in runs],
        design_matrices=[design[run] for run in runs],
        sample_masks=[keep[run] for run in runs],
    )
    noise = {key: image.get_fdata().ravel() for key, image in model.noise_.items()}
    same = np.isclose(noise["a"], afni["a"]) & np.isclose(noise["b"], afni["b"])
    assert same.sum() >= 298
    assert_allclose(noise["sd"][same], afni["sd"][same], rtol=0.002)

    def statistic(contrast):
        return model.compute_contrast(contrast, output_type="stat").get_fdata().ravel()[same]

    assert_allclose(statistic("task"), afni["t_task"][same], atol=0.03)
    assert_allclose(statistic("task - task_x_amplitude"), afni["t_diff"][same], atol=0.03)
    assert list(model.design_matrices_[0].columns) == list(design.columns)
    both = np.array([design.columns == name for name in ("task", "task_x_amplitude")], float)
    # Its root is on the scale of t.
    assert_allclose(statistic(both) ** 0.5, afni["F_task"][same] ** 0.5, atol=0.03)


def censored_problem(rng, n_series, length):
    """Two runs with gaps, 3 shared and 4 own columns each, and heavy-tailed ARMA noise."""
    volumes = [np.flatnonzero(rng.random(length) > 0.12) for _ in range(2)]
    kept = np.r_[volumes[0], length + volumes[1]]
    slow = lfilter([1], [1, -0.8], rng.normal(size=(2 * length, 6)), axis=0)
    own = [np.c_[np.ones(length), run] for run in np.split(slow[:, 3:], 2)]
    design = np.c_[slow[:, :3], block_diag(*own)][kept]
    pairs = zip(rng.uniform(0, 0.95, n_series), rng.uniform(-0.8, 0.8, n_series), strict=True)
    noise = np.transpose(
        [lfilter([1, b], [1, -a], rng.standard_t(4, 2 * length)) for a, b in pairs]
    )
    y = noise[kept] + design @ rng.normal(size=(design.shape[1], n_series))
    basis = Basis(design, [len(run) for run in volumes])
    return Model(basis, np.eye(design.shape[1]), volumes), design, y


def correlation(volumes, a, b):
    by_lag = arma_acf([1, -a], [1, b], lags=1 + np.concatenate(volumes).max())
    return block_diag(*(by_lag[np.abs(run[:, None] - run)] for run in volumes))


def reml_criterion(y, design, correlation):
    inverse = np.linalg.inv(correlation)
    gram = design.T @ inverse @ design
    residuals = y - design @ np.linalg.solve(gram, design.T @ inverse @ y)
    squares = np.einsum("ij,ik,kj->j", residuals, inverse, residuals)
    determinants = np.linalg.slogdet(correlation).logabsdet + np.linalg.slogdet(gram).logabsdet
    return (len(design) - design.shape[1]) * np.log(squares) + determinants


def test_equals_dense_reml_and_statsmodels(rng):
    model, design, y = censored_problem(rng, 8, 60)
    fit = fit_series(model, y)
    pairs = DEFAULT_GRID.tenths / 10
    assert pairs[:, 0].max() == 0.9
    criteria = [reml_criterion(y, design, correlation(model.volumes, a, b)) for a, b in pairs]
    winners = pairs[np.argmin(criteria, axis=0)]
    assert fit.noise[fit.labels].tolist() == winners.tolist()
    for series, (a, b) in enumerate(winners):
        peer = GLS(y[:, series], design, correlation(model.volumes, a, b)).fit()
        assert_allclose(fit.effects[:, series], peer.params, rtol=1e-8)
        assert_allclose(fit.variances[:, series], peer.bse**2, rtol=1e-8)


@pytest.mark.parametrize("unit", [1, 3.7e-5, 7.3e4])
def test_the_shortlist_in_single_precision_finds_the_full_searchs_pair(rng, unit):
    model, _, y = censored_problem(rng, 1500, 150)
    spiked = np.arange(1200, 1500)  # none of the probes
    y[rng.integers(len(y), size=len(spiked)), spiked] += 30
    full = fit_series(model, y)
    single = np.ascontiguousarray(unit * y, np.float32)
    found = model.regression(probes=single[:, :N_PROBES].copy()).fit(single)
    same = found.labels == full.labels
    assert same.mean() >= 0.999
    assert_allclose(found.effects[:, same] / unit, full.effects[:, same], atol=1e-4)
    assert_allclose(found.dispersion[same] / unit**2, full.dispersion[same], rtol=1e-4)


@pytest.mark.parametrize("dof", [5, 40, 800, 8000])
def test_z_equals_nilearns(dof):
    t = np.linspace(-35, 35, 2001)
    assert_allclose(t_to_z(t, dof), Contrast(t, np.ones_like(t), dof=dof).z_score(), atol=1e-5)
