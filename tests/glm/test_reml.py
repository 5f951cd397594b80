import nibabel as nib
import numpy as np
import pytest
from nilearn.glm import Contrast
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.signal import lfilter
from statsmodels.api import GLS
from support import REFERENCE, read

from trialwise import ArmaFirstLevelModel
from trialwise.glm.arma import DEFAULT_GRID, lag_one
from trialwise.glm.basis import Basis
from trialwise.glm.regression import Model, fit_series
from trialwise.glm.zscores import t_to_z


@pytest.mark.parametrize("name", ["uncensored", "censored"])
def test_agrees_with_afni(name):
    folder = REFERENCE / "reml"
    image, design, afni = (
        nib.load(folder / "data.nii.gz"),
        read(folder / "design.tsv"),
        read(folder / f"afni_{name}.tsv"),
    )
    keep = read(folder / "censor.tsv")["keep"].to_numpy(bool) | (name == "uncensored")
    runs = [slice(213), slice(213, None)]
    model = ArmaFirstLevelModel(
        mask_img=False, signal_scaling=False, noise_model="arma11_afni"
    ).fit(
        [image.slicer[..., run] for run in runs],
        design_matrices=[design[run] for run in runs],
        sample_masks=[keep[run] for run in runs],
    )
    noise = {key: image.get_fdata().ravel() for key, image in model.noise_.items()}
    same = np.isclose(noise["a"], afni["a"]) & np.isclose(noise["b"], afni["b"])
    assert same.sum() >= 298
    for contrast, column in {"task": "t_task", "task - task_x_amplitude": "t_diff"}.items():
        t = model.compute_contrast(contrast, output_type="stat").get_fdata().ravel()
        assert_allclose(t[same], afni[column][same], atol=0.03)
    both = np.array([design.columns == name for name in ("task", "task_x_amplitude")], float)
    assert list(model.design_matrices_[0].columns) == list(design.columns)
    f = model.compute_contrast(both, output_type="stat").get_fdata().ravel()
    assert_allclose(f[same] ** 0.5, afni["F_task"][same] ** 0.5, atol=0.03)  # on the scale of t
    assert_allclose(noise["sd"][same], afni["sd"][same], rtol=0.002)


def censored_problem(rng, n_series, length):
    volumes = [np.flatnonzero(rng.random(length) > 0.12) for _ in range(2)]
    slow = lfilter([1], [1, -0.8], rng.normal(size=(2 * length, 9)), axis=0)
    own = block_diag(*(np.c_[np.ones(length), part] for part in np.split(slow[:, 3:], 2)))
    a, b = rng.uniform(0, 0.95, n_series), rng.uniform(-0.8, 0.8, n_series)
    y = np.transpose(
        [lfilter([1, b], [1, -a], rng.standard_t(4, 2 * length)) for a, b in zip(a, b, strict=True)]
    )
    kept = np.r_[volumes[0], length + volumes[1]]
    design = np.c_[slow[:, :3], own][kept]
    model = Model(Basis(design, list(map(len, volumes))), np.eye(design.shape[1]), volumes)
    return model, design, y[kept] + design @ rng.normal(size=(design.shape[1], n_series))


def correlation(volumes, a, b):
    lags = [np.abs(run[:, None] - run) for run in volumes]
    return block_diag(
        *(np.where(lag, lag_one(a, b) * a ** np.maximum(lag - 1, 0), 1) for lag in lags)
    )


def test_equals_dense_reml_and_statsmodels(rng):
    model, design, y = censored_problem(rng, 4, 60)
    fit, pairs, criteria = fit_series(model, y), DEFAULT_GRID.tenths / 10, []
    assert pairs[:, 0].max() == 0.9
    for pair in pairs:
        inverse = np.linalg.inv(correlation(model.volumes, *pair))
        gram = design.T @ inverse @ design
        residuals = y - design @ np.linalg.solve(gram, design.T @ inverse @ y)
        squares = np.einsum("ij,ik,kj->j", residuals, inverse, residuals)
        criteria.append(
            fit.dof * np.log(squares) - np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(gram)[1]
        )
    assert fit.labels.tolist() == np.argmin(criteria, axis=0).tolist()
    for series, label in enumerate(fit.labels):
        peer = GLS(y[:, series], design, correlation(model.volumes, *pairs[label])).fit()
        assert_allclose(fit.effects[:, series], peer.params, rtol=1e-8)
        assert_allclose(fit.variances[:, series], peer.bse**2, rtol=1e-8)


def test_the_shortlist_in_single_precision_finds_the_full_searchs_pair(rng):
    model, _, y = censored_problem(rng, 1500, 150)
    y[rng.integers(len(y), size=300), np.arange(1200, 1500)] += (
        30  # spikes, of which the probes have none
    )
    full, single = fit_series(model, y), np.ascontiguousarray(y, np.float32)
    effects, dispersion, labels = model.regression(single[:, :160].copy()).fit(single)
    same = labels == full.labels
    assert same.mean() >= 0.999
    assert_allclose(effects[:, same], full.effects[:, same], atol=1e-4)
    assert_allclose(dispersion[same], full.dispersion[same], rtol=1e-4)


@pytest.mark.parametrize("dof", [5, 40, 800, 8000])
def test_z_equals_nilearns(dof):
    t = np.linspace(-35, 35, 2001)
    assert_allclose(t_to_z(t, dof), Contrast(t, np.ones_like(t), dof=dof).z_score(), atol=1e-5)
