"""The results in sentences."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from trialwise.checks.kinds import EVERYONE
from trialwise.errors import listing
from trialwise.glm.terms import Kind, Term
from trialwise.group.significance import CONFIDENCE, SIGNIFICANCE
from trialwise.io import names
from trialwise.report.results import Results

DEFAULT_TESTS = ["one_sample", "paired", "two_sample", "anova", "regression"]
COMPARISONS = ["two_sample", "paired", "anova"]
MOST_SENTENCES = 12  # on one table of tests
SMALLEST_P = 0.001  # that is written out


class Finding(NamedTuple):
    topic: str
    text: str
    cautions: Sequence[str] = ()


def list_findings(results: Results) -> list[Finding]:
    return [
        *_models(results),
        *_behavior(results),
        *_effects(results, "Regions", results.table(names.ROI_TESTS)),
        *_effects(results, "Connectivity", results.table(names.CONNECTIVITY_TESTS)),
        *_maps(results),
    ]


def main_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """The default tests, without those of a single group's mean."""
    of_one_group = (tests["test"] == "one_sample") & tests["by"].notna()
    return tests[tests["test"].isin(DEFAULT_TESTS) & ~of_one_group]


def _models(results: Results) -> Iterator[Finding]:
    models = results.table(names.COMPARISON)
    if len(models) < 2:
        return
    main = models["model"].iloc[0]
    best = models.loc[models["aic"].idxmin(), "model"]
    lowest, next_lowest = models["aic"].nsmallest(2)
    commonest = models.loc[models["protected_exceedance"].idxmax()]
    text = (
        f"{best} has the lowest summed AIC, by {next_lowest - lowest:.1f}. The most frequent model "
        f"is {commonest['model']}, with a protected exceedance probability of "
        f"{commonest['protected_exceedance']:.2f}."
    )
    if best == main:
        yield Finding("Models", text)
    else:
        yield Finding("Models", text, [f"The regressors come from {main}, which is not the best."])


def _behavior(results: Results) -> Iterator[Finding]:
    tests = results.table(names.BEHAVIOR_TESTS)
    if tests.empty:
        return
    tests = tests[tests["test"].isin(COMPARISONS)].dropna(subset="p")
    if tests.empty:
        return
    found = tests[tests["p_corrected"] < SIGNIFICANCE]
    text = (
        f"{len(found)} of {len(tests)} comparisons have p < {SIGNIFICANCE}, "
        "not corrected over measures"
    )
    if len(found):
        which = dict.fromkeys(map(_comparison, found.itertuples()))
        text += f": {listing(which, 6)}"
    yield Finding("Behaviour", f"{text}.")


def _comparison(test: Any) -> str:
    compared = getattr(test, "level", "") if test.test == "paired" else test.groups
    return f"{test.contrast} ({compared})"


def _effects(results: Results, topic: str, tests: pd.DataFrame) -> Iterator[Finding]:
    if tests.empty:
        return
    tests = main_tests(tests)
    if tests["p"].isna().all():
        yield Finding(
            topic,
            "No group test was possible: there are too few participants. "
            "Their effects are shown below.",
        )
        return
    # An event's plain response is seldom the question where there are modulators.
    cells = list(zip(tests["analysis"], tests["contrast"], strict=True))
    if any(results.is_modulator(*cell) for cell in cells):
        tests = tests[[not results.is_plain_event(*cell) for cell in cells]]
    found = tests[tests["p_corrected"] < SIGNIFICANCE]
    ppis = results.group.ppis if results.group else []
    for test in found.nsmallest(MOST_SENTENCES, "p_corrected").sort_index().itertuples():
        sentence = _sentence(test, results.term(test.analysis, test.contrast))
        own_topic = "Connectivity" if test.analysis in ppis else topic
        yield Finding(own_topic, sentence, _cautions(results, test))
    if len(found) > MOST_SENTENCES:
        n_more = len(found) - MOST_SENTENCES
        yield Finding(topic, f"{n_more} more tests are significant; see the tables.")
    if found.empty:
        n_tests = tests["p"].count()
        yield Finding(
            topic, f"None of {n_tests} tests is significant after correction over regions."
        )


def _sentence(test: Any, term: Term | None) -> str:
    subject = _subject(test, term)
    p = test.p_corrected
    corrected = f"corrected p < {SMALLEST_P}" if p < SMALLEST_P else f"corrected p = {p:.3f}"
    if test.test == "anova":
        f = f"F({test.df_numerator:.0f}, {test.df:.1f}) = {test.statistic:.1f}"
        return f"{subject} differs among {test.groups}: {f}, {corrected}."
    interval = f"{100 * CONFIDENCE:g} % CI {test.ci_low:.2g} to {test.ci_high:.2g}"
    return f"{subject} {_claim(test)}: {test.estimate:.2g}, {interval}, {corrected}."


def _subject(test: Any, term: Term | None) -> str:
    if term and term.kind is Kind.INTERACTION:
        ppi = f"PPI_{term.condition}" if term.condition else "PPI"
        subject = f"The {test.analysis} {ppi} in {test.roi}"
    else:
        subject = f"{test.contrast} in {test.roi} ({test.analysis})"
    session = getattr(test, "session", None)
    return f"{subject}, session {session}," if session else subject


def _claim(test: Any) -> str:
    if test.test == "two_sample":
        return f"differs ({test.groups})"
    if test.test == "regression":
        return f"varies with {test.by} in {test.groups}"
    return "is positive" if test.estimate > 0 else "is negative"


def _cautions(results: Results, test: Any) -> list[str]:
    """The failed checks that bear on a mean effect, or on a difference between groups."""
    if test.test == "one_sample":
        tested = EVERYONE
    elif test.test == "two_sample" and test.by == results.robustness.by:
        tested = test.groups
    else:
        return []
    sentences = [
        verdict.sentence
        for verdict in results.robustness.verdicts
        if (verdict.analysis, verdict.contrast) == (test.analysis, test.contrast)
        and verdict.roi in (test.roi, None)
        and tested in verdict.doubts
    ]
    return list(dict.fromkeys(sentences))


def _maps(results: Results) -> Iterator[Finding]:
    if not results.maps:
        return
    clusters = results.table(names.CLUSTERS)
    is_whole_brain = clusters["roi"].isna()
    found = clusters[is_whole_brain & (clusters["p_corrected"] <= SIGNIFICANCE)]
    text = f"{len(found)} clusters survive correction within their own map"
    if len(found):
        text += f", for {listing(found['contrast'].unique(), 8)}"
    yield Finding("Maps", f"{text}. There is no correction over the {len(results.maps)} maps.")
