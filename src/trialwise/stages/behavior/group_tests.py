"""Group tests of behaviour: parameters, measures, the paradigm's own tables, and demographics."""

from collections.abc import Iterator

import pandas as pd

from trialwise.group.effects import COLUMNS, compare_groups
from trialwise.group.sample import chi_square
from trialwise.labels import label, match_key
from trialwise.paradigms.anova import mixed_anovas
from trialwise.paradigms.generic import Measures, Paradigm, TestRow
from trialwise.stages.behavior.gene_tests import gene_tests
from trialwise.stages.inputs.people import compare_effects, groupings
from trialwise.study.definition import Study

LEVEL = "level"  # the values of `fit_by`, joined
MEASURED = "behavior"  # the `analysis` of what does not come from a model
USUAL_DEMOGRAPHICS = ("age", "sex", "gender")


def behavior_tests(
    paradigm: Paradigm, measures: Measures, parameters: pd.DataFrame, people: pd.DataFrame
) -> pd.DataFrame:
    """`parameters` has the main model's free ones, and is empty without a model."""
    study = paradigm.study
    within = LEVEL if study.learning.fit_by else None
    measured = _as_effects(study, measures.people.assign(model=MEASURED))
    fitted = _as_effects(study, parameters) if len(parameters) else measured[:0]
    effects = pd.concat([measured, fitted], ignore_index=True)

    rows = [{"analysis": MEASURED} | x for x in paradigm.test(measures, people, groupings(study))]
    if within:
        rows += _level_anovas(study, effects, people)
    tables = [
        compare_effects(study, effects, people, within),
        pd.DataFrame(rows),
        *_demographic_tests(study, people),
        *gene_tests(study, fitted, people),
    ]
    if study.group.strata:
        for name, members in people.groupby(study.group.strata):
            repeats = [
                compare_effects(study, _of(members, effects), members, within),
                *gene_tests(study, _of(members, fitted), members),
            ]
            tables += [table.assign(stratum=label(name)) for table in repeats]
    table = pd.concat([table.dropna(axis=1, how="all") for table in tables], ignore_index=True)
    table = table.reindex(columns=[*COLUMNS, *table.columns.difference(COLUMNS)])
    return table.assign(p_corrected=table["p_corrected"].fillna(table["p"]))


def demographic_columns(study: Study, people: pd.DataFrame) -> list[str]:
    usual = [name for name in people if match_key(name) in USUAL_DEMOGRAPHICS]
    return [name for name in study.group.demographics or usual if name not in study.group.by]


def _as_effects(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """A table with a row for each learner and `model`, in the form that `compare_groups` takes."""
    table = table.rename(columns={"model": "analysis"})
    effects = table.melt([*study.layout.keys, "analysis"], var_name="contrast", value_name="effect")
    fit_by = study.learning.fit_by
    if fit_by:
        effects[LEVEL] = [", ".join(map(label, row)) for row in effects[fit_by].to_numpy()]
    return effects


def _of(members: pd.DataFrame, effects: pd.DataFrame) -> pd.DataFrame:
    return effects[effects["participant_id"].isin(members["participant_id"])]


def _level_anovas(study: Study, effects: pd.DataFrame, people: pd.DataFrame) -> Iterator[TestRow]:
    factor = ", ".join(study.learning.fit_by)
    for (analysis, contrast), cell in effects.groupby(["analysis", "contrast"], sort=False):
        scores = cell.pivot(index="participant_id", columns=LEVEL, values="effect")
        for row in mixed_anovas(scores, factor, people, groupings(study)):
            yield {"analysis": analysis, "contrast": contrast} | row


def _demographic_tests(study: Study, people: pd.DataFrame) -> Iterator[pd.DataFrame]:
    columns = groupings(study)
    if not columns:
        return
    for name in demographic_columns(study, people):
        about = {"analysis": "demographics", "contrast": name}
        if people[name].dtype.kind == "f":
            values = people[["participant_id"]].assign(effect=people[name], **about)
            equal_variance = study.group.equal_variance
            tests = compare_groups(values, people, columns, equal_variance=equal_variance)
            yield tests[tests["test"] != "one_sample"]
        else:
            rows = [about | {"by": by} | chi_square(people[name], people[by]) for by in columns]
            yield pd.DataFrame(rows)
