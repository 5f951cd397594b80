"""`ArmaFirstLevelModel` on planted effects, as a nilearn model, and on real BOLD."""

import pickle

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import FirstLevelModel, make_first_level_design_matrix
from nilearn.glm.second_level import SecondLevelModel
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import Tiny, public, read

from trialwise import ArmaFirstLevelModel, InputError, extract_betas, load_region, make_design

TIMES = 2.0 * np.arange(80)
SPHERE = {"center": [0, 0, 0], "radius": 5}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Tiny(tmp_path_factory.mktemp("tiny"))


def two_confounds(path):
    return read(path).iloc[:, :2].set_axis(["u", "v"], axis=1)


def fitted(study, name="sub-01", runs=(1, 2), modulators=("pe",), **options):
    """The events also have the column `constant_rate`, which does not vary."""
    events = [read(study.events(name, run)).assign(constant_rate=0.3) for run in runs]
    confounds = [two_confounds(study.confounds(name, run)) for run in runs]
    designs = make_design(events, [TIMES] * len(runs), {"outcome": modulators}, confounds=confounds)
    model = ArmaFirstLevelModel(mask_img=study.mask(), subject_label=name, **options)
    return model.fit([study.bold(name, run) for run in runs], design_matrices=designs)


def effect(model, contrast="outcome_x_pe"):
    return model.compute_contrast(contrast, output_type="effect_size").get_fdata()


@pytest.mark.parametrize("noise_model", ["arma11", "ar1", "ols"])
def test_one_model_finds_the_planted_size(study, noise_model):
    model = fitted(study, noise_model=noise_model)
    assert model.task_columns_ == ["outcome", "outcome_x_pe"]
    assert {"run1_confound_u", "run2_constant"} < set(model.design_matrices_[0])
    assert effect(model).mean() == pytest.approx(Tiny.EFFECT, rel=0.015)
    assert_allclose(effect(model, [0, 1]), effect(model))


def test_it_is_a_nilearn_model(study):
    models = [fitted(study, name) for name in study.names]
    assert isinstance(models[0], FirstLevelModel)
    assert clone(ArmaFirstLevelModel(noise_model="ar1")).noise_model == "ar1"
    assert_allclose(effect(pickle.loads(pickle.dumps(models[0]))), effect(models[0]))
    group = SecondLevelModel(mask_img=study.mask()).fit(models)
    mean = group.compute_contrast(first_level_contrast="outcome_x_pe", output_type="effect_size")
    expected = np.mean([effect(model) for model in models], axis=0)
    assert_allclose(mean.get_fdata(), expected, atol=1e-6)
    assert models[0].residuals_[0].get_fdata().std() == pytest.approx(0.1, rel=0.15)
    with pytest.raises(NotImplementedError):
        models[0].generate_report()


def test_the_same_run_twice_has_the_same_effect(study):
    once = fitted(study, runs=(1,), noise_model="ols")
    twice = fitted(study, runs=(1, 1), noise_model="ols")
    assert_allclose(effect(twice), effect(once), atol=1e-5)


def test_a_constant_modulator_is_refused_and_harms_nothing(study):
    model = fitted(study, modulators=("constant_rate", "pe"))
    assert_allclose(effect(model), effect(fitted(study)), atol=1e-5)
    with pytest.raises(InputError, match="cannot be estimated"):
        model.compute_contrast("outcome_x_constant_rate")


def test_a_regions_variance_allows_for_correlated_voxels(study):
    """All voxels carry one series, so averaging them gains nothing."""
    data = np.tile(nib.load(study.bold()).get_fdata()[0, 0, 0], (7, 7, 6, 1))
    design = make_design(read(study.events()), TIMES, {"outcome": ["pe"]})
    image = nib.Nifti1Image(data, Tiny.AFFINE)
    model = ArmaFirstLevelModel(mask_img=False).fit(image, design_matrices=design)
    regions = {"ball": SPHERE, "image": load_region(SPHERE, study.mask())}
    betas = extract_betas(model, regions, "outcome_x_pe")
    assert betas["roi"].tolist() == ["ball", "image"]
    maps = model.compute_contrast("outcome_x_pe", output_type="all")
    assert_allclose(betas["effect"], maps["effect_size"].get_fdata().mean(), rtol=1e-4)
    assert_allclose(betas["variance"], maps["effect_variance"].get_fdata().mean(), rtol=1e-3)
    assert_allclose(betas["coverage"], 1)


def haxby_runs():
    return sorted((public("haxby") / "haxby2001/sub001/BOLD").iterdir())


@pytest.mark.parametrize("noise_model", ["ols", "ar1"])
@pytest.mark.filterwarnings("ignore:.*Generation of a mask has been requested")
def test_real_bold_equals_nilearn(noise_model):
    run = haxby_runs()[0]
    image = nib.load(run / "bold_1slice.nii.gz")
    is_brain = image.get_fdata().min(axis=3) > 200
    mask = nib.Nifti1Image(is_brain.astype(np.uint8), image.affine)
    times = 2.5 * np.arange(image.shape[3])
    design = make_first_level_design_matrix(times, read(run / "bold_events.tsv"))

    def maps(estimator):
        model = estimator(mask_img=mask, smoothing_fwhm=5, noise_model=noise_model)
        model.fit(image, design_matrices=design)
        return model.compute_contrast("house - face", output_type="all")

    ours = maps(ArmaFirstLevelModel)
    for name, expected in maps(FirstLevelModel).items():
        assert_allclose(ours[name].get_fdata(), expected.get_fdata(), atol=2e-4, rtol=1e-4)


def test_real_bold_prefers_houses():
    runs = haxby_runs()
    images = [nib.load(run / "bold_1slice.nii.gz") for run in runs]
    events = [read(run / "bold_events.tsv") for run in runs]
    confounds = [pd.DataFrame(np.loadtxt(run / "bold_moest.txt")) for run in runs]
    model = ArmaFirstLevelModel(t_r=2.5).fit(images, events, confounds)
    assert len(model.task_columns_) == 8
    z = model.compute_contrast("house - face").get_fdata()
    assert z.max() > 5
    assert z.max() > -z.min()


def test_weights_follow_the_users_own_columns(study):
    events = read(study.events())
    design = make_design(events, TIMES, {"outcome": ["pe"]}).iloc[:, ::-1]
    weights = (design.columns == "outcome_x_pe").astype(float)
    model = ArmaFirstLevelModel(mask_img=False).fit(study.bold(), design_matrices=design)
    assert_allclose(effect(model, weights), effect(model))
    with pytest.raises(InputError, match="as expressions"):
        extract_betas(model, SPHERE, [1, -1])
    model.fit([study.bold()] * 2, design_matrices=[design] * 2)
    with pytest.raises(InputError, match="Name the columns"):
        effect(model, weights)
