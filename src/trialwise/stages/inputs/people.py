"""The participants' table with the columns that a study derives, and its group tests."""

from collections.abc import Mapping

import pandas as pd

from trialwise.errors import InputError, located
from trialwise.group.calibration import Calibration
from trialwise.group.effects import compare_groups
from trialwise.group.genetics import code_genotypes
from trialwise.group.sample import median_split
from trialwise.study.definition import Study


def derive_columns(study: Study, people: pd.DataFrame) -> pd.DataFrame:
    """Add `<column>_split` for median splits, and `<gene>_dose` and `<gene>_group`.

    Give only those who are analysed.
    """
    settings = study.group
    people = people.copy()
    for split in settings.split:
        with located("[group] split"):
            if split.group and not settings.by:
                raise InputError("to split one group, name the column of groups in `by`.")
            groups = people[settings.by[0]] if settings.by else None
            people[f"{split.by}_split"] = median_split(people[split.by], groups, split.group)
    for gene, allele in settings.genotypes.items():
        people[f"{gene}_dose"], people[f"{gene}_group"] = code_genotypes(people[gene], allele)
    return people


def groupings(study: Study) -> list[str]:
    """The columns whose groups are compared."""
    settings = study.group
    return [
        *settings.by,
        *(f"{split.by}_split" for split in settings.split),
        *(f"{gene}_group" for gene in settings.genotypes),
    ]


def predictors(study: Study) -> list[str]:
    """The columns on which effects are regressed."""
    return [*study.group.correlate, *(f"{gene}_dose" for gene in study.group.genotypes)]


def compare_effects(
    study: Study,
    effects: pd.DataFrame,
    people: pd.DataFrame,
    within: str | None = None,
    zscore: bool = False,
    calibrations: Mapping[tuple[str, str], Calibration] | None = None,
) -> pd.DataFrame:
    """The study's group tests. `calibrations` are by analysis and contrast.

    What `people` lacks, such as a behavioural measure itself, is not correlated.
    """
    settings = study.group
    estimated = effects.dropna(subset="effect")
    cells = set(zip(estimated["analysis"], estimated["contrast"], strict=True))
    return compare_groups(
        effects,
        people,
        groupings(study),
        covariates=settings.covariates,
        correlate=[name for name in predictors(study) if name in people],
        within=within,
        equal_variance=settings.equal_variance,
        outliers=settings.outliers,
        zscore=zscore,
        calibration={cell: x for cell, x in (calibrations or {}).items() if cell in cells},
    )
