"""Tests of genotypes, and of their links to a model's parameters (Doll et al., 2011)."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from trialwise.errors import located, require
from trialwise.group.effects import compare_groups
from trialwise.group.genetics import hardy_weinberg, logistic_test
from trialwise.study.definition import Study


def gene_tests(study: Study, fitted: pd.DataFrame, people: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """`fitted` has the main model's free parameters, in the form that `compare_groups` takes."""
    genes = list(study.group.genotypes)
    if not genes:
        return
    people = people.set_index("participant_id")
    doses = {gene: people[f"{gene}_dose"] for gene in genes}
    parameters = fitted.pivot_table("effect", "participant_id", "contrast", sort=False)
    parameters = parameters.reindex(people.index)

    about = {"analysis": "genotype", "groups": "all"}
    rows = [about | {"contrast": gene} | hardy_weinberg(dose) for gene, dose in doses.items()]
    for gene in genes:
        for row in _logistic_tests(study, gene, parameters, people):
            rows.append({"analysis": fitted["analysis"].iloc[0]} | row)
    yield pd.DataFrame(rows)

    for one, other in combinations(doses.values(), 2):
        yield _relate(one, other)
    pairs = study.group.dissociation
    if pairs:
        with located(f"{study.path}: [group] dissociation"):
            require("free parameter", pairs, parameters.columns)
        paired_doses = pd.concat([doses[gene] for gene in pairs.values()], axis=1)
        yield _relate(_z_difference(parameters[list(pairs)]), _z_difference(paired_doses))


def _logistic_tests(
    study: Study, gene: str, parameters: pd.DataFrame, people: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """Of a gene's groups on each parameter: alone, and adjusted for the other genes."""
    by = f"{gene}_group"
    covariates = {"logistic": study.group.covariates}
    other_doses = [f"{other}_dose" for other in study.group.genotypes if other != gene]
    if other_doses:
        adjusted = dict.fromkeys([*study.group.covariates, *other_doses])
        covariates["logistic_adjusted"] = list(adjusted)
    for name, values in parameters.items():
        for test, columns in covariates.items():
            row = logistic_test(people[by], values, people[columns])
            yield {"contrast": name, "by": by} | row | {"test": test}


def _relate(outcome: pd.Series, predictor: pd.Series) -> pd.DataFrame:
    table = pd.concat([outcome.rename("effect"), predictor], axis=1).reset_index()
    table = table.assign(analysis="genotype", contrast=outcome.name)
    tests = compare_groups(table, correlate=predictor.name)
    return tests[tests["test"] != "one_sample"]


def _z_difference(pair: pd.DataFrame) -> pd.Series:
    first, second = pair.columns
    z = (pair - pair.mean()) / pair.std()
    return (z[first] - z[second]).rename(f"z({first}) - z({second})")
