"""The papers' recomputable numbers, and the tests that behaviour adds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.formula.api import logit, mixedlm
from statsmodels.stats.anova import AnovaRM
from support import golden

from trialwise import compare_groups
from trialwise.group.genetics import code_genotypes, hardy_weinberg, logistic_test
from trialwise.group.repeated import mixed_anova, mixed_model
from trialwise.group.sample import chi_square, median_split

EXPECTED = golden("statistics")


def each_case(name):
    return pytest.mark.parametrize("case", EXPECTED[name], ids=lambda case: case["name"])


@each_case("t_tests")
def test_published_t(case):
    values = [
        mean + sd * stats.zscore(np.arange(n), ddof=1)
        for mean, sd, n in zip(case["mean"], case["sd"], case["n"], strict=True)
    ]
    table = pd.DataFrame(
        {
            "participant_id": range(sum(case["n"])),
            "group": np.repeat(["control", "patient"], case["n"]),
            "effect": np.concatenate(values),
        }
    )
    row = compare_groups(table, by="group", equal_variance=True, tests="two_sample").iloc[0]
    assert_allclose([row["statistic"], row["p"]], [case["t"], case["p"]], atol=1e-9)
    assert abs(row["statistic"]) == pytest.approx(abs(case["published_t"]), abs=0.05)


@each_case("chi_square")
def test_published_chi_square(case):
    counts = np.array(case["table"])
    cells = pd.DataFrame(np.ndindex(counts.shape), columns=["value", "group"])
    people = cells.loc[cells.index.repeat(counts.ravel())].reset_index()
    row = chi_square(people["value"], people["group"])
    assert_allclose([row["statistic"], row["p"]], [case["chi2"], case["p"]], atol=1e-9)
    assert row["statistic"] == pytest.approx(case["published_chi2"], abs=0.05)


@each_case("hardy_weinberg")
def test_genotypes(case):
    genotypes = pd.Series(np.repeat(["C/C", "tc", "T/T"], case["counts"]))
    dose, group = code_genotypes(genotypes, "T")
    assert dose.tolist() == np.repeat([0, 1, 2], case["counts"]).tolist()
    if case["name"] == "DARPP32":
        groups = ["C carriers", "C carriers", "T/T"]
    else:
        groups = ["C/C", "T carriers", "T carriers"]
    assert group.tolist() == np.repeat(groups, case["counts"]).tolist()
    row = hardy_weinberg(dose)
    assert_allclose([row["statistic"], row["p"]], [case["chi2"], case["p"]], atol=1e-9)


def test_mixed_anova():
    case = EXPECTED["mixed_anova"]
    scores = np.array(case["data"])
    groups = np.array(case["group"])
    found = mixed_anova(scores, groups)
    row = found["interaction"]
    assert_allclose(
        [row["statistic"], row["epsilon"], row["p"]],
        [case["interaction_F"], case["epsilon_gg"], case["p_gg"]],
        atol=1e-9,
    )
    means = scores.mean(axis=1)
    peer = stats.f_oneway(means[groups == 0], means[groups == 1])
    assert found["between"]["p"] == pytest.approx(peer.pvalue)


def test_the_anova_of_one_group_equals_statsmodels():
    scores = np.array(EXPECTED["mixed_anova"]["data"])
    long = pd.DataFrame(scores).reset_index().melt("index")
    peer = AnovaRM(long, "value", "index", ["variable"]).fit().anova_table["F Value"].item()
    found = mixed_anova(scores, np.zeros(len(scores)))
    assert list(found) == ["within"]
    assert found["within"]["statistic"] == pytest.approx(peer)


def test_median_split_puts_the_median_in_the_low_half():
    groups = pd.Series(["hc", "sz", "sz", "sz", "sz"])
    scores = pd.Series([np.nan, 1, 1.5, 9, np.nan])
    split = median_split(scores, groups)
    assert split.fillna("").tolist() == ["hc", "sz low", "sz low", "sz high", ""]


def test_a_group_is_split_at_its_own_median():
    groups = pd.Series(["hc", "hc", "sz", "sz"])
    scores = pd.Series([1, 2, 3, 4])
    assert median_split(scores, groups, "SZ").tolist() == ["hc", "hc", "sz low", "sz high"]
    assert median_split(scores, groups).tolist() == ["low", "low", "high", "high"]


@pytest.fixture
def people(rng):
    x, z, noise = rng.normal(size=(3, 60))
    group = np.where(x + noise > 0, "a", "b")
    return pd.DataFrame({"participant_id": range(60), "x": x, "z": z, "group": group})


def test_the_logistic_test_equals_statsmodels_formula(people):
    peer = logit("a ~ x + z", people.assign(a=(people["group"] == "a").astype(int))).fit(disp=False)
    row = logistic_test(people["group"], people["x"], people[["z"]])
    assert_allclose(
        [row["estimate"], row["ci_low"], row["ci_high"], row["p"]],
        [peer.params["x"], *peer.conf_int().loc["x"], peer.pvalues["x"]],
    )


def test_the_mixed_model_equals_statsmodels_formula(people, rng):
    long = people.merge(pd.DataFrame({"block": [1, 2, 3]}), how="cross")
    long["y"] = long["z"] + long["block"] * (long["group"] == "a") + rng.normal(size=len(long))
    peer = mixedlm("y ~ C(group, Sum) * center(block)", long, groups="participant_id").fit()
    found = pd.DataFrame(mixed_model(long, "y", "group", "block"))
    assert found["groups"].tolist() == ["group", "block", "group x block"]
    assert_allclose(found["statistic"], peer.tvalues[1:4] ** 2, rtol=1e-2)
    # The formula's codes are 1 and -1, so its coefficients are half the groups' differences.
    assert_allclose(found["estimate"], peer.params[1:4] * [2, 1, 2])
