"""A participant's design matrices and contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trialwise.compute import run_slices
from trialwise.errors import InputError, listing, located
from trialwise.expressions import calculate, names_in
from trialwise.glm.basis import Basis
from trialwise.glm.betas import RegionSeries
from trialwise.glm.design import Columns, is_task_column, nuisance_columns, stack_runs, task_columns
from trialwise.glm.events import psych_weights
from trialwise.glm.ppi import Seed, ppi_columns
from trialwise.glm.regression import Model
from trialwise.io.scans import Scan
from trialwise.labels import refuse_alike
from trialwise.stages.inputs.modelled_events import PREFIX
from trialwise.study.definition import Study
from trialwise.study.sections import PPI

NOT_TESTED = ("_missed", "_derivative", "_dispersion")


@dataclass(frozen=True)
class Design:
    """One analysis of one participant.

    Attributes
    ----------
    task : its task columns, for all volumes.
    contrasts : the names of those that `model` estimates, in its order.
    skipped : the others, with the reason.
    """

    name: str
    task: pd.DataFrame
    model: Model | None
    contrasts: list[str]
    skipped: dict[str, str]


class Designer:
    """Builds designs from one participant's runs and modelled events."""

    def __init__(self, study: Study, scans: Sequence[Scan], events: pd.DataFrame) -> None:
        self.study, self.scans, self.events = study, scans, events
        self.frame_times = [scan.frame_times for scan in scans]
        self.runs = run_slices([len(times) for times in self.frame_times])
        self.volumes = [scan.volumes for scan in scans if len(scan.volumes)]
        self.kept = np.concatenate(
            [rows.start + scan.volumes for rows, scan in zip(self.runs, scans, strict=True)]
        )

    @cached_property
    def _nuisance_by_run(self) -> list[pd.DataFrame]:
        high_pass = self.study.first_level.high_pass
        return [
            nuisance_columns(scan.frame_times, scan.confounds, high_pass) for scan in self.scans
        ]

    @cached_property
    def nuisance(self) -> pd.DataFrame:
        """Every run's nuisance columns, for all volumes."""
        table = stack_runs(self._nuisance_by_run, shared=())
        return table.rename(
            columns=lambda name: f"confound_{name}" if is_task_column(name) else name
        )

    def all(self, regions: RegionSeries) -> list[Design]:
        """Every GLM of the study, and every PPI that has a seed."""
        glms = [
            self.glm(name, glm.modulators, glm.scale, glm.contrasts)
            for name, glm in self.study.glms.items()
        ]
        ppis = self.study.seed_ppis.items()
        return glms + [
            self.ppi(name, ppi, seed, regions.seed(seed, ppi.summary)) for name, (ppi, seed) in ppis
        ]

    def glm(
        self,
        name: str,
        modulators: Mapping[str, Sequence[str]],
        scale: str = "centre",
        formulas: Mapping[str, str] | None = None,
    ) -> Design:
        columns = self.task_columns(modulators, scale)
        tested = {column: column for column in columns if not column.endswith(NOT_TESTED)}
        return self.finish(name, columns, tested | dict(formulas or {}))

    def task_columns(
        self, modulators: Mapping[str, Sequence[str]], scale: str = "centre"
    ) -> Columns:
        """Every event's regressors. A split event's modulators apply to each of its conditions."""
        conditions = dict(zip(self.events["trial_type"], self.events["event"], strict=True))
        by_condition = {
            name: [PREFIX + x for x in modulators.get(event, ())]
            for name, event in conditions.items()
        }
        columns = task_columns(
            self.events, self.frame_times, by_condition, self.study.first_level.hrf_model, scale
        )
        # A split event keeps its own name only for its missed trials.
        only_missed = [name for name, event in self.study.events.items() if event.split_by]
        return {
            name.replace(PREFIX, ""): column
            for name, column in columns.items()
            if name.partition("_x_")[0] not in only_missed
        }

    @cached_property
    def all_task_columns(self) -> Columns:
        """Every event and every modulator of any of the study's GLMs."""
        glms = self.study.glms.values()
        names = {
            event: [x for glm in glms for x in glm.modulators.get(event, ())]
            for event in self.study.events
        }
        return self.task_columns(
            {event: list(dict.fromkeys(found)) for event, found in names.items()}
        )

    def seed(self, series: np.ndarray) -> Seed:
        full = np.full(self.runs[-1].stop, np.nan)
        full[self.kept] = series
        return Seed(
            [full[rows] for rows in self.runs],
            [table.to_numpy() for table in self._nuisance_by_run],
            self.frame_times,
        )

    def ppi(self, name: str, ppi: PPI, seed: str, series: np.ndarray) -> Design:
        events = self.events[(self.events["event"] == ppi.event) & ~self.events["missed"]]
        with located(f"{self.study.path}: [ppi.{name}]"):
            weights = psych_weights(events[PREFIX + ppi.by].rename(ppi.by), ppi.generalised)
        if "" not in weights:
            weights = {
                self.study.spell_condition(suffix): weight for suffix, weight in weights.items()
            }
        tested = {
            f"ppi{suffix}": f"ppi{suffix}" for suffix in weights if "" not in weights or not suffix
        }
        if events.empty or not np.isfinite(series).all():
            reason = (
                f"there is no {ppi.event} event"
                if events.empty
                else f"too little of the seed {seed} lies in the data"
            )
            return Design(
                name, pd.DataFrame(), None, [], dict.fromkeys(tested | ppi.contrasts, reason)
            )
        columns = ppi_columns(
            self.seed(series), events, weights, ppi.deconvolve, self.study.first_level.hrf_model
        )
        if ppi.adjust:
            if both := set(columns) & set(self.all_task_columns):
                raise InputError(
                    f"{self.study.path}: a PPI has columns called {listing(both)}. Rename that event."
                )
            columns |= self.all_task_columns
        return self.finish(name, columns, tested | ppi.contrasts, prefix="ppi_")

    def finish(
        self,
        name: str,
        columns: Columns,
        formulas: Mapping[str, str],
        prefix: str = "",
        noise_model: str | None = None,
    ) -> Design:
        """Add the nuisance columns, censor, and find out which contrasts can be estimated."""
        task = pd.DataFrame(columns, index=range(self.runs[-1].stop))
        matrix = np.hstack([task.to_numpy(), self.nuisance.to_numpy()])[self.kept]
        basis = Basis(matrix, [len(run) for run in self.volumes])
        unit = dict(zip(columns, np.eye(len(columns), matrix.shape[1]), strict=True))
        unit = {
            column.removeprefix(prefix): weights
            for column, weights in unit.items()
            if column.startswith(prefix)
        } | unit
        weights, skipped = {}, {}
        for contrast, formula in formulas.items():
            needs = [formula] if formula in unit else names_in(formula)
            if absent := [column for column in needs if column not in unit]:
                skipped[contrast] = f"this participant has no {listing(absent)}"
                continue
            vector = unit[formula] if formula in unit else calculate(formula, unit)
            if basis.estimable(vector[None])[0]:
                weights[contrast] = vector
            elif not all(matrix[:, unit[column].argmax()].any() for column in needs):
                skipped[contrast] = (
                    "not estimable: the modulator is constant, or the condition has no trials"
                )
            else:
                skipped[contrast] = "not estimable: its regressor is a combination of the others"
        with located(self.study.path):
            refuse_alike(list(formulas), "contrasts")
        noise_model = noise_model or self.study.first_level.noise_model
        model = (
            Model(basis, np.array(list(weights.values())), self.volumes, noise_model)
            if weights
            else None
        )
        return Design(name, task, model, list(weights), skipped)

    def modulator_sd(self, name: str) -> dict[str, float]:
        """The SD of each modulator of a GLM that keeps their own units, by contrast."""
        glm, answered = self.study.glms.get(name), self.events[~self.events["missed"]]
        return {
            f"{condition}_x_{modulator}": float(rows[PREFIX + modulator].std())
            for (event, condition), rows in answered.groupby(["event", "trial_type"])
            for modulator in (
                glm.modulators.get(event, ()) if glm and glm.scale == "centre" else ()
            )
        }

    def diagnostics(self, design: Design) -> pd.DataFrame:
        """Each contrast's efficiency under white noise, and how far all other columns inflate its variance."""
        if not design.model:
            return pd.DataFrame(columns=["vif", "efficiency"], dtype=float)
        task, weights = (
            design.task.to_numpy()[self.kept],
            design.model.contrasts[:, : design.task.shape[1]],
        )
        variance = (design.model.basis.translate(design.model.contrasts) ** 2).sum(axis=1)
        alone = weights**2 @ (1 / (len(task) * task.var(axis=0)).clip(1e-300))
        return pd.DataFrame({"vif": variance / alone, "efficiency": 1 / variance}, design.contrasts)

    def matrix(self, design: Design) -> pd.DataFrame:
        """The design as it is fitted: task and nuisance columns of the retained volumes."""
        return pd.concat([design.task, self.nuisance], axis=1).iloc[self.kept]
