"""Group tests of behaviour: parameters, measures, the alpha curve, demographics and genotypes."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from trialwise.errors import located, require
from trialwise.group.effects import COLUMNS, compare_groups
from trialwise.group.genetics import hardy_weinberg, logistic_test
from trialwise.group.repeated import mixed_anova, mixed_model
from trialwise.group.sample import chi_square
from trialwise.paradigms.generic import Measures
from trialwise.stages.inputs.people import compare_effects, groupings
from trialwise.study.definition import Study

Row = dict[str, Any]
LEVEL = "level"  # the values of `fit_by`, joined


def stack_effects(study: Study, measures: Measures, parameters: pd.DataFrame) -> pd.DataFrame:
    """Measures and the main model's free parameters, in the form that `compare_groups` takes."""
    keys = study.learner_keys
    tables = [
        measures.people.melt(keys, var_name="contrast", value_name="effect").assign(
            analysis="behavior"
        )
    ]
    if len(parameters):
        tables.append(
            parameters.rename(columns={"model": "analysis"}).melt(
                [*keys, "analysis"], var_name="contrast", value_name="effect"
            )
        )
    effects = pd.concat(tables, ignore_index=True)
    return (
        effects.assign(**{LEVEL: effects[keys[1:]].astype(str).agg(", ".join, axis=1)})
        if keys[1:]
        else effects
    )


def behavior_tests(
    study: Study, measures: Measures, effects: pd.DataFrame, people: pd.DataFrame
) -> pd.DataFrame:
    within = LEVEL if LEVEL in effects else None
    rows = [*_curve_tests(study, measures, people), *_selection_models(study, measures, people)]
    if within:
        for (analysis, contrast), cell in effects.groupby(["analysis", "contrast"], sort=False):
            scores = cell.pivot(index="participant_id", columns=LEVEL, values="effect")
            rows += _anovas(
                study,
                scores,
                people,
                ", ".join(study.learning.fit_by),
                analysis=analysis,
                contrast=contrast,
            )
    tables = [
        compare_effects(study, effects, people, within),
        pd.DataFrame(rows),
        *_demographics(study, people),
    ]
    tables += _genetics(study, effects, people)
    if study.group.strata:
        for name, members in people.groupby(study.group.strata):
            own = effects[effects["participant_id"].isin(members["participant_id"])]
            repeats = [
                compare_effects(study, own, members, within),
                *_genetics(study, own, members),
            ]
            tables += [table.assign(stratum=name) for table in repeats]
    table = pd.concat([table.dropna(axis=1, how="all") for table in tables], ignore_index=True)
    table = table.reindex(columns=[*COLUMNS, *table.columns.difference(COLUMNS)])
    return table.assign(p_corrected=table["p_corrected"].fillna(table["p"]))


def _anovas(
    study: Study, scores: pd.DataFrame, people: pd.DataFrame, factor: str, **labels: str
) -> Iterator[Row]:
    """Mixed ANOVAs of scores (people, levels), one for each grouping."""
    for by in groupings(study) or [""]:
        groups = (
            people.set_index("participant_id")[by].reindex(scores.index)
            if by
            else pd.Series("all", scores.index)
        )
        complete = scores.notna().all(axis=1) & groups.notna()
        if complete.any() and scores.shape[1] > 1:
            names = {"within": factor, "between": by, "interaction": f"{by} x {factor}"}
            for effect, row in mixed_anova(
                scores[complete].to_numpy(float), groups[complete].to_numpy(str)
            ).items():
                yield {
                    "test": "mixed_anova",
                    "groups": names[effect],
                    "by": by or None,
                    **labels,
                    **row,
                }


def _curve_tests(study: Study, measures: Measures, people: pd.DataFrame) -> Iterator[Row]:
    if "alpha" in measures.curves:
        scores = measures.curves.pivot_table("alpha", "participant_id", "position", dropna=False)
        for name, positions in {
            "alpha_before_shifts": scores.loc[:, :0],
            "alpha_around_shifts": scores,
        }.items():
            yield from _anovas(
                study, positions, people, "position", analysis="behavior", contrast=name
            )


