"""Would a modulator's effect survive its rivals, other parameters and other models? One participant's refits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialwise.behavior.fit import BehaviorFit
from trialwise.checks.refits import Refitter, Term
from trialwise.glm.designer import Designer
from trialwise.stages.inputs.learning import Behavior
from trialwise.stages.inputs.modelled_events import PREFIX

SWEEP = (0.1, 0.3, 0.5, 0.7, 0.9)  # shares of a parameter's range
COLUMNS = ["analysis", "contrast", "roi", "check", "term", "effect", "variance"]
HELD_OUT = "held-out fit"
Rows = Iterator[tuple[str, str, str, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Variant:
    """The modulators that another model, or other parameters, would give: a column for each that differs."""

    check: str
    label: str
    values: pd.DataFrame


def list_variants(behavior: Behavior, parameters: pd.DataFrame) -> list[Variant]:
    """For the whole trial table, from the saved `parameters` of every model."""
    if not behavior.models:
        return []
    (main, *others), variants = behavior.models, []
    fitted = parameters[parameters["model"] == main.name]
    base = behavior.fit(main, fitted)
    wanted = [
        name
        for name in behavior.study.modulators
        if name in base.series or name in behavior.study.trials.derive
    ]

    def modulators(fit: BehaviorFit) -> pd.DataFrame:
        has_all = set(fit.series) >= set(base.series)
        trials = (
            behavior.complete(fit)
            if has_all and behavior.study.trials.derive
            else fit.trials[fit.series]
        )
        return trials.filter(wanted)

    settings = {
        f"{name} = {bounds.at(np.array(x)):.2g}": {name: bounds.at(np.array(x))}
        for name, bounds in main.free.items()
        for x in SWEEP
    }
    settings["everyone at the median"] = fitted[list(main.free)].median().to_dict()
    usual = modulators(base)
    for label, values in settings.items():
        found = modulators(behavior.fit(main, fitted.assign(**values)))
        if not np.allclose(found, usual, equal_nan=True):  # gamma, for one, moves no value
            variants.append(Variant("parameters", label, found))
    return variants + [
        Variant("model", model.name, modulators(behavior.fit(model))) for model in others
    ]


def refit_participant(
    designer: Designer,
    designs: Mapping[str, pd.DataFrame],
    series: pd.DataFrame,
    betas: pd.DataFrame,
    trials: pd.DataFrame,
    variants: list[Variant],
) -> pd.DataFrame:
    """Effects under every check, from a participant's saved results and their rows of the `variants`."""
    rows = []
    for name, glm in designer.study.glms.items():
        noise = betas[betas["analysis"] == name].dropna(subset="noise_a").drop_duplicates("roi")
        checks = _Checks(designer, glm.modulators, trials, variants)
        if checks.terms and len(noise):
            regions = list(noise["roi"])
            refitter = Refitter(
                designer,
                designs[name],
                series[regions],
                noise[["noise_a", "noise_b"]].to_numpy(),
                checks.values,
            )
            for contrast, check, term, *found in checks.run(refitter):
                rows += [
                    (name, contrast, roi, check, term, *pair)
                    for roi, *pair in zip(regions, *found, strict=True)
                ]
    return pd.DataFrame(rows, columns=COLUMNS)


class _Checks:
    """The candidate modulators of one GLM, and the models that are made of them."""

    def __init__(
        self,
        designer: Designer,
        modulators: dict[str, list[str]],
        trials: pd.DataFrame,
        variants: list[Variant],
    ) -> None:
        events, self.variants = designer.events, variants
        conditions = dict(
            zip(
                events["trial_type"][~events["missed"]],
                events["event"][~events["missed"]],
                strict=True,
            )
        )
        self.terms = [
            Term(condition, name)
            for condition, event in conditions.items()
            for name in modulators.get(event, ())
        ]
        trial = events["trial"].to_numpy()

        def at_events(column: pd.Series) -> np.ndarray:
            return np.where(trial >= 0, column.to_numpy(float)[trial], np.nan)

        numbers = {
            name: at_events(trials[name])
            for name in ("reward", "value", "delta")
            if name in trials and trials[name].dtype.kind in "fi"
        }
        rivals = {
            "delta": {},
            "alpha": {"time on task": np.where(trial >= 0, trial / len(trials), np.nan)},
        }
        if {"reward", "value"} <= set(numbers):
            rivals["delta"] = {"the reward": numbers["reward"], "the value": numbers["value"]}
        if "delta" in numbers:
            rivals["alpha"]["|delta|"] = np.abs(numbers["delta"])
        self.rivals = {
            term: [Term(term.condition, name) for name in rivals.get(term.source, ())]
            for term in self.terms
        }
        self.values = {term: events[PREFIX + term.source].to_numpy(float) for term in self.terms}
        self.values |= {
            rival: rivals[term.source][rival.source]
            for term in self.terms
            for rival in self.rivals[term]
        }
        for variant in variants:
            self.values |= {
                self._under(term, variant): at_events(variant.values[term.source])
                for term in self.terms
                if term.source in variant.values
            }
        self._from_model = {name for variant in variants for name in variant.values}

    def _under(self, term: Term, variant: Variant) -> Term:
        return Term(term.condition, f"{term.source} under {variant.label}")

    def run(self, refitter: Refitter) -> Rows:
        for term, rivals in self.rivals.items():
            contrast = "_x_".join(term)
            if term.source == "delta" and rivals:
                found = refitter.fit([*(other for other in self.terms if other != term), *rivals])
                yield from (
                    (contrast, "prediction_error", x.source.removeprefix("the "), *found[x])
                    for x in rivals
                    if x in found
                )
            for rival in rivals if term.source == "alpha" else ():
                found = refitter.fit([*self.terms, rival])
                labels = {term: f"alpha beside {rival.source}", rival: rival.source}
                yield from (
                    (contrast, "learning_rate", label, *found[x])
                    for x, label in labels.items()
                    if x in found
                )
        for variant in self.variants:
            swapped = {
                term: self._under(term, variant) if term.source in self._from_model else term
                for term in self.terms
            }
            found = refitter.fit(list(swapped.values()))
            gain = (
                refitter.held_out_fit(list(swapped.values())) - refitter.held_out_fit(self.terms)
                if variant.check == "model"
                else None
            )
            for term in (term for term in self.terms if term.source in self._from_model):
                if swapped[term] in found:
                    yield "_x_".join(term), variant.check, variant.label, *found[swapped[term]]
                if gain is not None:
                    yield (
                        "_x_".join(term),
                        "model",
                        f"{HELD_OUT} of {variant.label}",
                        gain,
                        np.ones(len(gain)),
                    )
