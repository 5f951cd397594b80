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


def fitted(
    study, name="sub-01", runs=(1, 2), change=lambda events: events, modulators=("pe",), **options
):
    events = [change(read(study.events(name, run))) for run in runs]
    confounds = [
        read(study.confounds(name, run)).iloc[:, :2].set_axis(["u", "v"], axis=1) for run in runs
    ]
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
    assert clone(models[0]).noise_model == "arma11"
    assert_allclose(effect(pickle.loads(pickle.dumps(models[0]))), effect(models[0]))
    group = SecondLevelModel(mask_img=study.mask()).fit(models)
    mean = group.compute_contrast(
        first_level_contrast="outcome_x_pe", output_type="effect_size"
    ).get_fdata()
    assert_allclose(mean, np.mean(list(map(effect, models)), axis=0), atol=1e-6)
    assert models[0].residuals_[0].get_fdata().std() == pytest.approx(0.1, rel=0.15)
    with pytest.raises(NotImplementedError):
        models[0].generate_report()


def test_the_same_run_twice_has_the_same_effect(study):
    assert_allclose(
        effect(fitted(study, runs=(1, 1), noise_model="ols")),
        effect(fitted(study, runs=(1,), noise_model="ols")),
        atol=1e-5,
    )


def test_a_constant_modulator_is_refused_and_harms_nothing(study):
    model = fitted(study, change=lambda events: events.assign(rate=0.3), modulators=("rate", "pe"))
    assert_allclose(effect(model), effect(fitted(study)), atol=1e-5)
    with pytest.raises(InputError, match="cannot be estimated"):
        model.compute_contrast("outcome_x_rate")


def test_a_regions_variance_allows_for_correlated_voxels(study, rng):
    """All voxels carry one series, so averaging them gains nothing."""
    data = np.tile(nib.load(study.bold()).get_fdata()[0, 0, 0], (7, 7, 6, 1))
    design = make_design(read(study.events()), TIMES, {"outcome": ["pe"]})
    model = ArmaFirstLevelModel(mask_img=False).fit(
        nib.Nifti1Image(data, Tiny.AFFINE), design_matrices=design
    )
    betas = extract_betas(
        model, {"ball": SPHERE, "image": load_region(SPHERE, study.mask())}, "outcome_x_pe"
    )
    maps = model.compute_contrast("outcome_x_pe", output_type="all")
    assert_allclose(betas["effect"], maps["effect_size"].get_fdata().mean(), rtol=1e-4)
    assert_allclose(betas["variance"], maps["effect_variance"].get_fdata().mean(), rtol=1e-3)
    assert_allclose(betas["coverage"], 1)


def haxby_runs():
    folders = sorted((public("haxby") / "haxby2001/sub001/BOLD").iterdir())
    images = [nib.load(folder / "bold_1slice.nii.gz") for folder in folders]
    mask = nib.Nifti1Image(
        (images[0].get_fdata().min(axis=3) > 200).astype(np.uint8), images[0].affine
    )
    return images, [read(folder / "bold_events.tsv") for folder in folders], mask


@pytest.mark.parametrize("noise_model", ["ols", "ar1"])
@pytest.mark.filterwarnings("ignore:.*Generation of a mask has been requested")
def test_real_bold_equals_nilearn(noise_model):
    (image, *_), (events, *_), mask = haxby_runs()
    design = make_first_level_design_matrix(2.5 * np.arange(image.shape[3]), events)
    ours, theirs = (
        kind(mask_img=mask, smoothing_fwhm=5, noise_model=noise_model)
        .fit(image, design_matrices=design)
        .compute_contrast("house - face", output_type="all")
        for kind in (ArmaFirstLevelModel, FirstLevelModel)
    )
    for name, expected in theirs.items():
        assert_allclose(ours[name].get_fdata(), expected.get_fdata(), atol=2e-4, rtol=1e-4)


def test_real_bold_prefers_houses():
    images, events, _ = haxby_runs()
    confounds = [
        pd.DataFrame(np.loadtxt(image.get_filename().replace("1slice.nii.gz", "moest.txt")))
        for image in images
    ]
    model = ArmaFirstLevelModel(t_r=2.5).fit(images, events, confounds)
    assert len(model.task_columns_) == 8
    assert model.compute_contrast("house - face").get_fdata().max() > 5


def test_weights_follow_the_users_own_columns(study):
    events = read(study.events())
    design = make_design(events, TIMES, {"outcome": ["pe"]}).iloc[:, ::-1]
    model = ArmaFirstLevelModel(mask_img=False).fit(study.bold(), design_matrices=design)
    assert_allclose(effect(model, 1.0 * (design.columns == "outcome_x_pe")), effect(model))
    with pytest.raises(InputError, match="as expressions"):
        extract_betas(model, SPHERE, [1, -1])
    model.fit([study.bold()] * 2, design_matrices=[design] * 2)
    with pytest.raises(InputError, match="Name the columns"):
        effect(model, 1.0 * (design.columns == "outcome_x_pe"))