def _selection_models(study: Study, measures: Measures, people: pd.DataFrame) -> Iterator[Row]:
    """Mixed models of each grouping and dose, crossed with block, iteration or trial type."""
    if len(measures.final_values):
        for row in mixed_model(measures.final_values, "value", "instruction", "probability"):
            yield {"analysis": "behavior", "contrast": "final_value"} | row
    cases, scores = [], measures.iterations
    if len(measures.blocks):
        cases.append(
            (
                "instruction_following",
                measures.blocks.rename(columns={"instruction_following": "score"}),
                "block",
            )
        )
    for pair in [["choose_a", "avoid_b"], ["choose_i", "avoid_i"]] if len(scores) else []:
        cases.append(
            (
                " and ".join(pair),
                scores.melt("participant_id", pair, "trial_type", "score"),
                "trial_type",
            )
        )
    for name in scores.columns.difference([*study.learner_keys, "iteration"]):
        cases.append((name, scores.rename(columns={name: "score"}), "iteration"))
    for by in [*groupings(study), *(f"{gene}_dose" for gene in study.group.genotypes)]:
        for name, table, factor in cases:
            joined = table[["participant_id", "score", factor]].merge(
                people[["participant_id", by]]
            )
            yield from (
                {"analysis": "behavior", "contrast": name, "by": by} | row
                for row in mixed_model(joined, "score", by, factor)
            )


def demographic_columns(study: Study, people: pd.DataFrame) -> list[str]:
    usual = [name for name in people if name.casefold() in ("age", "sex", "gender")]
    return [name for name in study.group.demographics or usual if name not in study.group.by]


def _demographics(study: Study, people: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for name in demographic_columns(study, people) if groupings(study) else []:
        labels = {"analysis": "demographics", "contrast": name}
        if people[name].dtype.kind == "f":
            values = people[["participant_id"]].assign(effect=people[name], **labels)
            tests = compare_groups(
                values, people, groupings(study), equal_variance=study.group.equal_variance
            )
            yield tests[tests["test"] != "one_sample"]
        else:
            yield pd.DataFrame(
                [
                    labels | {"by": by} | chi_square(people[name], people[by])
                    for by in groupings(study)
                ]
            )


def _genetics(study: Study, effects: pd.DataFrame, people: pd.DataFrame) -> Iterator[pd.DataFrame]:
    genes, indexed = list(study.group.genotypes), people.set_index("participant_id")
    fitted = effects[effects["analysis"] != "behavior"]
    parameters = fitted.pivot_table("effect", "participant_id", "contrast", sort=False).reindex(
        indexed.index
    )
    rows = [
        {"analysis": "genotype", "contrast": gene, "groups": "all"}
        | hardy_weinberg(indexed[f"{gene}_dose"])
        for gene in genes
    ]
    for gene in genes:
        others = [f"{other}_dose" for other in genes if other != gene]
        for name, values in parameters.items():
            for test, extra in {
                "logistic": [],
                **({"logistic_adjusted": others} if others else {}),
            }.items():
                covariates = indexed[list(dict.fromkeys([*study.group.covariates, *extra]))]
                row = logistic_test(indexed[f"{gene}_group"], values, covariates)
                rows.append(
                    {
                        "analysis": fitted["analysis"].iloc[0],
                        "contrast": name,
                        "by": f"{gene}_group",
                    }
                    | row
                    | {"test": test}
                )
    yield pd.DataFrame(rows)
    related = [
        (f"{one}_dose", indexed[f"{one}_dose"], indexed[f"{other}_dose"])
        for one, other in combinations(genes, 2)
    ]
    if study.group.dissociation:
        with located(f"{study.path}: [group] dissociation"):
            require("free parameter", study.group.dissociation, parameters.columns)
        doses = indexed[[f"{gene}_dose" for gene in study.group.dissociation.values()]]
        outcome, predictor = (
            _z_difference(parameters[list(study.group.dissociation)]),
            _z_difference(doses),
        )
        related.append((outcome.name, outcome, predictor))
    for name, outcome, predictor in related:
        table = (
            pd.concat([outcome.rename("effect"), predictor], axis=1)
            .reset_index()
            .assign(analysis="genotype", contrast=name)
        )
        tests = compare_groups(table, correlate=predictor.name)
        yield tests[tests["test"] != "one_sample"]


def _z_difference(pair: pd.DataFrame) -> pd.Series:
    z = (pair - pair.mean()) / pair.std()
    return (z.iloc[:, 0] - z.iloc[:, 1]).rename("z({}) - z({})".format(*pair.columns))
