"""The report's figures of behaviour."""

from collections.abc import Iterator

from trialwise.behavior.recovery import N_PREDICTED
from trialwise.io import names
from trialwise.labels import file_label
from trialwise.paradigms.registry import PARADIGMS
from trialwise.records.behavior_facts import FITS, FitFacts
from trialwise.report import plots
from trialwise.report.gallery import Gallery, Panel

SKEWED = 4  # times its median, above which a parameter's largest value calls for log axes


def behavior_panels(gallery: Gallery) -> Iterator[Panel]:
    """The learning curve, and the paradigm's own figures."""
    results = gallery.results
    curve = results.table(names.PREDICTIONS)
    if len(curve):
        caption = (
            f"Learning curve, with the range of {N_PREDICTED} cohorts simulated from the fitted "
            "model."
        )
        yield gallery.draw("learning_curve", caption, plots.plot_learning_curve, curve)
    paradigm = PARADIGMS[results.outputs.facts(FITS, FitFacts).paradigm]
    for figure in paradigm.figures(results):
        yield gallery.draw(figure.name, figure.caption, figure.plot)


def recovery_panels(gallery: Gallery) -> Iterator[Panel]:
    """One for each parameter of the main model."""
    pairs = gallery.results.table(names.RECOVERED_PARAMETERS)
    if pairs.empty:
        return
    main = pairs[pairs["model"] == pairs["model"].iloc[0]]
    for name, rows in main.groupby("parameter", sort=False):
        true = rows["true"]
        is_log = true.min() > 0 and true.max() > SKEWED * true.median()
        caption = f"Recovery of {name}."
        yield gallery.draw(
            f"recovery_{file_label(name)}", caption, plots.plot_recovery, rows, is_log
        )
