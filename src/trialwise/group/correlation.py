"""Partial correlations, with their tests and intervals."""

import numpy as np
from scipy import stats

from trialwise.group.rows import Row
from trialwise.group.significance import UPPER_QUANTILE

RANK_INFLATION = 1.06  # ranks make Fisher's z this much more variable (Fieller et al., 1957)
LARGEST_R = 1 - 1e-15  # keeps t and Fisher's z finite


def correlations(x: np.ndarray, y: np.ndarray, controls: np.ndarray) -> list[Row]:
    """Pearson's and Spearman's correlation, partial on `controls`, which include a constant."""
    values = np.c_[x, y, controls]
    ranks = stats.rankdata(values, axis=0)
    return [
        _correlate("pearson", values[:, :2], values[:, 2:], z_inflation=1),
        _correlate("spearman", ranks[:, :2], ranks[:, 2:], RANK_INFLATION),
    ]


def _correlate(test: str, pair: np.ndarray, controls: np.ndarray, z_inflation: float) -> Row:
    df = len(pair) - controls.shape[1] - 1
    residuals = pair - controls @ np.linalg.lstsq(controls, pair)[0]
    r = np.clip(np.corrcoef(residuals.T)[0, 1], -LARGEST_R, LARGEST_R)
    t = r * np.sqrt(df / (1 - r * r))
    z_error = np.sqrt(z_inflation / (df - 1)) if df > 1 else np.inf
    margin = stats.norm.ppf(UPPER_QUANTILE) * z_error
    return Row(
        test=test,
        estimate=r,
        ci_low=np.tanh(np.arctanh(r) - margin),
        ci_high=np.tanh(np.arctanh(r) + margin),
        statistic=t,
        df=df,
        p=2 * stats.t.sf(abs(t), df),
        effect_size=r,
    )
