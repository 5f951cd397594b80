"""Refit everyone's saved series with rival modulators, and judge the results."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from trialwise.checks.refits import SavedFit
from trialwise.checks.rivals import refit_participant
from trialwise.checks.verdicts import judge
from trialwise.group.linear import precision_weights
from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.names import Unit
from trialwise.io.outputs import Origin
from trialwise.records.behavior_facts import FITS
from trialwise.records.group_facts import GROUP, ROBUSTNESS, GroupFacts, RobustnessFacts
from trialwise.records.participant_facts import ParticipantFacts
from trialwise.stages.group.variants import list_variants
from trialwise.stages.inputs.gathered import Inputs, UnitInputs
from trialwise.stages.inputs.learning import load_behavior
from trialwise.stages.job import Job
from trialwise.stages.participant.first_level import FirstLevel
from trialwise.stages.participant.planning import load_plan
from trialwise.stages.participant.saved_series import load_series

FEWEST_UNITS = 3


def run_robustness(job: Job, inputs: Inputs) -> bool:
    """Returns whether anything had to be done."""
    outputs = job.outputs
    analysed = outputs.facts(GROUP, GroupFacts).units
    units = [own for own in inputs.units if own.unit.name in analysed]
    if len(units) < FEWEST_UNITS:
        return False
    betas = outputs.table(names.ROI_BETAS)
    if betas.empty:
        return False
    origin = Origin(
        digest(outputs.key(GROUP)),
        outputs.settings(GROUP),
        sources=[outputs.root / names.ROI_BETAS],
        upstream=[FITS, GROUP],
    )
    return outputs.update(ROBUSTNESS, origin, partial(_write, job, inputs.trials, units, betas))


def _write(
    job: Job, trials: pd.DataFrame, units: Sequence[UnitInputs], betas: pd.DataFrame, draft: Draft
) -> RobustnessFacts:
    study = job.study
    behavior = load_behavior(study, trials)
    variants = list_variants(behavior, job.outputs)
    trials_of = trials.groupby("participant_id").indices
    betas_of = dict(iter(betas.groupby(list(units[0].unit.keys))))
    refits = []
    for inputs in units:
        unit = inputs.unit
        level = FirstLevel(job, inputs)
        rows = trials_of[unit.participant_id]
        own_variants = [replace(variant, values=variant.values.iloc[rows]) for variant in variants]
        saved = _saved_fits(job, unit, betas_of[tuple(unit.keys.values())])
        found = refit_participant(
            level.designer, saved, level.trials, behavior.signals, own_variants
        )
        refits.append(found.assign(participant_id=unit.participant_id))

    by = next(iter(study.group.by), None)
    people = job.outputs.table(names.PARTICIPANTS, study.group.by)
    plan = load_plan(job.outputs)
    judgement = judge(pd.concat(refits), betas, people, by, plan, behavior.signals)
    draft.table(names.ROBUSTNESS, judgement.table)
    draft.table(names.WEIGHTS, _weights(betas))
    return RobustnessFacts(verdicts=judgement.verdicts, by=by)


def _saved_fits(job: Job, unit: Unit, betas: pd.DataFrame) -> dict[str, SavedFit]:
    """Each GLM's design, with the series and noise of the regions that were fitted."""
    designs = job.outputs.facts(unit.name, ParticipantFacts).designs
    series = load_series(job.outputs, unit).series
    fits = {}
    for analysis in job.study.glms:
        fitted = betas[betas["analysis"] == analysis].dropna(subset="noise_a")
        regions = fitted.drop_duplicates("roi")
        fits[analysis] = SavedFit(
            job.outputs.numbers(designs[analysis].file),
            designs[analysis].terms,
            series[list(regions["roi"])],
            regions[["noise_a", "noise_b"]].to_numpy(),
        )
    return fits


def _weights(betas: pd.DataFrame) -> pd.DataFrame:
    """Each person's share in the weighted mean of each modulator's effect."""
    keys = list(betas.columns.intersection(["session", "analysis", "contrast", "roi"]))
    table = betas.dropna(subset=["effect", "modulator_sd"]).assign(weight=np.nan)
    for _, rows in table.groupby(keys):
        effects = rows[["effect"]].to_numpy()
        variances = rows[["variance"]].to_numpy()
        weights = precision_weights(effects, variances, np.ones((len(rows), 1)))
        table.loc[rows.index, "weight"] = weights[:, 0] / weights.sum()
    return table[["participant_id", *keys, "modulator_sd", "weight"]]
