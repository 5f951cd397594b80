"""Test one hypothesis on one cell of a table of effects."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from trialwise.group.calibration import disattenuate
from trialwise.group.correlation import correlations
from trialwise.group.effect_cells import Cell
from trialwise.group.hypotheses import Hypothesis
from trialwise.group.linear import evaluate, precision_weights, weighted_fit
from trialwise.group.rows import Row
from trialwise.group.significance import UPPER_QUANTILE
from trialwise.labels import Difference

SAME_VALUE = 1e-12  # effects whose range is this share of their size differ only by rounding


@dataclass(frozen=True)
class Plan:
    """A hypothesis as unweighted tests take it, and as weighted ones do, after any calibration."""

    plain: Hypothesis
    weighted: Hypothesis
    calibrated_signal: str | None


def run_tests(cell: Cell, plan: Plan, zscore: bool, plain: bool) -> Iterator[Row]:
    """The weighted test if there are variances, then any correlations and the unweighted test."""
    hypothesis = plan.plain
    y = cell.effects[hypothesis.rows]
    is_mean = hypothesis.test == "one_sample"
    name = "paired" if is_mean and isinstance(cell.level, Difference) else hypothesis.test
    about = Row(test=name, groups=str(hypothesis.groups), by=hypothesis.by, n=len(y))
    if not hypothesis.is_testable:
        yield about | Row(note="too few participants, or predictors that do not vary apart")
        return
    if np.ptp(y) <= SAME_VALUE * np.abs(y).max():
        yield about | Row(note="everyone has the same value")
        return

    # Only tests against zero depend on the mean, so for the others z-scoring is a change of unit.
    unit = cell.effects.std(ddof=1) if zscore and not is_mean else 1
    if cell.variances is not None:
        if plan.weighted.is_testable:
            variances = cell.variances[hypothesis.rows]
            yield about | _weighted_test(y / unit, variances / unit**2, plan)
        if not plain:
            return
        about["test"] = f"{name}_plain"
    if hypothesis.test == "regression":
        predictor = hypothesis.design[:, 0]
        controls = hypothesis.design[:, 1:]
        for row in correlations(predictor, y, controls):
            yield about | row
    yield about | _statistics(y / unit, np.ones_like(y), hypothesis)


def _weighted_test(y: np.ndarray, variances: np.ndarray, plan: Plan) -> Row:
    hypothesis = plan.weighted
    y, variances = disattenuate(y, variances, hypothesis.attenuation)
    row = _statistics(y, precision_weights(y, variances, hypothesis.design), hypothesis)
    if hypothesis.attenuation is not None:
        row["note"] = f"calibrated for how well {plan.calibrated_signal} is fitted in each group"
    return row


def _statistics(y: np.ndarray, weights: np.ndarray, hypothesis: Hypothesis) -> Row:
    estimate, error, statistic, df, p = (values[0] for values in evaluate(y, weights, hypothesis))
    row = Row(statistic=statistic, df=df, p=p)
    q = len(hypothesis.contrast)
    if q > 1:
        partial_eta_squared = q * statistic / (q * statistic + df)
        return row | Row(df_numerator=q, effect_size=partial_eta_squared)
    if hypothesis.test == "regression":
        effect_size = statistic / np.hypot(statistic, df**0.5)  # the partial correlation
    else:
        effect_size = _cohens_d(estimate, y, hypothesis.design)
    margin = error * stats.t.ppf(UPPER_QUANTILE, df)
    return row | Row(
        estimate=estimate,
        ci_low=estimate - margin,
        ci_high=estimate + margin,
        effect_size=effect_size,
    )


def _cohens_d(estimate: float, y: np.ndarray, design: np.ndarray) -> float:
    """The estimate in units of the pooled SD of the unweighted residuals."""
    residuals = weighted_fit(y, np.ones_like(y), design).residuals
    sd = np.sqrt((residuals**2).sum() / (len(y) - design.shape[1]))
    return estimate / sd if sd else np.nan
