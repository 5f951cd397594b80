"""Compare fitted models: information criteria, and random-effects selection."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.integrate import quad
from scipy.special import digamma, expit, gammainc, gammaln, logsumexp, softmax, xlogy

from trialwise.behavior.fitting.summary import USUAL_RESPONSE
from trialwise.errors import InputError, listing, require

SUMMED = ["log_likelihood", "aic", "bic", "n_trials"]


@dataclass(frozen=True)
class Selection:
    """The posterior over models' frequencies. `omnibus_risk` is the chance that all are equal."""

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
    """From log evidences (people, models), by variational Bayes."""
    n_people, n_models = log_evidence.shape
    counts = np.ones(n_models)
    for _ in range(100_000):
        belief = softmax(log_evidence + digamma(counts), axis=1)
        previous = counts
        counts = 1 + belief.sum(axis=0)
        if np.abs(counts - previous).max() < 1e-12 * n_people:
            break
    log_frequency = digamma(counts) - digamma(counts.sum())
    fit = (belief * (log_evidence + log_frequency) - xlogy(belief, belief)).sum()
    log_normaliser = gammaln(counts.sum()) - gammaln(counts).sum() - gammaln(n_models)
    complexity = log_normaliser + (counts - 1) @ log_frequency
    all_equal = (logsumexp(log_evidence, axis=1) - np.log(n_models)).sum()
    exceedance = np.array([_exceedance(counts, k) for k in range(n_models)])
    return Selection(counts, exceedance, expit(all_equal - fit + complexity))


def _exceedance(counts: np.ndarray, k: int) -> float:
    """The probability that model k is the most frequent, with the Dirichlet as gamma variables."""
    own = stats.gamma(counts[k])
    others = np.delete(counts, k)

    def leads_at(x: float) -> float:
        return own.pdf(x) * gammainc(others, x).prod()

    return quad(leads_at, own.ppf(1e-14), own.isf(1e-14), epsabs=1e-12)[0]


def compare_models(parameters: pd.DataFrame) -> pd.DataFrame:
    """Compare models that were fitted to the same responses.

    Parameters
    ----------
    parameters : pandas.DataFrame
        The `parameters` tables of `fit_behavior`, stacked.

    Returns
    -------
    pandas.DataFrame
        A row for each `model`. `log_likelihood`, `aic`, `bic` and `n_trials` are summed over
        people. `aic_weight` is the Akaike weight of the mean AIC, `mean_aic_weight` the mean of
        each person's weights, and `n_best` counts those whom it fits best by AIC. `frequency`,
        `exceedance` and `protected_exceedance` come from random-effects selection, with -AIC / 2
        as the log evidence.

    References
    ----------
    Stephan, Penny, Daunizeau, Moran and Friston (2009). Bayesian model selection for group
    studies. NeuroImage, 46, 1004-1017.

    Rigoux, Stephan, Friston and Daunizeau (2014). Bayesian model selection for group studies,
    revisited. NeuroImage, 84, 971-985.

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import compare_models, fit_behavior, simulate_decks
    >>> people = pd.DataFrame({"participant_id": range(4), "alpha": 0.5, "gamma": 2})
    >>> trials = simulate_decks(people.assign(stickiness=2), "rescorla_wagner+stickiness")
    >>> models = ["rescorla_wagner", "rescorla_wagner+stickiness"]
    >>> fits = pd.concat(fit_behavior(trials, model).parameters for model in models)
    >>> compare_models(fits)["n_best"].tolist()
    [0, 4]
    """
    _check_comparable(parameters)
    people = parameters.groupby(["participant_id", "model"], sort=False)[SUMMED].sum()
    models = list(parameters["model"].unique())
    n_trials = people["n_trials"].unstack().to_numpy(float)
    if not (n_trials == n_trials[:, :1]).all():
        raise InputError(
            "the models were fitted to different people or trials. Fit them all to one table."
        )
    aic = people["aic"].unstack()[models].to_numpy(float)
    selection = select_models(-aic / 2)
    totals = people.groupby("model").sum().loc[models].reset_index()
    return totals.assign(
        aic_weight=softmax(-aic.mean(axis=0) / 2),
        mean_aic_weight=softmax(-aic / 2, axis=1).mean(axis=0),
        n_best=np.bincount(aic.argmin(axis=1), minlength=len(models)),
        frequency=selection.frequency,
        exceedance=selection.exceedance,
        protected_exceedance=selection.protected_exceedance,
    )


def _check_comparable(parameters: pd.DataFrame) -> None:
    if "response" in parameters and parameters["response"].nunique(dropna=False) > 1:
        responses = parameters["response"].fillna(USUAL_RESPONSE).unique()
        raise InputError(
            f"the models explain different responses ({listing(responses)}), so their likelihoods "
            "cannot be compared. Compare those of one response."
        )
    require("column of fits to a response called", ["model", *SUMMED], parameters.columns)
    up_to_model = parameters.columns[: parameters.columns.get_loc("model") + 1]
    if parameters.duplicated(list(up_to_model.union(["participant_id"]))).any():
        raise InputError(
            'two fits share a model name. Tell them apart, as in parameters.assign(model="other").'
        )
