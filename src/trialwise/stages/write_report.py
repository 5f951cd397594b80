"""Write report.html and its figures from the saved results."""

from trialwise.io import names
from trialwise.io.fingerprints import digest
from trialwise.stages.job import Job

RECORD = "report"


def run_report(job: Job) -> bool:
    """Returns whether anything had to be done."""
    from trialwise.report.page import (
        build_page,
    )  # matplotlib is slow to import, and only this stage draws

    outputs = job.outputs
    with outputs.lock(RECORD):
        outputs.remove_outdated([*outputs.names("behavior.*"), *outputs.names("group*")])
        shown = [*outputs.names("behavior*"), *outputs.names("group*")]
        key = digest({name: outputs.key(name) for name in shown})
        if outputs.is_current(RECORD, key):
            return False
        with outputs.writing(RECORD, key, {}, upstream=shown) as draft:
            page, figures = build_page(outputs)
            draft.text(names.REPORT, page)
            for name, svg in figures.items():
                draft.text(names.figure(name), svg)
    return True
