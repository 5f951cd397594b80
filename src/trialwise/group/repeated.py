"""Tests of repeated measures: mixed ANOVA, and mixed models with a random intercept per person."""

import warnings
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import helmert

from trialwise.group.rows import Row
from trialwise.group.wald import wald_test

Effect = Literal["within", "between", "interaction"]
SAME_WITHIN = 1e-12  # differences between levels that vary less than this are the same for all
FEWEST_PEOPLE = 4  # for a mixed model's variance between people


class _OneWay(NamedTuple):
    """A one-way analysis of several variables."""

    means: np.ndarray  # (groups, variables)
    covariance: np.ndarray  # (variables, variables), pooled over the groups
    between_squares: float  # summed over the variables


def mixed_anova(scores: np.ndarray, groups: np.ndarray) -> dict[Effect, Row]:
    """Groups by repeated levels, for complete scores (people, levels).

    Gives the effect "within", in which groups weigh equally, and for several groups "between" and
    "interaction". Degrees of freedom have the Greenhouse-Geisser correction.
    """
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    n_people, n_levels = scores.shape
    n_groups = len(sizes)
    residual_df = n_people - n_groups
    if residual_df < 2 or np.ptp(np.diff(scores), axis=0).max() < SAME_WITHIN:
        return {}

    def f_test(squares: float, df: int, covariance: np.ndarray) -> Row:
        """`df` is that of the effect on each variable, which is 1 for their means."""
        n_variables = len(covariance)
        error = np.trace(covariance)
        f = squares / df / error
        epsilon = error**2 / (n_variables * np.trace(covariance @ covariance))
        numerator = epsilon * n_variables * df
        denominator = epsilon * n_variables * residual_df
        return Row(
            statistic=f,
            df_numerator=numerator,
            df=denominator,
            epsilon=epsilon,
            p=stats.f.sf(f, numerator, denominator),
            effect_size=f * df / (f * df + residual_df),
            n=n_people,
        )

    contrasts = _one_way(scores @ helmert(n_levels).T, numbers, sizes)
    within_squares = (contrasts.means.sum(axis=0) ** 2).sum() / (1 / sizes).sum()
    found: dict[Effect, Row] = {"within": f_test(within_squares, 1, contrasts.covariance)}
    if n_groups > 1:
        average = _one_way(scores.mean(axis=1, keepdims=True), numbers, sizes)
        found["between"] = f_test(average.between_squares, n_groups - 1, average.covariance)
        found["interaction"] = f_test(contrasts.between_squares, n_groups - 1, contrasts.covariance)
    return found


def _one_way(values: np.ndarray, groups: np.ndarray, sizes: np.ndarray) -> _OneWay:
    """For values (people, variables), and each person's group as a number from zero."""
    means = np.array([values[groups == group].mean(axis=0) for group in range(len(sizes))])
    residuals = values - means[groups]
    covariance = residuals.T @ residuals / (len(values) - len(sizes))
    between_squares = sizes @ ((means - values.mean(axis=0)) ** 2).sum(axis=1)
    return _OneWay(means, covariance, between_squares)


def mixed_model(table: pd.DataFrame, outcome: str, first: str, second: str) -> list[Row]:
    """Wald tests of two predictors and their interaction, in a model that is fitted by REML."""
    # Slow to import. It sets warning filters, so a lazy import would override those below.
    from statsmodels.regression.mixed_linear_model import MixedLM

    table = table.dropna(subset=[outcome, first, second])
    if any(table[name].nunique() < 2 for name in (outcome, first, second)):
        return []
    one = _code(table[first])
    other = _code(table[second])
    interaction = f"{first} x {second}"
    products = (one[:, :, None] * other[:, None]).reshape(len(table), -1)
    terms = {first: one, second: other, interaction: products}
    design = np.hstack([np.ones((len(table), 1)), *terms.values()])

    people = table["participant_id"]
    about = Row(test="mixed_model", n=people.nunique())
    has_full_rank = np.linalg.matrix_rank(design) == design.shape[1]
    if not (has_full_rank and about["n"] >= FEWEST_PEOPLE and people.duplicated().any()):
        return [about | Row(groups=interaction, note="too few people, or some cells are empty")]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # no variance between people is a result, not a fault
        model = MixedLM(table[outcome].to_numpy(float), design, people.to_numpy())
        fit = model.fit(method="powell")

    note = None if fit.converged else "did not converge"
    rows = []
    start = 1  # after the intercept
    for name, term in terms.items():
        own = slice(start, start + term.shape[1])
        test = wald_test(fit.fe_params[own], fit.cov_params()[own, own])
        rows.append(about | Row(groups=name, note=note) | test)
        start = own.stop
    return rows


def _code(column: pd.Series) -> np.ndarray:
    """Centre numbers, and sum-code text so that two levels' coefficient is first minus second."""
    if column.dtype.kind in "fiu":
        return (column - column.mean()).to_numpy(float)[:, None]
    indicators = pd.get_dummies(column).to_numpy(float)
    return (indicators[:, :-1] - indicators[:, -1:]) / 2
