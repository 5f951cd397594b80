"""Model-based fMRI, from choices to group statistics."""

# Each is imported on first use, so that the command line starts at once.
lazy from trialwise.behavior.comparison import compare_models
lazy from trialwise.behavior.fit import fit_behavior
lazy from trialwise.behavior.model import LearningModel
lazy from trialwise.behavior.parameters import Parameter
lazy from trialwise.behavior.replicas import simulate_behavior
lazy from trialwise.behavior.signals import Signal
lazy from trialwise.errors import InputError
lazy from trialwise.glm.betas import extract_betas
lazy from trialwise.glm.design import make_design
lazy from trialwise.glm.estimator import ArmaFirstLevelModel
lazy from trialwise.glm.ppi import make_ppi
lazy from trialwise.group.effects import compare_groups
lazy from trialwise.group.maps import compare_maps
lazy from trialwise.group.smoothness import estimate_acf
lazy from trialwise.paradigms.reversal.decks import simulate_decks
lazy from trialwise.paradigms.reversal.shift_plots import plot_shift_curve
lazy from trialwise.paradigms.selection.selection_task import simulate_selection
lazy from trialwise.paradigms.selection.value_plots import plot_final_values
lazy from trialwise.pipelines.run import run_study
lazy from trialwise.report.brains import plot_map, plot_regions
lazy from trialwise.report.plots import (
    plot_design,
    plot_effects,
    plot_learning_curve,
    plot_power,
    plot_recovery,
)
lazy from trialwise.simulate.folder import simulate_study
lazy from trialwise.simulate.power import estimate_power
lazy from trialwise.spaces.regions import load_region
lazy from trialwise.study.loading import load_study

__version__ = "0.1.0"

__all__ = [
    "ArmaFirstLevelModel",
    "InputError",
    "LearningModel",
    "Parameter",
    "Signal",
    "compare_groups",
    "compare_maps",
    "compare_models",
    "estimate_acf",
    "estimate_power",
    "extract_betas",
    "fit_behavior",
    "load_region",
    "load_study",
    "make_design",
    "make_ppi",
    "plot_design",
    "plot_effects",
    "plot_final_values",
    "plot_learning_curve",
    "plot_map",
    "plot_power",
    "plot_recovery",
    "plot_regions",
    "plot_shift_curve",
    "run_study",
    "simulate_behavior",
    "simulate_decks",
    "simulate_selection",
    "simulate_study",
]
