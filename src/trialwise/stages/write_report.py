"""Write report.html and its figures from the saved results."""

from functools import partial

from trialwise.io import names
from trialwise.io.draft import Draft
from trialwise.io.fingerprints import digest
from trialwise.io.outputs import Origin, Outputs
from trialwise.stages.job import Job
lazy from trialwise.report.page import build_page

RECORD = "report"


def run_report(job: Job) -> bool:
    """Returns whether anything had to be done."""
    outputs = job.outputs
    outputs.remove_outdated([*outputs.names("behavior.*"), *outputs.names("group*")])
    shown = [*outputs.names("behavior*"), *outputs.names("group*")]
    key = digest({record: outputs.key(record) for record in shown})
    return outputs.update(RECORD, Origin(key, {}, upstream=shown), partial(_write, outputs))


def _write(outputs: Outputs, draft: Draft) -> None:
    page, figures = build_page(outputs)
    draft.text(names.REPORT, page)
    for name, svg in figures.items():
        draft.text(names.figure(name), svg)
