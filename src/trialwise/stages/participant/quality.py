"""The quality of a participant's data: motion, coverage, and how well the noise is whitened."""

import numpy as np
import pandas as pd

from trialwise.glm.designer import Design, Designer
from trialwise.glm.residuals import residual_autocorrelation
from trialwise.io.draft import Draft
from trialwise.io.names import Unit
from trialwise.records.participant_facts import Quality
from trialwise.report.motion import motion_svg
from trialwise.spaces.space import RegionSeries
from trialwise.stages.inputs.exclusions import censored_share

MOST_REGIONS = 8  # whose residuals' autocorrelation is summarised


def write_quality(
    draft: Draft, unit: Unit, designer: Designer, design: Design, regions: RegionSeries
) -> Quality:
    """Write the motion's table and figure. The residuals are those of `design`."""
    motion = _motion_table(designer)
    draft.table(unit.motion, motion)
    draft.text(unit.quality_figure, motion_svg(motion, designer.study.first_level.max_displacement))
    before = after = None
    series = regions.series.dropna(axis=1).to_numpy()[:, :MOST_REGIONS]
    if design.model and series.size:
        before, after = np.median(residual_autocorrelation(design.model, series), axis=1)
    return Quality(
        participant_id=unit.participant_id,
        session=unit.session,
        n_runs=len(designer.volumes),
        n_volumes=len(designer.kept),
        share_moved=censored_share(designer.scans),
        mean_displacement=motion["displacement"].mean(),
        coverage=regions.extent["coverage"].min(),
        autocorrelation=before,
        whitened_autocorrelation=after,
    )


def _motion_table(designer: Designer) -> pd.DataFrame:
    lengths = [len(times) for times in designer.frame_times]
    return pd.DataFrame(
        {
            "run": np.repeat(np.arange(1, len(lengths) + 1), lengths),
            "frame_time": np.concatenate(designer.frame_times),
            "displacement": np.concatenate([scan.displacement for scan in designer.scans]),
            "censored": ~np.isin(np.arange(sum(lengths)), designer.kept),
        }
    )
