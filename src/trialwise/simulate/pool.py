"""A pool of simulated people, analysed from choices to region betas as a study's would be."""

from collections.abc import Iterator
from importlib.resources import as_file

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from trialwise.behavior.fit import fit_behavior
from trialwise.behavior.gains import GainSamples
from trialwise.compute import count_threads
from trialwise.glm.betas import fit_regions
from trialwise.glm.designer import Designer
from trialwise.glm.events import Events
from trialwise.glm.plan import Plan, plan_analyses
from trialwise.io.confounds import MOTION
from trialwise.io.scans import Scan
from trialwise.paradigms.reversal.cohort import DURATION, STUDY_FILE, frame_times, simulate_people
from trialwise.paradigms.reversal.planted import TARGETS, Effects, draw_gains, plant_activity
from trialwise.simulate.bold import regional_signals
from trialwise.simulate.noise import simulate_motion
from trialwise.spaces.space import RegionSeries
from trialwise.study.definition import Study
from trialwise.study.loading import load_study

COPIES = 12  # of each person's regions, with noise and effects of their own
REGIONS = ("vs", "dmpfc")  # in blocks of COPIES columns; the first alone is what a PPI is fitted to


def simulated_study() -> Study:
    """The study file that `simulate_study` writes."""
    with as_file(STUDY_FILE) as path:
        return load_study(path)


def simulate_pool(
    study: Study,
    effects: Effects,
    n_people: int,
    n_runs: int = 4,
    n_trials: int = 40,
    t_r: float = 2.0,
    seed: int = 0,
    n_jobs: int = -1,
) -> tuple[pd.DataFrame, GainSamples | None]:
    """Each person's and copy's betas of the `TARGETS`, and alpha's calibration."""
    rng = np.random.default_rng(seed)
    people, truth = simulate_people(n_people, n_runs, n_trials, {}, rng)
    model = study.learning.model or "dynamic_rate"
    fit = fit_behavior(truth, model, study.learning.method, seed=seed)
    plan = plan_analyses(study, _events(study, fit.trials))
    times = frame_times(n_trials, t_r)
    tasks = zip(
        people["group"],
        truth.groupby("participant_id"),
        fit.trials.groupby("participant_id"),
        rng.spawn(n_people),
        strict=True,
    )
    tables = Parallel(count_threads(n_jobs))(
        delayed(_analyse)(study, plan, effects, group, true, own, times, stream)
        for group, (_, true), (_, own), stream in tasks
    )
    return pd.concat(tables, ignore_index=True), fit.alpha_calibration


def _analyse(
    study: Study,
    plan: Plan,
    effects: Effects,
    group: str,
    truth: pd.DataFrame,
    fitted: pd.DataFrame,
    times: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    gains = draw_gains(effects, pd.Series([group] * COPIES), rng)
    runs = [run for _, run in truth.groupby("run")]
    activities = [plant_activity(run, gains, effects) for run in runs]
    scans = [_scan(study, times, rng) for _ in runs]
    designer = Designer(study, plan, scans, _events(study, fitted))

    def simulate(one_seed: bool) -> list[np.ndarray]:
        signals = [regional_signals(activity, times, rng, one_seed) for activity in activities]
        return [np.vstack([run[name] for run in signals])[designer.kept] for name in REGIONS]

    # The GLMs' copies share no noise, which keeps the pool's error small.
    for_glms = _as_regions(pd.DataFrame(np.hstack(simulate(one_seed=False))))
    # A PPI's copies share its design, and so its seed.
    target, seed = simulate(one_seed=True)
    for_ppis = _as_regions(pd.DataFrame(target))
    tables = []
    for design in designer.all(_as_regions(pd.DataFrame({"dmpfc": seed[:, 0]}))):
        regions = for_glms if design.name in study.glms else for_ppis
        table = fit_regions(design.model, design.estimated, regions, design.skipped)
        region, copy = np.divmod(table["roi"], COPIES)
        table["analysis"] = design.name
        table["roi"] = np.array(REGIONS)[region]
        table["copy"] = copy
        table["modulator_sd"] = table["contrast"].map(designer.modulator_sd(design.name))
        tables.append(table)
    betas = pd.concat(tables).assign(participant_id=truth["participant_id"].iloc[0], group=group)
    return betas[betas["roi"] == betas["contrast"].map(TARGETS)]


def _as_regions(series: pd.DataFrame) -> RegionSeries:
    return RegionSeries(series, pd.DataFrame(index=series.columns))


def _scan(study: Study, times: np.ndarray, rng: np.random.Generator) -> Scan:
    motion = simulate_motion(len(times), rng)
    displacement = motion["framewise_displacement"].fillna(0).to_numpy()
    moved = displacement > study.first_level.max_displacement
    return Scan(times, motion[MOTION], displacement, moved, np.flatnonzero(~moved))


def _events(study: Study, trials: pd.DataFrame) -> Events:
    """The events as `model_events` would find them in the files."""
    trials = trials.set_index(trials["run"].to_numpy() - 1)
    shared = trials["choice"].isna().to_frame("missed").assign(duration=DURATION)
    values = trials[study.modulators]
    onsets = {"choice": trials["choice_onset"], "outcome": trials["onset"]}
    tables = [shared.assign(event=name, trial_type=name, onset=x) for name, x in onsets.items()]
    return Events.join([Events(table, values) for table in tables])


def draw_cohorts(
    betas: pd.DataFrame, size: int, count: int, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    """Cohorts from one contrast's rows of a pool: half from each group, one copy of each person."""
    betas = betas.dropna(subset="effect").sort_values(["group", "participant_id", "copy"])
    first_copies = [
        np.flatnonzero((betas["group"] == group) & (betas["copy"] == 0))
        for group in betas["group"].unique()
    ]
    sizes = [size // 2, size - size // 2]
    for _ in range(count):
        groups = zip(first_copies, sizes, strict=True)
        people = np.concatenate([rng.choice(rows, n, replace=False) for rows, n in groups])
        yield betas.iloc[people + rng.integers(COPIES, size=size)]
