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


@pytest.mark.parametrize("case", EXPECTED["t_tests"], ids=lambda case: case["name"])
def test_published_t(case):
    values = [
        mean + sd * stats.zscore(np.arange(n), ddof=1)
        for mean, sd, n in zip(case["mean"], case["sd"], case["n"], strict=True)
    ]
    table = pd.DataFrame(
        {"effect": np.concatenate(values), "group": np.repeat(["control", "patient"], case["n"])}
    )
    row = compare_groups(
        table.assign(participant_id=table.index), by="group", equal_variance=True
    ).iloc[-1]
    assert_allclose([row["statistic"], row["p"]], [case["t"], case["p"]], atol=1e-9)
    assert abs(row["statistic"]) == pytest.approx(abs(case["published_t"]), abs=0.05)


@pytest.mark.parametrize("case", EXPECTED["chi_square"], ids=lambda case: case["name"])
def test_published_chi_square(case):
    counts = np.array(case["table"])
    row = chi_square(
        *(pd.Series(np.repeat(index.ravel(), counts.ravel())) for index in np.indices(counts.shape))
    )
    assert_allclose([row["statistic"], row["p"]], [case["chi2"], case["p"]], atol=1e-9)
    assert row["statistic"] == pytest.approx(case["published_chi2"], abs=0.05)


@pytest.mark.parametrize("case", EXPECTED["hardy_weinberg"], ids=lambda case: case["name"])
def test_genotypes(case):
    dose, group = code_genotypes(pd.Series(np.repeat(["C/C", "tc", "T/T"], case["counts"])), "T")
    row = hardy_weinberg(dose)
    assert_allclose([row["statistic"], row["p"]], [case["chi2"], case["p"]], atol=1e-9)
    assert set(group) == (
        {"T/T", "C carriers"} if case["name"] == "DARPP32" else {"C/C", "T carriers"}
    )


def test_mixed_anova():
    case = EXPECTED["mixed_anova"]
    scores, groups = np.array(case["data"]), np.array(case["group"])
    found = mixed_anova(scores, groups)
    row = found["interaction"]
    assert_allclose(
        [row["statistic"], row["epsilon"], row["p"]],
        [case["interaction_F"], case["epsilon_gg"], case["p_gg"]],
        atol=1e-9,
    )
    assert found["between"]["p"] == pytest.approx(
        stats.f_oneway(*(scores[groups == g].mean(axis=1) for g in (0, 1))).pvalue
    )
    long = pd.DataFrame(scores).reset_index().melt("index")
    peer = AnovaRM(long, "value", "index", ["variable"]).fit().anova_table["F Value"].item()
    assert mixed_anova(scores, 0 * groups)["within"]["statistic"] == pytest.approx(peer)


def test_median_split_puts_the_median_in_the_low_half():
    groups, scores = (
        pd.Series(["hc", "sz", "sz", "sz", "sz"]),
        pd.Series([np.nan, 1, 1.5, 2, np.nan]),
    )
    assert median_split(scores, groups).fillna("").tolist() == [
        "hc",
        "sz low",
        "sz low",
        "sz high",
        "",
    ]


@pytest.fixture
def people(rng):
    table = pd.DataFrame(
        {"participant_id": range(60), "x": rng.normal(size=60), "z": rng.normal(size=60)}
    )
    return table.assign(
        effect=table["x"] + table["z"] + rng.normal(size=60),
        group=np.where(table["x"] + rng.normal(size=60) > 0, "a", "b"),
    )


def test_correlations(people):
    found = compare_groups(people, correlate="x").set_index("test")
    pearson, spearman = (
        test(people["x"], people["effect"]) for test in (stats.pearsonr, stats.spearmanr)
    )
    assert_allclose(
        found.loc["pearson", ["estimate", "p", "ci_low", "ci_high"]].astype(float),
        [*pearson, *pearson.confidence_interval()],
    )
    assert_allclose(found.loc["spearman", ["estimate", "p"]].astype(float), spearman)
    partial = compare_groups(people, correlate="x", covariates="z").set_index("test")
    assert partial.loc["pearson", "statistic"] == pytest.approx(
        partial.loc["regression", "statistic"]
    )


def test_paired_levels(people):
    long = people.melt("participant_id", ["x", "z"], "session", "effect2").rename(
        columns={"effect2": "effect"}
    )
    row = (
        compare_groups(long.sample(frac=1, random_state=0), within="session")
        .set_index("test")
        .loc["paired"]
    )
    assert row["session"] == "x - z"
    assert_allclose([row["statistic"], row["p"]], stats.ttest_rel(people["x"], people["z"]))


@pytest.mark.parametrize("rule", ["sd", "iqr"])
def test_outlier_rules(people, rule):
    people.loc[0, "effect"] = 40
    assert compare_groups(people, outliers=rule)["estimate"][0] == pytest.approx(
        people["effect"][1:].mean()
    )


def test_logistic_and_mixed_models_equal_statsmodels_formulas(people, rng):
    peer = logit("a ~ x + z", people.assign(a=(people["group"] == "a") * 1)).fit(disp=False)
    assert logistic_test(people["group"], people["x"], people[["z"]])["statistic"] == pytest.approx(
        peer.tvalues["x"] ** 2
    )
    long = people.merge(pd.DataFrame({"block": [-1, 0, 1]}), how="cross")
    long["y"] = long["z"] + long["block"] * (long["group"] == "a") + rng.normal(size=180)
    peer = mixedlm("y ~ C(group, Sum) * block", long, groups="participant_id").fit()
    assert_allclose(
        [row["statistic"] for row in mixed_model(long, "y", "group", "block")],
        peer.tvalues[1:4] ** 2,
        rtol=1e-2,
    )
