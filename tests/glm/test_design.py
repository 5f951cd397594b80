import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import compute_regressor
from numpy.testing import assert_allclose

from trialwise import InputError, make_design
from trialwise.simulate.bold import event_response

TIMES = np.arange(120) * 1.0
EVENTS = pd.DataFrame(
    {"onset": [10.0, 45, 80], "duration": 2.0, "trial_type": "go", "x": [1.0, 2, 3]}
)


def response(weights):
    return event_response(TIMES, EVENTS["onset"].to_numpy()) @ weights


def test_modulators_are_centred_beside_an_unmodulated_column():
    design = make_design(EVENTS, TIMES, {"go": ["x"]})
    assert_allclose(design["go"], response([1, 1, 1]), atol=0.02)
    assert_allclose(design["go_x_x"], response([-1, 0, 1]), atol=0.02)
    timing = [EVENTS["onset"], EVENTS["duration"], [1, 1, 1]]
    nilearns = compute_regressor(timing, "spm", TIMES)[0].ravel()
    assert_allclose(design["go"] / design["go"].max(), nilearns / nilearns.max(), atol=1e-12)


def test_a_trial_without_a_value_gets_its_own_regressor():
    design = make_design(EVENTS.assign(x=[1, np.nan, 3]), TIMES, {"go": ["x"]})
    for name, weights in {"go": [1, 0, 1], "go_x_x": [-1, 0, 1], "go_missed": [0, 1, 0]}.items():
        assert_allclose(design[name], response(weights), atol=0.02)


def test_runs_are_centred_together():
    first, second = make_design(
        [EVENTS, EVENTS.assign(x=[5, 6, 7])], [TIMES, TIMES], {"go": ["x"]}, scale="zscore"
    )
    sd = np.std([1, 2, 3, 5, 6, 7], ddof=1)
    assert_allclose(first["go_x_x"], response([-3, -2, -1]) / sd, atol=0.03)
    assert_allclose(second["go_x_x"], response([1, 2, 3]) / sd, atol=0.03)


@pytest.mark.parametrize("t_r", [0.5, 1, 2])
@pytest.mark.parametrize("duration", [0, 1, 20])
@pytest.mark.parametrize("hrf_model", ["spm", "glover + derivative"])
def test_one_event_peaks_at_one(t_r, duration, hrf_model):
    peaks = [
        make_design(
            EVENTS[:1].assign(onset=onset, duration=duration),
            np.arange(0, 99, t_r),
            hrf_model=hrf_model,
        )["go"].max()
        for onset in 10.003 + t_r * np.arange(10) / 10
    ]
    assert max(peaks) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"duration": [2, np.nan, 2]}, "row 1 .*no duration"),
        ({"onset": [10, 10, 80]}, "row 0, 1 .*twice"),
        ({"onset": [-2, 0, 50000]}, "row 2 .*milliseconds"),
        ({"trial_type": ["go", None, "go"]}, "row 1 .*no trial_type"),
        ({"x": [1, "two", 3]}, "'two'"),
    ],
)
def test_events_that_nilearn_would_swallow_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        make_design(EVENTS.assign(**change), TIMES, {"go": ["x"]})


def test_an_empty_missed_flag_is_false():
    design = make_design(EVENTS.assign(missed=[np.nan, True, np.nan]), TIMES)
    assert_allclose(design["go"], response([1, 0, 1]), atol=0.02)
