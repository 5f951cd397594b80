"""`compare_groups` against scipy, statsmodels and direct maximisation of the likelihood."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar
from statsmodels.formula.api import ols
from statsmodels.stats.oneway import anova_oneway

from trialwise import InputError, compare_groups


@pytest.fixture
def table(rng):
    variance = rng.lognormal(-1, 1, 36)
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{i:02}" for i in range(36)],
            "group": np.repeat(["b", "a", "c"], [8, 16, 12]),
            "age": rng.normal(30, 8, 36),
            "variance": variance,
            "effect": rng.normal(0.4, np.sqrt(0.5 + variance)),
        }
    )


def compare(table, **options):
    return compare_groups(table, by="group", **options).set_index(["test", "groups"])


def numbers(row, *columns):
    return row[list(columns)].astype(float)


def effects_of(table, group):
    return table.loc[table["group"] == group, "effect"]


class Mean(NamedTuple):
    estimate: float
    variance: float
    df: int
    deviance: float


def weighted_mean(rows, between):
    y = rows["effect"].to_numpy()
    weights = 1 / (rows["variance"].to_numpy() + between)
    mean = np.average(y, weights=weights)
    squares = weights @ (y - mean) ** 2
    df = len(y) - 1
    deviance = np.log(weights.sum()) - np.log(weights).sum() + squares
    return Mean(mean, squares / df / weights.sum(), df, deviance)


def knapp_hartung(*groups):
    """Each group's mean, with the restricted likelihood maximised directly."""

    def deviance(between):
        return sum(weighted_mean(rows, between).deviance for rows in groups)

    between = minimize_scalar(deviance, bounds=(0, 20), options={"xatol": 1e-10}).x
    return [weighted_mean(rows, between) for rows in groups]


@pytest.mark.parametrize("equal_variance", [False, True])
def test_plain_tests_equal_scipy_and_statsmodels(table, equal_variance):
    found = compare(table, equal_variance=equal_variance)
    a, b, c = (effects_of(table, group) for group in "abc")
    peers = {
        ("one_sample_plain", "all"): stats.ttest_1samp(table["effect"], 0),
        ("two_sample_plain", "a - b"): stats.ttest_ind(a, b, equal_var=equal_variance),
    }
    for key, peer in peers.items():
        row = numbers(found.loc[key], "statistic", "p", "df", "ci_low", "ci_high")
        assert_allclose(row, [peer.statistic, peer.pvalue, peer.df, *peer.confidence_interval()])
    peer = anova_oneway([a, b, c], use_var="equal" if equal_variance else "unequal")
    row = numbers(found.loc["anova_plain", "a, b, c"], "statistic", "p", "df_numerator", "df")
    assert_allclose(row, [peer.statistic, peer.pvalue, *peer.df])


def test_effect_sizes(table):
    sizes = compare(table, equal_variance=True, correlate="age")["effect_size"]
    a, b = (effects_of(table, group) for group in "ab")
    pooled_sd = np.sqrt((15 * a.var() + 7 * b.var()) / 22)
    assert sizes["one_sample_plain", "a"] == pytest.approx(a.mean() / a.std())
    assert sizes["two_sample_plain", "a - b"] == pytest.approx((a.mean() - b.mean()) / pooled_sd)
    assert sizes["anova_plain", "a, b, c"] == pytest.approx(
        ols("effect ~ group", table).fit().rsquared
    )
    assert sizes["regression_plain", "all"] == pytest.approx(table["effect"].corr(table["age"]))


def test_a_weighted_mean_is_reml_with_knapp_hartung(table):
    (mean,) = knapp_hartung(table)
    row = numbers(compare(table).loc["one_sample", "all"], "estimate", "statistic", "df")
    assert_allclose(row, [mean.estimate, mean.estimate / mean.variance**0.5, 35], rtol=1e-5)


def test_a_weighted_difference_has_satterthwaites_df(table):
    a, b = knapp_hartung(table.query("group == 'a'"), table.query("group == 'b'"))
    difference = a.estimate - b.estimate
    variance = a.variance + b.variance
    df = variance**2 / (a.variance**2 / a.df + b.variance**2 / b.df)
    row = numbers(compare(table).loc["two_sample", "a - b"], "estimate", "statistic", "df")
    assert_allclose(row, [difference, difference / variance**0.5, df], rtol=1e-5)


def test_covariates_equal_the_regression(table):
    table["site"] = np.resize(list("xyz"), len(table))
    peer = ols("effect ~ group + age + site", table.query("group != 'c'")).fit()
    found = compare(table, covariates=["age", "site"], equal_variance=True)
    row = numbers(found.loc["two_sample_plain", "a - b"], "statistic", "p")
    assert_allclose(row, [-peer.tvalues["group[T.b]"], peer.pvalues["group[T.b]"]])


