"""The public plots, called directly: what they draw equals the tables."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import trialwise


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def betas(rng):
    cells = pd.MultiIndex.from_product([["b", "a"], ["vs", "dmpfc"], range(9)])
    table = cells.to_frame(index=False, name=["group", "roi", "participant_id"])
    table["participant_id"] = table["group"] + table["participant_id"].astype(str)
    return table.assign(effect=rng.normal(1, 1, 36), variance=rng.uniform(0.1, 3, 36))


def intervals(ax):
    """The lower and upper end of each error bar."""
    bars = [x.lines[2][0] for x in ax.containers if hasattr(x, "has_yerr")]
    return np.array([segment[:, 1] for bar in bars for segment in bar.get_segments()])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_effects_show_plain_means_and_their_intervals(betas, ax):
    trialwise.plot_effects(betas, by="group", ax=ax)
    cells = [(group, roi) for group in "ab" for roi in ("vs", "dmpfc")]
    effects = [betas.groupby(["group", "roi"]).get_group(cell)["effect"] for cell in cells]
    assert_allclose([bar.get_height() for bar in ax.patches], np.mean(effects, axis=1))
    assert_allclose(intervals(ax), [stats.ttest_1samp(x, 0).confidence_interval() for x in effects])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["vs", "dmpfc"]
    assert legend(ax) == ["a", "b"]


@pytest.mark.parametrize("codes", [{"a": "a", "b": "b"}, {"a": 20240101.0, "b": 20240115.0}])
def test_effects_show_the_weighted_means_of_their_tests(betas, ax, codes):
    betas = betas.assign(group=betas["group"].map(codes))
    tests = trialwise.compare_groups(betas, by="group")
    trialwise.plot_effects(betas, tests, "group", ax)
    means = tests.query("test == 'one_sample' and groups != 'all'")
    means = means.sort_values(["groups", "roi"], ascending=[True, False])
    assert_allclose([bar.get_height() for bar in ax.patches], means["estimate"])
    assert_allclose(intervals(ax), means[["ci_low", "ci_high"]])


def test_a_wild_effect_is_counted_beyond_the_axis(betas, ax):
    betas.loc[0, "effect"] = 1000
    tests = trialwise.compare_groups(betas.assign(variance=betas["effect"] ** 2 + 1))
    trialwise.plot_effects(betas, tests, ax=ax)
    assert ax.get_ylim()[1] < 10
    assert ax.get_xlabel() == "Points beyond the axis: 1"


def test_shift_curves_show_each_group_and_the_constant_rate(ax):
    curves = pd.DataFrame({"position": [0, 1] * 4, "group": list("aaaabbbb"), "alpha": range(8)})
    trialwise.plot_shift_curve(curves, by="group", null=curves.assign(alpha=0.5), ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines[:3]] == [[1, 2], [5, 6], [0.5, 0.5]]
    assert legend(ax) == ["a", "b", "constant rate"]


def test_the_learning_curve_shows_the_data_over_the_models_range(ax):
    curve = pd.DataFrame({"trial": [1, 2], "observed": [0.4, 0.9], "predicted": [0.5, 0.7]})
    trialwise.plot_learning_curve(curve.assign(low=0.2, high=0.8, measure="best choices"), ax)
    drawn = {line.get_label(): line.get_ydata().tolist() for line in ax.lines}
    assert drawn == {"data": [0.4, 0.9], "model": [0.5, 0.7]}
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {0.2, 0.8}
    assert ax.get_xlabel() == "Trials since the best option changed"


def test_final_values_show_each_instruction(ax):
    values = pd.DataFrame({"probability": [0.2, 0.8] * 4, "value": np.arange(8) / 8})
    trialwise.plot_final_values(values.assign(instruction=np.repeat(["yes", "no"], 4)), ax)
    drawn = {x.get_label(): x.lines[0].get_ydata().tolist() for x in ax.containers}
    assert drawn == {"yes": [0.125, 0.25], "no": [0.625, 0.75]}


def test_recovery_puts_the_truth_on_the_x_axis(ax):
    pairs = pd.DataFrame({"parameter": "k", "true": [0.01, 1], "recovered": [0.02, 0.5]})
    trialwise.plot_recovery(pairs, log=True, ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[0.01, 0.02], [1, 0.5]]
    assert (ax.get_xlabel(), ax.get_xscale(), ax.get_yscale()) == ("True k", "log", "log")


def test_a_design_has_a_scaled_row_for_each_regressor(ax):
    trialwise.plot_design(pd.DataFrame({"cost $a$": [0, -8, 4], "empty": 0}), ax)
    assert ax.images[0].get_array().tolist() == [[0, -1, 0.5], [0, 0, 0]]
    assert [x.get_text() for x in ax.get_yticklabels()] == [r"cost \$a\$", "empty"]


def test_power_is_dashed_for_differences(ax):
    power = pd.DataFrame({"n": [16, 44] * 2, "power": [0.6, 0.9, 0.2, 0.5], "contrast": "ppi"})
    trialwise.plot_power(power.assign(test=np.repeat(["one_sample", "two_sample"], 2)), ax)
    drawn = {line.get_linestyle(): line.get_ydata().tolist() for line in ax.lines[:2]}
    assert drawn == {"-": [0.6, 0.9], "--": [0.2, 0.5]}
