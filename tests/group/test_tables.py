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


def knapp_hartung(*groups):
    """Each group's mean, its variance and df, with the restricted likelihood maximised directly."""

    def fits(between):
        for rows in groups:
            y, w = rows["effect"].to_numpy(), 1 / (rows["variance"].to_numpy() + between)
            yield w, np.average(y, weights=w), w @ (y - np.average(y, weights=w)) ** 2

    def deviance(between):
        return sum(-np.log(w).sum() + np.log(w.sum()) + squares for w, _, squares in fits(between))

    between = minimize_scalar(deviance, bounds=(0, 20), options={"xatol": 1e-10}).x
    return [
        (mean, squares / (len(w) - 1) / w.sum(), len(w) - 1) for w, mean, squares in fits(between)
    ]


@pytest.mark.parametrize("equal_variance", [False, True])
def test_plain_tests_equal_scipy_and_statsmodels(table, equal_variance):
    found, (a, b, c) = (
        compare(table, equal_variance=equal_variance),
        (x for _, x in table.groupby("group")["effect"]),
    )
    for key, peer in {
        ("one_sample_plain", "all"): stats.ttest_1samp(table["effect"], 0),
        ("two_sample_plain", "a - b"): stats.ttest_ind(a, b, equal_var=equal_variance),
    }.items():
        row = found.loc[key, ["statistic", "p", "df", "ci_low", "ci_high"]].astype(float)
        assert_allclose(row, [peer.statistic, peer.pvalue, peer.df, *peer.confidence_interval()])
    peer = anova_oneway([a, b, c], use_var="equal" if equal_variance else "unequal")
    assert_allclose(
        found.loc[("anova_plain", "a, b, c"), ["statistic", "p"]].astype(float),
        [peer.statistic, peer.pvalue],
    )
    assert found.loc[("one_sample_plain", "a"), "effect_size"] == pytest.approx(a.mean() / a.std())


def test_weighted_tests_are_reml_with_knapp_hartung(table):
    found, [(mean, variance, _)] = compare(table), knapp_hartung(table)
    assert_allclose(
        found.loc[("one_sample", "all"), ["estimate", "statistic", "df"]].astype(float),
        [mean, mean / variance**0.5, 35],
        rtol=1e-5,
    )
    (m1, v1, d1), (m2, v2, d2) = knapp_hartung(*(table[table["group"] == name] for name in "ab"))
    expected = [m1 - m2, (m1 - m2) / (v1 + v2) ** 0.5, (v1 + v2) ** 2 / (v1**2 / d1 + v2**2 / d2)]
    assert_allclose(
        found.loc[("two_sample", "a - b"), ["estimate", "statistic", "df"]].astype(float),
        expected,
        rtol=1e-5,
    )


def test_covariates_equal_the_regression(table):
    peer = ols("effect ~ group + age", table[table["group"] != "c"]).fit()
    row = compare(table, covariates=["age"], equal_variance=True).loc["two_sample_plain", "a - b"]
    assert_allclose(
        [row["statistic"], row["p"]], [-peer.tvalues["group[T.b]"], peer.pvalues["group[T.b]"]]
    )


def test_people_are_joined_by_id(table):
    effects, people = table.drop(columns="group"), table[["participant_id", "group"]]
    pd.testing.assert_frame_equal(
        compare_groups(effects, people[::-1], "group"), compare_groups(table, by="group")
    )
    with pytest.raises(InputError, match="no row for sub-00"):
        compare_groups(effects, people[1:], "group")


def test_correction_counts_regions_and_pairs(table):
    regions = pd.concat(
        [table.assign(roi=name, in_family=name != "seed") for name in ("x", "y", "seed")]
    )
    found = compare_groups(regions, by="group")
    assert found.loc[found["roi"] == "seed", "p_corrected"].isna().all()
    found = found[found["roi"] != "seed"]
    assert_allclose(
        found["p_corrected"],
        (found["p"] * np.where(found["test"].str.startswith("two"), 6, 2)).clip(upper=1),
    )
