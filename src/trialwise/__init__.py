"""Model-based fMRI, from choices to group statistics."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "InputError": "errors",
    "LearningModel": "behavior.model",
    "Parameter": "behavior.model",
    "Signal": "behavior.signals",
    "fit_behavior": "behavior.fit",
    "compare_models": "behavior.comparison",
    "simulate_decks": "paradigms.reversal.decks",
    "simulate_selection": "paradigms.selection.pairs",
    "make_design": "glm.design",
    "make_ppi": "glm.ppi",
    "ArmaFirstLevelModel": "glm.estimator",
    "load_region": "spaces.regions",
    "extract_betas": "glm.betas",
    "compare_groups": "group.effects",
    "compare_maps": "group.maps",
    "estimate_acf": "group.smoothness",
    "load_study": "study.loading",
    "simulate_study": "simulate.folder",
    "estimate_power": "simulate.power",
    **dict.fromkeys(
        ["plot_effects", "plot_shift_curve", "plot_learning_curve", "plot_final_values"],
        "report.plots",
    ),
    **dict.fromkeys(["plot_recovery", "plot_design", "plot_power"], "report.plots"),
    **dict.fromkeys(["plot_regions", "plot_map"], "report.brains"),
    "run_study": "pipelines.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trialwise' has no attribute {name!r}")
    return getattr(import_module(f"trialwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
