"""Say what a study would model."""

from collections.abc import Iterator, Sequence

import numpy as np

from trialwise.errors import listing
from trialwise.stages.inputs.gathered import Inputs


def summarise(inputs: Inputs) -> Iterator[str]:
    """The lines that `trialwise check` prints."""
    yield from _behavior(inputs)
    if inputs.units:
        yield from _runs(inputs)
    if inputs.plan:
        yield from _analyses(inputs)
    yield from _groups(inputs)
    yield from inputs.remarks()


def _behavior(inputs: Inputs) -> Iterator[str]:
    study = inputs.study
    trials = inputs.trials
    counts = trials.groupby("participant_id").size().tolist()
    yield f"Participants: {len(counts)}, with {_span(counts)} trials each"
    yield f"Missed trials: {trials['missed'].mean():.1%}"
    if study.trials.choice:
        yield f"Choices: {listing(sorted(trials['choice'].dropna().unique()))}"
    if study.trials.response:
        responses = trials["response"]
        yield f"Responses: {responses.count()}, from {_span(responses.dropna().tolist())}"
    if study.trials.reward:
        rewards = sorted(trials["reward"].dropna().unique())
        yield f"Rewards: {listing(f'{reward:g}' for reward in rewards)}"
    learning = study.learning
    if learning.model:
        source = f"by {learning.method}"
        if learning.parameters:
            source = f"replayed from {learning.parameters.name}"
        yield f"Learning: {learning.model}, {source}; compared with {listing(learning.compare)}"


def _runs(inputs: Inputs) -> Iterator[str]:
    scans = [scan for unit in inputs.units for scan in unit.scans]
    t_r = [round(scan.frame_times[1] - scan.frame_times[0], 4) for scan in scans]
    lengths = [len(scan.frame_times) for scan in scans]
    n_retained = sum(len(scan.volumes) for scan in scans)
    yield f"Runs: {len(scans)}, of {_span(lengths)} volumes at TR {_span(t_r)} s"
    yield f"Censored volumes: {1 - n_retained / sum(lengths):.1%}"
    yield f"Confounds: {listing(scans[0].confounds.columns)}"
    if inputs.units[0].runs[0].bold:
        yield f"Regions: {listing(inputs.study.regions)}"
    else:
        yield "Regions: those of the time series"


def _analyses(inputs: Inputs) -> Iterator[str]:
    def regressors(name: str) -> str:
        return listing(sorted(inputs.plan[name].names.values()), 30)

    for name in inputs.study.glms:
        yield f"GLM {name}: {regressors(name)}"
    for name, ppi in inputs.study.ppi.items():
        coding = inputs.plan[name].coding
        assert coding
        yield f"PPI {name}: {regressors(name)}; {ppi.by} is coded as {coding.scheme.wording}"


def _groups(inputs: Inputs) -> Iterator[str]:
    everyone = inputs.dataset.participants
    people = everyone[everyone["participant_id"].isin(inputs.trials["participant_id"])]
    for column in inputs.study.group.by:
        sizes = [f"{group} ({size})" for group, size in people[column].value_counts().items()]
        yield f"Groups by {column}: {listing(sizes)}"


def _span(values: Sequence[float]) -> str:
    if np.ptp(values):
        return f"{min(values):g} to {max(values):g}"
    return f"{values[0]:g}"