def test_correlations_equal_scipys(table):
    found = compare(table, correlate="age")
    pearson = stats.pearsonr(table["age"], table["effect"])
    row = numbers(found.loc["pearson", "all"], "estimate", "p", "ci_low", "ci_high")
    assert_allclose(row, [*pearson, *pearson.confidence_interval()])
    row = numbers(found.loc["spearman", "all"], "estimate", "p")
    assert_allclose(row, stats.spearmanr(table["age"], table["effect"]))


def test_a_partial_correlation_has_the_t_of_the_regression(table, rng):
    table["score"] = table["age"] / 8 + table["effect"] + rng.normal(size=len(table))
    found = compare(table, correlate="score", covariates="age")["statistic"]
    expected = ols("effect ~ score + age", table).fit().tvalues["score"]
    assert found["pearson", "all"] == pytest.approx(expected)
    assert found["regression_plain", "all"] == pytest.approx(expected)


def test_paired_levels(table, rng):
    second = table.assign(effect=rng.normal(size=36), variance=rng.lognormal(-1, 1, 36))
    both = pd.concat([table.assign(session="x"), second.assign(session="y")])
    found = compare_groups(both.sample(frac=1, random_state=0), within="session")
    found = found.set_index(["test", "session"])
    row = numbers(found.loc["paired_plain", "x - y"], "statistic", "p")
    assert_allclose(row, stats.ttest_rel(table["effect"], second["effect"]))
    differences = table.assign(
        effect=table["effect"] - second["effect"], variance=table["variance"] + second["variance"]
    )
    (mean,) = knapp_hartung(differences)
    assert found["estimate"]["paired", "x - y"] == pytest.approx(mean.estimate, rel=1e-5)


@pytest.mark.parametrize(
    ("rule", "last_kept", "first_dropped"),
    [
        ("sd", 3.1, 3.3),  # 2.45 and 2.55 SDs above the mean
        ("iqr", 5.9, 6.1),  # the quartiles are -1 and 1
    ],
)
def test_outliers_begin_at_two_and_a_half(rule, last_kept, first_dropped):
    for extreme, n_kept in [(last_kept, 21), (first_dropped, 20)]:
        for sign in (1, -1):
            values = sign * np.r_[np.tile([-1, 1], 10), extreme]
            effects = pd.DataFrame({"participant_id": range(21), "effect": values})
            row = compare_groups(effects, outliers=rule).iloc[0]
            assert row["n"] == n_kept
            assert row["estimate"] == pytest.approx(values[:n_kept].mean())


def test_z_scoring_changes_the_unit_of_all_but_the_means(table):
    ratios = compare(table)["estimate"] / compare(table, zscore=True)["estimate"]
    assert_allclose(ratios[["one_sample", "one_sample_plain"]], 1)
    assert_allclose(ratios[["two_sample", "two_sample_plain"]], table["effect"].std(), rtol=1e-6)


@pytest.mark.parametrize("unit", [3.7e-7, 0.37, 7.3e5])
def test_the_unit_of_the_effects_scales_the_estimates_alone(table, unit):
    scaled = table.assign(effect=unit * table["effect"], variance=unit**2 * table["variance"])
    expected = compare(table, covariates="age")
    found = compare(scaled, covariates="age")
    assert_allclose(found["p"], expected["p"], rtol=1e-6)
    assert_allclose(found["estimate"], unit * expected["estimate"], rtol=1e-6)


def test_people_are_joined_by_id(table):
    effects = table.drop(columns="group")
    people = table[["participant_id", "group"]]
    pd.testing.assert_frame_equal(
        compare_groups(effects, people[::-1], "group"), compare_groups(table, by="group")
    )
    with pytest.raises(InputError, match="no row for sub-00"):
        compare_groups(effects, people[1:], "group")


def test_correction_counts_regions_and_pairs_but_not_contrasts(table):
    table["effect"] += table["group"].map({"a": 2, "b": 4, "c": 6})
    cells = pd.DataFrame({"roi": ["x", "y", "seed"], "in_family": [True, True, False]})
    cells = cells.merge(pd.DataFrame({"contrast": ["delta", "alpha"]}), how="cross")
    found = compare(table.merge(cells, how="cross"), plain=False)
    assert found.loc[found["roi"] == "seed", "p_corrected"].isna().all()
    found = found[found["roi"] != "seed"]
    family_sizes = found["p_corrected"] / found["p"]
    for test, size in {"one_sample": 2, "two_sample": 2 * 3, "anova": 2}.items():
        assert_allclose(family_sizes.xs(test), size)


def test_a_corrected_p_is_at_most_one(table):
    table["effect"] -= table["effect"].mean()
    regions = pd.concat([table.assign(roi=name) for name in "xy"]).drop(columns="variance")
    assert compare_groups(regions)["p_corrected"].tolist() == [1, 1]
