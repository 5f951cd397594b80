"""Refit everyone's saved series with rival modulators, and judge the results."""

import numpy as np
import pandas as pd

from trialwise.checks.rivals import Variant, list_variants, refit_participant
from trialwise.checks.verdicts import judge
from trialwise.group.linear import precision_weights
from trialwise.io import names
from trialwise.io.fingerprints import digest
from trialwise.stages.behavior import fits
from trialwise.stages.group import regional
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.learning import load_behavior
from trialwise.stages.job import Job
from trialwise.stages.participant.first_level import FirstLevel

RECORD = "group.robustness"
FEWEST = 3


def run_robustness(job: Job, inputs: Inputs) -> bool:
    """Returns whether anything had to be done."""
    outputs, study, done = job.outputs, job.study, job.outputs.record(regional.RECORD)
    units = [unit for unit in inputs.units if unit.unit.name in done["Facts"]["units"]]
    key = digest(done["Key"])
    with outputs.lock(RECORD):
        if (
            outputs.is_current(RECORD, key)
            or len(units) < FEWEST
            or (betas := outputs.table(names.ROI_BETAS)).empty
        ):
            return False
        parameters = (
            outputs.table(names.PARAMETERS, study.learning.fit_by)
            if study.learning.model
            else pd.DataFrame()
        )
        variants = list_variants(load_behavior(study, inputs.trials), parameters)
        rows_of, refits = inputs.trials.groupby("participant_id").indices, []
        betas_of = betas.groupby(
            betas["participant_id"] + ("_ses-" + betas["session"] if "session" in betas else "")
        ).indices
        for unit in units:
            level, rows = FirstLevel(job, unit), rows_of[unit.unit.participant_id]
            own = [
                Variant(variant.check, variant.label, variant.values.iloc[rows])
                for variant in variants
            ]
            files = outputs.record(level.name)["Facts"]["designs"]
            designs = {name: outputs.numbers(files[name]) for name in study.glms}
            series, own_betas = (
                level.signals.load_series()[0].series,
                betas.iloc[betas_of[level.name]],
            )
            found = refit_participant(level.designer, designs, series, own_betas, level.trials, own)
            refits.append(found.assign(participant_id=unit.unit.participant_id))
        with outputs.writing(
            RECORD,
            key,
            done["Settings"],
            [outputs.root / names.ROI_BETAS],
            [fits.RECORD, regional.RECORD],
        ) as draft:
            by = next(iter(study.group.by), None)
            draft.table(
                names.ROBUSTNESS,
                judge(
                    pd.concat(refits), betas, outputs.table(names.PARTICIPANTS, study.group.by), by
                ),
            )
            draft.table(names.WEIGHTS, _weights(betas))
    return True


def _weights(betas: pd.DataFrame) -> pd.DataFrame:
    """Each person's share in the weighted mean of each modulator's effect."""
    keys = list(betas.columns.intersection(["session", "analysis", "contrast", "roi"]))
    table = betas.dropna(subset=["effect", "modulator_sd"]).assign(weight=np.nan)
    for _, rows in table.groupby(keys):
        weights = precision_weights(
            rows[["effect"]].to_numpy(), rows[["variance"]].to_numpy(), np.ones((len(rows), 1))
        )
        table.loc[rows.index, "weight"] = weights[:, 0] / weights.sum()
    return table[["participant_id", *keys, "modulator_sd", "weight"]]
