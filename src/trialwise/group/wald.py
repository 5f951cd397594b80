"""The Wald test of coefficients that were estimated by maximum likelihood."""

import numpy as np
from scipy import stats

from trialwise.group.rows import Row
from trialwise.group.significance import UPPER_QUANTILE


def wald_test(estimates: np.ndarray, covariance: np.ndarray) -> Row:
    """The chi-square test that all the coefficients are zero, and the interval of a single one."""
    statistic = estimates @ np.linalg.pinv(covariance) @ estimates
    df = len(estimates)
    row = Row(statistic=statistic, df=df, p=stats.chi2.sf(statistic, df))
    if df > 1:
        return row
    estimate = estimates[0]
    margin = stats.norm.ppf(UPPER_QUANTILE) * covariance[0, 0] ** 0.5
    return row | Row(estimate=estimate, ci_low=estimate - margin, ci_high=estimate + margin)
