"""Compare fitted models: information criteria, and random-effects selection."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.integrate import quad
from scipy.special import digamma, expit, gammainc, gammaln, logsumexp, softmax, xlogy

from trialwise.errors import InputError


@dataclass(frozen=True)
class Selection:
    """Random-effects model selection. `omnibus_risk` is the probability that all models are equally frequent."""

    dirichlet: np.ndarray
    exceedance: np.ndarray
    omnibus_risk: float

    @property
    def frequency(self) -> np.ndarray:
        return self.dirichlet / self.dirichlet.sum()

    @property
    def protected_exceedance(self) -> np.ndarray:
        return (1 - self.omnibus_risk) * self.exceedance + self.omnibus_risk / len(self.dirichlet)


def select_models(log_evidence: np.ndarray) -> Selection:
    """From log evidences (people, models), after Stephan et al. (2009) and Rigoux et al. (2014)."""
    n_models = log_evidence.shape[1]
    counts = np.ones(n_models)
    for _ in range(100_000):
        belief = softmax(log_evidence + digamma(counts), axis=1)
        previous, counts = counts, 1 + belief.sum(axis=0)
        if np.abs(counts - previous).max() < 1e-12 * len(log_evidence):
            break
    log_frequency = digamma(counts) - digamma(counts.sum())
    fit = (belief * (log_evidence + log_frequency) - xlogy(belief, belief)).sum()
    complexity = (
        gammaln(counts.sum())
        - gammaln(counts).sum()
        - gammaln(n_models)
        + (counts - 1) @ log_frequency
    )
    null = (logsumexp(log_evidence, axis=1) - np.log(n_models)).sum()
    return Selection(
        counts,
        np.array([_exceedance(counts, k) for k in range(n_models)]),
        expit(null - fit + complexity),
    )


def _exceedance(counts: np.ndarray, k: int) -> float:
    own, others = stats.gamma(counts[k]), np.delete(counts, k)
    return quad(
        lambda x: own.pdf(x) * gammainc(others, x).prod(),
        own.ppf(1e-14),
        own.isf(1e-14),
        epsabs=1e-12,
    )[0]


def compare_models(parameters: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, from the stacked `parameters` tables of `fit_behavior`.

    Criteria are summed over people. `aic_weight` is the weight of the mean AIC, and `mean_aic_weight` the mean of
    each person's weights. Random-effects selection takes -AIC / 2 as the log evidence.
    """
    keys = list(
        parameters.columns[: parameters.columns.get_loc("model") + 1].union(["participant_id"])
    )
    if parameters.duplicated(keys).any():
        raise InputError(
            'two fits share a model name. Tell them apart, as in parameters.assign(model="other").'
        )
    people = parameters.groupby(["participant_id", "model"], sort=False)[
        ["log_likelihood", "aic", "bic", "n_trials"]
    ].sum()
    models = list(parameters["model"].unique())
    aic, n_trials = (people[name].unstack()[models].to_numpy(float) for name in ("aic", "n_trials"))
    if not (n_trials == n_trials[:, :1]).all():
        raise InputError(
            "the models were fitted to different people or trials. Fit them all to one table."
        )
    selection = select_models(-aic / 2)
    return (
        people.groupby("model")
        .sum()
        .loc[models]
        .reset_index()
        .assign(
            aic_weight=softmax(-aic.mean(axis=0) / 2),
            mean_aic_weight=softmax(-aic / 2, axis=1).mean(axis=0),
            n_best=np.bincount(aic.argmin(axis=1), minlength=len(models)),
            frequency=selection.frequency,
            exceedance=selection.exceedance,
            protected_exceedance=selection.protected_exceedance,
        )
    )
