"""Which contrasts are slopes on a signal that has a calibration."""

from trialwise.glm.plan import Plan
from trialwise.group.calibration import Calibration
from trialwise.stages.behavior.fits import load_calibrations
from trialwise.stages.job import Job


def calibrated_contrasts(job: Job, plan: Plan) -> dict[tuple[str, str], Calibration]:
    """By analysis and contrast. A calibration is in the signal's units, so not for z-scores."""
    calibrations = load_calibrations(job)
    return {
        (analysis, contrast): calibrations[term.modulator]
        for analysis, glm in job.study.glms.items()
        for term, contrast in plan[analysis].names.items()
        if glm.scale == "centre" and term.modulator and term.modulator in calibrations
    }
