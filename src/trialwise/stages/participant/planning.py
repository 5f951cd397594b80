"""Decide the analyses' codings and names once, from everyone's events and fitted values."""

from trialwise.errors import located
from trialwise.glm.events import Events
from trialwise.glm.plan import Plan, plan_analyses
from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Origin, Outputs
from trialwise.records.behavior_facts import FITS
from trialwise.records.participant_facts import PLAN, PlanFacts
from trialwise.stages.inputs.gathered import Inputs
from trialwise.stages.inputs.units import readable_events
from trialwise.stages.job import Job


def run_plan(job: Job, inputs: Inputs) -> bool:
    """Returns whether anything had to be done. Who is chosen for this run makes no difference."""
    study = job.study
    people = list(inputs.trials["participant_id"].unique())
    files = [run.events for name in people for run in inputs.dataset.runs[name]]
    analyses = [study.events, study.glms, study.ppi, study.beta_series, study.sessions_apart]
    key = digest(job.outputs.key(FITS), analyses, files)

    def write(_: Draft) -> PlanFacts:
        events = []
        for name in people:
            events += readable_events(inputs, name, job.outputs.table(names.own_trials(name)))
        with located(study.path):
            return PlanFacts(analyses=plan_analyses(study, Events.join(events)))

    settings = job.settings("events", "glm", "ppi", "beta_series")
    return job.outputs.update(PLAN, Origin(key, settings, files, upstream=[FITS]), write)


def load_plan(outputs: Outputs) -> Plan:
    return outputs.facts(PLAN, PlanFacts).analyses
