"""Genotype groups and doses, and the tests of Doll et al. (2011)."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from trialwise.errors import InputError, listing, require
from trialwise.group.repeated import wald


def code_genotypes(column: pd.Series, counted: str) -> tuple[pd.Series, pd.Series]:
    """From genotypes such as Val/Met or CT: the dose of the `counted` allele, and the groups.

    The groups are the commoner homozygote, and the carriers of the other allele.
    """
    pairs = {value: _alleles(value) for value in column.dropna().unique()}
    alleles = sorted({allele for pair in pairs.values() for allele in pair})
    if len(alleles) != 2 or any(len(pair) != 2 for pair in pairs.values()):
        raise InputError(
            f"{column.name} holds {listing(pairs)}. Write genotypes of two alleles, like C/T or CT."
        )
    require(f"allele of {column.name} called", [counted.capitalize()], alleles)
    alleles.sort(key=counted.capitalize().__eq__)
    dose = column.map({value: pair.count(alleles[1]) for value, pair in pairs.items()}).astype(
        float
    )
    common = int((dose == 2).sum() > (dose == 0).sum())
    names = {True: f"{alleles[common]}/{alleles[common]}", False: f"{alleles[1 - common]} carriers"}
    return dose, (dose == 2 * common).map(names).where(dose.notna())


def _alleles(genotype: object) -> list[str]:
    text = str(genotype)
    return [
        allele.capitalize()
        for allele in (text if len(text) == 2 else re.split(r"\s*[/|:\- ]\s*", text))
    ]


def hardy_weinberg(dose: pd.Series) -> dict[str, Any]:
    counts = np.bincount(dose.dropna().astype(int), minlength=3)
    frequency = counts @ [0, 1, 2] / (2 * counts.sum())
    row = {"test": "hardy_weinberg", "n": counts.sum(), "estimate": frequency}
    if not 0 < frequency < 1:
        return row | {"note": "only one allele occurs"}
    result = stats.chisquare(counts, counts.sum() * stats.binom.pmf(range(3), 2, frequency), ddof=1)
    return row | {"statistic": result.statistic, "df": 1, "p": result.pvalue}


def logistic_test(
    group: pd.Series, predictor: pd.Series, covariates: pd.DataFrame
) -> dict[str, Any]:
    """The Wald test of how the log odds of being in the first of two groups depend on a predictor."""
    from statsmodels.discrete.discrete_model import Logit  # slow to import, and seldom needed

    table = pd.concat(
        [
            group,
            predictor,
            pd.get_dummies(covariates, drop_first=True) if covariates.size else None,
        ],
        axis=1,
    ).dropna()
    levels = sorted(table.iloc[:, 0].unique())
    row = {"test": "logistic", "groups": " - ".join(levels), "n": len(table)}
    design = np.c_[table.iloc[:, 1:].to_numpy(float), np.ones(len(table))]
    if len(levels) != 2 or np.linalg.matrix_rank(design) < design.shape[1]:
        return row | {"note": "needs two groups, and predictors that vary"}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            fit = Logit((table.iloc[:, 0] == levels[0]).to_numpy(float), design).fit(disp=False)
        except (Warning, np.linalg.LinAlgError):
            return row | {"note": "the groups are perfectly separated"}
    return row | wald(fit.params[:1], fit.cov_params()[:1, :1])
