"""The results in sentences."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from trialwise.errors import listing
from trialwise.io import names
from trialwise.report.results import Results

DEFAULT_TESTS = ["one_sample", "paired", "two_sample", "anova", "regression"]
MOST = 12


class Finding(NamedTuple):
    topic: str
    text: str
    cautions: list[str] = []


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def list_findings(results: Results) -> list[Finding]:
    return [
        *_models(results),
        *_behavior(results),
        *_regions(results, names.ROI_TESTS),
        *_regions(results, names.CONNECTIVITY_TESTS),
        *_maps(results),
    ]


def _models(results: Results) -> Iterator[Finding]:
    if len(models := results.table(names.COMPARISON)) > 1:
        best, favourite = (
            models.loc[models["aic"].idxmin()],
            models.loc[models["protected_exceedance"].idxmax()],
        )
        text = (
            f"{best['model']} has the lowest summed AIC, by {models['aic'].nsmallest(2).diff().iloc[-1]:.1f}. The "
            f"most frequent model is {favourite['model']}, with a protected exceedance probability of "
            f"{favourite['protected_exceedance']:.2f}."
        )
        main = models["model"].iloc[0]
        yield Finding(
            "Models",
            text,
            [f"The regressors come from {main}, which is not the best."] * (best["model"] != main),
        )


def _behavior(results: Results) -> Iterator[Finding]:
    tests = results.table(names.BEHAVIOR_TESTS)
    if len(tests) and len(
        tests := tests[tests["test"].isin(["two_sample", "paired", "anova"])].dropna(subset="p")
    ):
        found = tests[tests["p_corrected"] < 0.05]
        which = listing(
            dict.fromkeys(
                f"{row.contrast} ({getattr(row, 'level', '') if row.test == 'paired' else row.groups})"
                for row in found.itertuples()
            ),
            6,
        )
        text = (
            f"{len(found)} of {len(tests)} comparisons have p < 0.05, not corrected over measures"
        )
        yield Finding("Behaviour", text + (f": {which}." if len(found) else "."))


def _regions(results: Results, name: str) -> Iterator[Finding]:
    tests = results.table(name)
    if tests.empty:
        return
    topic = "Regions" if name == names.ROI_TESTS else "Connectivity"
    tests = tests[
        tests["test"].isin(DEFAULT_TESTS)
        & ((tests["test"] != "one_sample") | (tests["groups"] == "all"))
    ]
    if tests["p"].isna().all():
        yield Finding(
            topic,
            "No group test was possible: there are too few participants. Their effects are shown below.",
        )
        return
    # An event's plain response is seldom the question where there are modulators.
    ppis, events = results.settings.get("ppi", {}), results.settings.get("events", {})
    if tests["contrast"].str.contains("_x_").any():
        tests = tests[~tests["contrast"].isin(list(events))]
    found = tests[tests["p_corrected"] < 0.05]
    for row in found.nsmallest(MOST, "p_corrected").sort_index().itertuples():
        is_ppi = row.contrast.startswith("ppi") and ppis
        yield Finding("Connectivity" if is_ppi else topic, _sentence(row), _cautions(results, row))
    if rest := len(found) - MOST if len(found) > MOST else 0:
        yield Finding(topic, f"{rest} more tests are significant; see the tables.")
    if found.empty:
        yield Finding(
            topic,
            f"None of {tests['p'].count()} tests is significant after correction over regions.",
        )


def _sentence(row: Any) -> str:
    what = (
        f"The {row.analysis} {row.contrast.replace('ppi', 'PPI')} in {row.roi}"
        if row.contrast.startswith("ppi")
        else f"{row.contrast} in {row.roi} ({row.analysis})"
    )
    what += f", session {row.session}," if getattr(row, "session", None) else ""
    corrected = f"corrected {p_text(row.p_corrected)}"
    if row.test == "anova":
        f = f"F({row.df_numerator:.0f}, {row.df:.1f}) = {row.statistic:.1f}"
        return f"{what} differs among {row.groups}: {f}, {corrected}."
    claims = {
        "two_sample": f"differs ({row.groups})",
        "regression": f"varies with {row.by} in {row.groups}",
    }
    claim = claims.get(row.test, f"is {'positive' if row.estimate > 0 else 'negative'}")
    return f"{what} {claim}: {row.estimate:.2g}, 95 % CI {row.ci_low:.2g} to {row.ci_high:.2g}, {corrected}."


def _cautions(results: Results, row: Any) -> list[str]:
    """The failed checks of a mean effect. Of a difference between groups, only the scale is checked."""
    checks: pd.DataFrame = results.table(names.ROBUSTNESS)
    if checks.empty or row.test not in ("one_sample", "two_sample"):
        return []
    own = checks[
        (checks["analysis"] == row.analysis)
        & (checks["contrast"] == row.contrast)
        & (checks["roi"].fillna(row.roi) == row.roi)
        & (checks["result"] == "fail")
    ]
    about = "the mean" if row.test == "one_sample" else row.groups
    concerns = (
        own["verdict"]
        .str.contains(about, regex=False)
        .where(own["check"] == "scale", row.test == "one_sample")
    )
    return list(own.loc[concerns, "verdict"].unique())


def _maps(results: Results) -> Iterator[Finding]:
    if results.maps:
        clusters = results.table(names.CLUSTERS)
        found = clusters[(clusters["p_corrected"] <= 0.05) & clusters["roi"].isna()]
        which = listing(dict.fromkeys(found["contrast"]), 8)
        yield Finding(
            "Maps",
            f"{len(found)} clusters survive correction within their own map"
            + (f", for {which}" if len(found) else "")
            + f". There is no correction over the {len(results.maps)} maps.",
        )
