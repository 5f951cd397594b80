"""A participant's design matrices and contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trialwise.compute import run_slices
from trialwise.errors import listing
from trialwise.glm.basis import Basis
from trialwise.glm.design import as_table, mark_confounds, nuisance_terms, stack_runs, task_columns
from trialwise.glm.events import Events
from trialwise.glm.plan import Analysis, Contrast, Plan
from trialwise.glm.ppi import Seed, ppi_columns
from trialwise.glm.regression import Model
from trialwise.glm.terms import Columns, Kind, Term, name_terms
from trialwise.io.scans import Scan
from trialwise.spaces.space import RegionSeries
from trialwise.study.definition import Study
from trialwise.study.sections import PPI


@dataclass(frozen=True)
class Design:
    """One analysis of one participant.

    Attributes
    ----------
    columns : dict of Term to ndarray
        The task's regressors, over all volumes.
    model : Model or None
        None if there is nothing to estimate.
    contrasts : list of Contrast
        Those that `model` estimates, in its order.
    skipped : dict of str to str
        The names of the others, with the reason.
    """

    name: str
    columns: Columns
    model: Model | None
    contrasts: list[Contrast]
    skipped: dict[str, str]

    @property
    def estimated(self) -> list[str]:
        """The names of `contrasts`."""
        return [contrast.name for contrast in self.contrasts]


class Designer:
    """Builds a study's designs from one participant's runs and modelled events.

    Attributes
    ----------
    runs : list of slice
        Each run's rows among all volumes.
    volumes : list of ndarray
        The numbers of the retained volumes, for each run that has any.
    kept : ndarray
        Their rows among all volumes.
    """

    def __init__(self, study: Study, plan: Plan, scans: Sequence[Scan], events: Events) -> None:
        self.study = study
        self.plan = plan
        self.scans = scans
        self.events = events
        self.hrf_model = study.first_level.hrf_model
        self.frame_times = [scan.frame_times for scan in scans]
        self.runs = run_slices([len(times) for times in self.frame_times])
        self.volumes = [scan.volumes for scan in scans if len(scan.volumes)]
        self.kept = np.concatenate(
            [rows.start + scan.volumes for rows, scan in zip(self.runs, scans, strict=True)]
        )

    @cached_property
    def _nuisance_by_run(self) -> list[Columns]:
        high_pass = self.study.first_level.high_pass
        by_run = []
        for scan in self.scans:
            # Among several runs, the run's number in its name marks a column as nuisance.
            confounds = scan.confounds if len(self.scans) > 1 else mark_confounds(scan.confounds)
            by_run.append(nuisance_terms(scan.frame_times, confounds, high_pass))
        return by_run

    @cached_property
    def _nuisance_terms(self) -> Columns:
        by_run = self._nuisance_by_run
        return stack_runs(by_run) if len(by_run) > 1 else by_run[0]

    @cached_property
    def nuisance(self) -> np.ndarray:
        """Every run's nuisance columns: shape (retained volumes, columns)."""
        return self._retained(self._nuisance_terms)

    def _retained(self, columns: Columns) -> np.ndarray:
        return np.array(list(columns.values())).reshape(-1, self.runs[-1].stop).T[self.kept]

    def all(self, regions: RegionSeries) -> list[Design]:
        """Every GLM of the study, and every PPI that has a seed."""
        designs = [self.glm(name) for name in self.study.glms]
        for name, (ppi, seed) in self.study.seed_ppis.items():
            designs.append(self.ppi(name, ppi, seed, regions))
        return designs

    def glm(self, name: str) -> Design:
        settings = self.study.glms[name]
        columns = self._task_columns(self.events, settings.modulators, settings.scale)
        return self.finish(name, columns, self.plan[name])

    def _task_columns(
        self, events: Events, modulators: Mapping[str, Sequence[str]], scale: str
    ) -> Columns:
        """Every event's regressors. A split event's modulators apply to each of its conditions."""
        by_condition = {
            condition: modulators.get(event, ()) for condition, event in events.conditions.items()
        }
        columns = task_columns(events, self.frame_times, by_condition, self.hrf_model, scale)
        # A split event keeps its own name only for its missed trials. Its own response's
        # derivatives stay as empty columns, which the robustness refits count.
        split = [name for name, event in self.study.events.items() if event.split_by]

        def is_left_out(term: Term) -> bool:
            is_response = term == Term(Kind.CONDITION, term.condition)
            return term.condition in split and (is_response or term.kind is Kind.MODULATOR)

        return {term: column for term, column in columns.items() if not is_left_out(term)}

    def all_task_columns(self, events: Events) -> Columns:
        """The regressors of these events, with every modulator of any of the study's GLMs."""
        modulators = {event: glm_modulators(self.study, event) for event in self.study.events}
        return self._task_columns(events, modulators, "centre")

    @cached_property
    def _whole_task(self) -> Columns:
        return self.all_task_columns(self.events)

    def ppi(self, name: str, ppi: PPI, seed: str, regions: RegionSeries) -> Design:
        analysis = self.plan[name]
        assert analysis.coding
        events = self.events.answered(ppi.event)
        weights = analysis.coding.weights(events.values[ppi.by])
        series = regions.seed(seed, ppi.summary)
        if not len(events):
            return _without_model(name, analysis, f"there is no {ppi.event} event")
        if not weights:
            return _without_model(name, analysis, f"{ppi.by} is empty at every {ppi.event} event")
        if not np.isfinite(series).all():
            return _without_model(name, analysis, f"too little of the seed {seed} lies in the data")
        columns = ppi_columns(
            self._seed(series), events.table, weights, ppi.deconvolve, self.hrf_model
        )
        if ppi.adjust:
            columns |= self._whole_task
        return self.finish(name, columns, analysis)

    def _seed(self, series: np.ndarray) -> Seed:
        with_gaps = np.full(self.runs[-1].stop, np.nan)
        with_gaps[self.kept] = series
        nuisance = [np.column_stack(list(run.values())) for run in self._nuisance_by_run]
        return Seed([with_gaps[rows] for rows in self.runs], nuisance, self.frame_times)

    def finish(self, name: str, columns: Columns, analysis: Analysis) -> Design:
        """Add the nuisance columns, censor, and find out which contrasts can be estimated."""
        matrix = np.hstack([self._retained(columns), self.nuisance])
        basis = Basis(matrix, [len(run) for run in self.volumes])
        position = {term: number for number, term in enumerate(columns)}
        estimable: dict[Contrast, np.ndarray] = {}
        skipped = {}
        for contrast in analysis.contrasts:
            absent = [term for term in contrast.terms if term not in columns]
            if absent:
                if contrast.term is None:  # a condition that someone lacks has no row of its own
                    names = listing(analysis.names[term] for term in absent)
                    skipped[contrast.name] = f"this participant has no {names}"
                continue
            used = [position[term] for term in contrast.terms]
            weights = np.bincount(used, contrast.weights, minlength=matrix.shape[1])
            if basis.estimable(weights[None])[0]:
                estimable[contrast] = weights
            else:
                skipped[contrast.name] = _why_not_estimable(matrix[:, used])
        model = None
        if estimable:
            noise_model = self.study.first_level.noise_model
            model = Model(basis, np.array(list(estimable.values())), self.volumes, noise_model)
        return Design(name, columns, model, list(estimable), skipped)

    def modulator_sd(self, name: str) -> dict[str, float]:
        """The SD of each modulator of a GLM that keeps their own units, by contrast."""
        glm = self.study.glms.get(name)
        if glm is None or glm.scale != "centre":
            return {}
        answered = self.events.is_answered()
        conditions = self.events.table["trial_type"].to_numpy()
        spreads = {}
        for term, contrast in self.plan[name].names.items():
            if term.modulator:
                values = self.events.values[term.modulator]
                spreads[contrast] = float(values[answered & (conditions == term.condition)].std())
        return spreads

    def diagnostics(self, design: Design) -> pd.DataFrame:
        """Each contrast's efficiency under white noise, and its variance inflation factor."""
        if not design.model:
            return pd.DataFrame(columns=["vif", "efficiency"], dtype=float)
        task = self._retained(design.columns)
        weights = design.model.contrasts[:, : task.shape[1]]
        variance = (design.model.basis.translate(design.model.contrasts) ** 2).sum(axis=1)
        sums_of_squares = (len(task) * task.var(axis=0)).clip(1e-300)
        variance_if_orthogonal = weights**2 @ (1 / sums_of_squares)
        table = {"vif": variance / variance_if_orthogonal, "efficiency": 1 / variance}
        return pd.DataFrame(table, design.estimated)

    def matrix(self, design: Design) -> pd.DataFrame:
        """The design as it is fitted: the task's columns, then nuisance, for retained volumes."""
        columns = design.columns | self._nuisance_terms
        names = name_terms(columns, settled=self.plan[design.name].names)
        return as_table(columns, names).iloc[self.kept]


def glm_modulators(study: Study, event: str) -> list[str]:
    """The modulators that any of a study's GLMs gives to an event."""
    names = [name for glm in study.glms.values() for name in glm.modulators.get(event, ())]
    return list(dict.fromkeys(names))


def _without_model(name: str, analysis: Analysis, reason: str) -> Design:
    skipped = {contrast.name: reason for contrast in analysis.contrasts}
    return Design(name, columns={}, model=None, contrasts=[], skipped=skipped)


def _why_not_estimable(regressors: np.ndarray) -> str:
    if regressors.any(axis=0).all():
        return "not estimable: its regressor is a combination of the others"
    return "not estimable: the modulator is constant, or the condition has no trials"
