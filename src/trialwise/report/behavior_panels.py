"""The report's figures of behaviour."""

from collections.abc import Iterator

from trialwise.io import names
from trialwise.labels import file_label
from trialwise.report import plots
from trialwise.report.gallery import Gallery, Panel


def behavior_panels(gallery: Gallery) -> Iterator[Panel]:
    results = gallery.results
    curves, null = (
        results.with_groups(names.MEASURES["curves"]),
        results.table(names.NULL_CURVES),
    )
    if len(curve := results.table(names.PREDICTIONS)):
        caption = "Learning curve, with the range of 20 cohorts simulated from the fitted model."
        yield gallery.draw("learning_curve", caption, plots.plot_learning_curve, curve)
    if len(curves) and curves["old_best"].notna().any():
        caption = "Perseveration: choices of the option that was best before a shift. Bands are 95 % intervals."
        yield gallery.draw(
            "perseveration", caption, plots.plot_shift_curve, curves, "old_best", results.by
        )
    for by in (
        (results.groupings or [None])[:3]
        if "alpha" in curves and curves["alpha"].notna().any()
        else []
    ):  # type: ignore[list-item]
        caption = (
            "The learning rate around shifts"
            + ", beside what constant-rate learners would seem to show." * bool(len(null))
        )
        yield gallery.draw(
            f"alpha_by_{file_label(by or 'all')}",
            caption,
            plots.plot_shift_curve,
            curves,
            "alpha",
            by,
            null,
        )
    if len(values := results.table(names.MEASURES["final_values"])):
        yield gallery.draw(
            "learnt_values",
            "Learnt values with and without instruction.",
            plots.plot_final_values,
            values,
        )


def recovery_panels(gallery: Gallery) -> Iterator[Panel]:
    if len(pairs := gallery.results.table(names.RECOVERED_PARAMETERS)):
        for name, rows in pairs[pairs["model"] == pairs["model"].iloc[0]].groupby(
            "parameter", sort=False
        ):
            is_log = rows["true"].min() > 0 and rows["true"].max() > 4 * rows["true"].median()
            yield gallery.draw(
                f"recovery_{file_label(name)}",
                f"Recovery of {name}.",
                plots.plot_recovery,
                rows,
                is_log,
            )
