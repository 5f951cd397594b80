"""Conditions may be called anything: each gets its own regressor, and its planted effect."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix
from numpy.testing import assert_allclose

from trialwise import ArmaFirstLevelModel, InputError, make_design, make_ppi
from trialwise.glm.terms import Kind, Term, name_terms
from trialwise.simulate.bold import event_response

TIMES = 2.0 * np.arange(150)
AWKWARD = [
    "a_missed",
    "a_x_b",
    "a_derivative",
    "reg0",
    "reg1",
    "constant",
    "drift_1",
    "trans_x",
    "confound_u",
    "run1_constant",
]


def events_with(other):
    """The condition `a`, with a modulator `b` and three missed trials, beside another."""
    events = pd.DataFrame(
        {
            "onset": 6.0 + 11 * np.arange(24),
            "duration": 2.0,
            "trial_type": ["a", other] * 12,
            "b": np.random.default_rng(0).normal(size=24),
        }
    )
    return events.assign(missed=events.index.isin([2, 10, 16]))


def confounds():
    values = np.random.default_rng(1).normal(size=(len(TIMES), 2))
    return pd.DataFrame(values, columns=["trans_x", "u"])


def image_of(events, sizes):
    signal = 100 + event_response(TIMES, events["onset"].to_numpy()) @ sizes
    noise = np.random.default_rng(2).normal(0, 0.01, (2, 2, 2, len(TIMES)))
    return nib.Nifti1Image(signal + noise, np.eye(4))


def effect(model, contrast):
    return model.compute_contrast(contrast, output_type="effect_size").get_fdata().mean()


def estimator(**options):
    return ArmaFirstLevelModel(mask_img=False, signal_scaling=False, noise_model="ols", **options)


@pytest.mark.parametrize("name", AWKWARD)
def test_a_conditions_name_changes_no_column(name):
    options = {"confounds": confounds(), "hrf_model": "spm + derivative"}
    plain = make_design(events_with("other"), TIMES, {"a": ["b"]}, **options)
    awkward = make_design(events_with(name), TIMES, {"a": ["b"]}, **options)
    moved = {name: f"{name}_2", "other": name, "other_derivative": f"{name}_derivative"}
    if name in ("a_missed", "a_x_b"):
        moved[f"{name}_derivative"] = f"{name}_derivative_2"
    assert awkward.columns.is_unique
    pd.testing.assert_frame_equal(awkward, plain.rename(columns=moved), check_like=True)


@pytest.mark.parametrize("name", AWKWARD)
def test_runs_share_a_condition_of_any_name(name):
    events = events_with(name)
    is_a = events["trial_type"] == "a"
    centred = events["b"] - events.loc[is_a & ~events["missed"], "b"].mean()
    sizes = np.select([events["missed"], is_a], [-1, 1 + 0.5 * centred], 3)
    designs = make_design([events] * 2, [TIMES] * 2, {"a": ["b"]}, confounds=[confounds()] * 2)
    model = estimator().fit([image_of(events, sizes)] * 2, design_matrices=designs)
    planted = {"a": 1, "a_x_b": 0.5, "a_missed": -1}
    if name in planted:
        planted[f"{name}_2"] = planted[name]
    planted[name] = 3
    assert {x: effect(model, x) for x in model.task_columns_} == pytest.approx(planted, rel=0.02)


@pytest.mark.parametrize("name", AWKWARD)
def test_nilearns_own_design_takes_any_name(name):
    def fit(other):
        events = events_with(other)
        image = image_of(events, np.where(events["trial_type"] == "a", 1, 3))
        model = estimator(t_r=2, hrf_model="spm + derivative")
        return model.fit([image] * 2, [events] * 2, [confounds()] * 2)

    awkward = fit(name)
    assert len(awkward.task_columns_) == 4
    assert effect(awkward, name) == pytest.approx(effect(fit("other"), "other"))
    assert effect(awkward, name) == pytest.approx(3 * effect(awkward, "a"), rel=0.02)


@pytest.mark.parametrize("hrf_model", ["glover", "spm + derivative + dispersion", "fir"])
def test_events_give_nilearns_design(hrf_model):
    events = events_with("other")[["onset", "duration", "trial_type"]]
    model = estimator(t_r=2, hrf_model=hrf_model, fir_delays=[1, 2])
    model.fit(image_of(events, np.ones(24)), events, confounds())
    expected = make_first_level_design_matrix(
        TIMES, events, hrf_model, fir_delays=[1, 2], add_regs=confounds()
    )
    assert list(model.design_matrices_[0]) == list(expected)
    assert_allclose(model.design_matrices_[0], expected, atol=1e-12)


def test_a_foreign_design_is_read_by_nilearns_convention():
    events = events_with("reg1")[["onset", "duration", "trial_type"]]
    images = [image_of(events, np.ones(24))] * 2
    with_condition = make_first_level_design_matrix(TIMES, events)
    model = estimator().fit(images, design_matrices=[with_condition] * 2)
    assert model.task_columns_ == ["a", "reg1"]
    nameless = confounds().to_numpy()
    with_confounds = make_first_level_design_matrix(TIMES, events[::2], add_regs=nameless)
    model = estimator().fit(images, design_matrices=[with_confounds] * 2)
    assert model.task_columns_ == ["a"]
    assert "run2_reg1" in model.design_matrices_[0]


def test_a_ppi_joins_a_design(rng):
    events = events_with("drift_1").assign(weight=[1, -1] * 12)
    image = image_of(events, np.ones(24))
    ppi = make_ppi(rng.normal(size=len(TIMES)), events, TIMES)
    joined = make_design(events, TIMES).assign(**ppi)
    model = estimator().fit([image] * 2, design_matrices=[joined] * 2)
    assert model.task_columns_ == ["a", "a_missed", "drift_1", "ppi", "psych", "seed"]
    twice = pd.concat([make_design(events_with("seed"), TIMES), ppi], axis=1)
    with pytest.raises(InputError, match="several columns called seed"):
        estimator().fit(image, design_matrices=twice)


def test_a_numbered_name_takes_no_other_terms_own():
    terms = [Term(Kind.MISSED, "a"), *(Term(Kind.CONDITION, x) for x in ("a_missed", "a_missed_2"))]
    assert list(name_terms(terms).values()) == ["a_missed_3", "a_missed", "a_missed_2"]
