"""Genotype groups and doses, and the tests of Doll et al. (2011)."""

import re
import warnings

import numpy as np
import pandas as pd
from scipy import stats

from trialwise.errors import InputError, listing, require
from trialwise.group.predictors import as_labels
from trialwise.group.rows import Row
from trialwise.group.wald import wald_test
from trialwise.labels import Difference, label

DOSES = np.arange(3)  # the copies of an allele that a person can have


def code_genotypes(column: pd.Series, counted: str) -> tuple[pd.Series, pd.Series]:
    """From genotypes such as Val/Met or CT: the dose of the `counted` allele, and the groups.

    The groups are the commoner homozygote, and the carriers of the other allele.
    """
    genotypes = as_labels(column)
    pairs = {genotype: _alleles(genotype) for genotype in genotypes.dropna().unique()}
    alleles = {allele for pair in pairs.values() for allele in pair}
    if len(alleles) != 2 or any(len(pair) != 2 for pair in pairs.values()):
        raise InputError(
            f"{column.name} holds {listing(pairs)}. Write genotypes of two alleles, like C/T or CT."
        )
    counted = label(counted).capitalize()
    require(f"allele of {column.name} called", [counted], sorted(alleles))
    (uncounted,) = alleles - {counted}

    doses = {genotype: pair.count(counted) for genotype, pair in pairs.items()}
    dose = genotypes.map(doses).astype(float)
    if (dose == 2).sum() > (dose == 0).sum():
        groups = _carrier_groups(dose == 2, common=counted, rare=uncounted)
    else:
        groups = _carrier_groups(dose == 0, common=uncounted, rare=counted)
    return dose, groups.where(dose.notna())


def _alleles(genotype: str) -> list[str]:
    """Two letters are two alleles. Longer names need a separator."""
    alleles = list(genotype) if len(genotype) == 2 else re.split(r"\s*[/|:\- ]\s*", genotype)
    return [allele.capitalize() for allele in alleles]


def _carrier_groups(is_homozygote: pd.Series, common: str, rare: str) -> pd.Series:
    return is_homozygote.map({True: f"{common}/{common}", False: f"{rare} carriers"})


def hardy_weinberg(dose: pd.Series) -> Row:
    """The chi-square test of Hardy-Weinberg equilibrium. The estimate is the allele's frequency."""
    counts = np.bincount(dose.dropna().astype(int), minlength=len(DOSES))
    n = int(counts.sum())
    frequency = float(counts @ DOSES / (2 * n))
    row = Row(test="hardy_weinberg", n=n, estimate=frequency)
    if not 0 < frequency < 1:
        return row | Row(note="only one allele occurs")
    expected = n * stats.binom.pmf(DOSES, 2, frequency)
    result = stats.chisquare(counts, expected, ddof=1)
    return row | Row(statistic=result.statistic, df=1, p=result.pvalue)


def logistic_test(group: pd.Series, predictor: pd.Series, covariates: pd.DataFrame) -> Row:
    """The Wald test of a predictor of the log odds of being in the first of two groups."""
    # Slow to import. It sets warning filters, so a lazy import would override those below.
    from statsmodels.discrete.discrete_model import Logit

    columns = [as_labels(group), predictor]
    if not covariates.empty:
        columns.append(pd.get_dummies(covariates, drop_first=True))
    table = pd.concat(columns, axis=1).dropna()
    labels = table.iloc[:, 0]
    design = np.c_[table.iloc[:, 1:].to_numpy(float), np.ones(len(table))]

    names = sorted(labels.unique())
    compared = str(Difference(*names)) if len(names) == 2 else ", ".join(names)
    row = Row(test="logistic", groups=compared, n=len(table))
    if len(names) != 2 or np.linalg.matrix_rank(design) < design.shape[1]:
        return row | Row(note="needs two groups, and predictors that vary")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            fit = Logit((labels == names[0]).to_numpy(float), design).fit(disp=False)
        except Warning, np.linalg.LinAlgError:
            return row | Row(note="the groups are perfectly separated")
    return row | wald_test(fit.params[:1], fit.cov_params()[:1, :1])
