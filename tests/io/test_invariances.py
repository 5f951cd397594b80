"""What must not matter."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import Tiny, edit, read

from trialwise import ArmaFirstLevelModel, compare_groups, fit_behavior, make_design, simulate_decks
from trialwise.paradigms.reversal.decks import draw_population

seeded = settings(max_examples=5, derandomize=True, deadline=None, database=None)
DECKS = simulate_decks(draw_population(4), n_runs=2)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    tiny = Tiny(tmp_path_factory.mktemp("tiny"), n_people=1, n_runs=3)
    tiny.set("[learning]", 'model = "rescorla_wagner"\nfixed = { alpha = 0.3 }')
    tiny.replace('["pe"]', '["pe", "delta"]')
    return tiny


def maps(study, runs=(1, 2, 3), modulators=("pe", "won"), factors=(1, 1, 1)):
    """The effect and t maps of `pe`, with each run's image multiplied by its factor."""
    events = [read(study.events(run=run)) for run in runs]
    designs = make_design(events, [2.0 * np.arange(80)] * 3, {"outcome": modulators})
    images = [
        nib.Nifti1Image(factor * nib.load(study.bold(run=run)).get_fdata(), Tiny.AFFINE)
        for run, factor in zip(runs, factors, strict=True)
    ]
    model = ArmaFirstLevelModel(mask_img=False).fit(images, design_matrices=designs)
    found = model.compute_contrast("outcome_x_pe", output_type="all")
    return found["effect_size"].get_fdata(), found["stat"].get_fdata()


@seeded
@given(st.permutations([1, 2, 3]), st.permutations(["pe", "won"]))
def test_order_of_runs_and_modulators(study, runs, modulators):
    assert_allclose(maps(study, runs, modulators), maps(study), rtol=1e-4)


@pytest.mark.parametrize("factors", [(3, 3, 3), (1e-4, 0.37, 12345.6)])
def test_each_runs_units_of_bold(study, factors):
    """Unlike powers of two, these factors change how every value is rounded."""
    effect, t = maps(study, factors=factors)
    assert effect.mean() == pytest.approx(Tiny.EFFECT, rel=0.02)
    assert_allclose((effect, t), maps(study), rtol=1e-4)


@seeded
@given(st.permutations(range(16)))
def test_order_of_rows(study, order):
    before = study.betas()
    edit(study.events(), lambda events: events.iloc[order])
    pd.testing.assert_frame_equal(study.betas(), before)


@seeded
@given(st.permutations(list(DECKS["participant_id"].unique())), st.permutations(["left", 0, 7]))
def test_order_of_participants_and_labels_of_options(order, labels):
    changed = pd.concat([DECKS[DECKS["participant_id"] == name] for name in order])
    changed["choice"] = changed["choice"].map(dict(zip("ABC", labels, strict=True)))
    expected = fit_behavior(DECKS)
    found = fit_behavior(changed)
    pd.testing.assert_frame_equal(found.parameters, expected.parameters, rtol=1e-4)
    assert_allclose(
        found.trials.sort_index()[["delta", "alpha"]],
        expected.trials[["delta", "alpha"]],
        atol=2e-3,
    )


@seeded
@given(st.permutations(range(12)), st.floats(1e-3, 1e3))
def test_order_and_units_in_group_tests(order, unit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "participant_id": range(12),
            "group": ["a", "b"] * 6,
            "effect": rng.normal(size=12),
            "variance": rng.random(12),
        }
    )
    changed = table.iloc[order].assign(
        effect=table["effect"] * unit, variance=table["variance"] * unit**2
    )
    expected = compare_groups(table, by="group")["p"]
    assert_allclose(compare_groups(changed, by="group")["p"], expected, rtol=1e-6, equal_nan=False)
