"""Say what a study would model."""

from collections.abc import Iterator

import numpy as np

from trialwise.errors import listing
from trialwise.stages.inputs.gathered import Inputs


def summarise(inputs: Inputs) -> Iterator[str]:
    study, trials, learning = inputs.study, inputs.trials, inputs.study.learning
    counts = trials.groupby("participant_id").size()
    yield f"Participants: {len(counts)}, with {_span(counts.to_numpy())} trials each"
    yield f"Missed trials: {trials['missed'].mean():.1%}"
    if study.trials.choice:
        yield f"Choices: {listing(sorted(trials['choice'].dropna().unique()))}"
    if study.trials.reward:
        yield f"Rewards: {listing(f'{value:g}' for value in sorted(trials['reward'].dropna().unique()))}"
    if learning.model:
        source = (
            f"replayed from {learning.parameters.name}"
            if learning.parameters
            else f"by {learning.method}"
        )
        yield f"Learning: {learning.model}, {source}; compared with {listing(learning.compare)}"
    if scans := [scan for unit in inputs.units for scan in unit.scans]:
        t_r = np.array([scan.frame_times[1] - scan.frame_times[0] for scan in scans]).round(4)
        lengths, kept = (
            np.array([len(getattr(scan, name)) for scan in scans])
            for name in ("frame_times", "volumes")
        )
        yield f"Runs: {len(scans)}, of {_span(lengths)} volumes at TR {_span(t_r)} s"
        yield f"Censored volumes: {1 - kept.sum() / lengths.sum():.1%}"
        yield f"Confounds: {listing(scans[0].confounds.columns)}"
        yield f"Regions: {listing(study.regions) if inputs.units[0].runs[0].bold else 'those of the time series'}"
    for name, regressors in inputs.regressors.items():
        yield f"{'GLM' if name in study.glms else 'PPI'} {name}: {listing(sorted(regressors), 30)}"
    people = inputs.dataset.participants
    for column in study.group.by:
        sizes = people.loc[people["participant_id"].isin(counts.index), column].value_counts()
        yield f"Groups by {column}: {listing(f'{name} ({size})' for name, size in sizes.items())}"
    yield from inputs.remarks()


def _span(values: np.ndarray) -> str:
    return f"{values.min():g}" + (f" to {values.max():g}" if np.ptp(values) else "")
