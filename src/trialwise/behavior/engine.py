"""Step a model through trials: to score responses, to replay its signals, or to let it respond."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from trialwise.behavior.arrays import TrialArrays
from trialwise.behavior.model import LearningModel, Series, State, defines
from trialwise.behavior.parameters import Sets, Values
from trialwise.behavior.trial import Trial
from trialwise.errors import InputError

Pay = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (rows of the table, options) -> rewards
Recodings = Mapping[str, Mapping[float, Any]]  # for some columns, their value at each reward
BLOCK_BYTES = 2**16  # per array: large enough to hide NumPy's overhead, small enough for the cache


class Learner:
    """A model with its parameters and its current state."""

    def __init__(
        self, model: LearningModel, arrays: TrialArrays, sets: Sets, dtype: type = np.float64
    ) -> None:
        self.model = model
        self.arrays = arrays
        self.dtype = dtype
        self.shape = np.broadcast_shapes((arrays.n_people, 1), *map(np.shape, sets.values()))
        self.p = Values(**{name: self._fill(x) for name, x in {**model.fixed, **sets}.items()})
        self.state = State()
        self._anyone_restarts = np.ravel(arrays.restart.any(axis=1))
        self._everyone_learns = np.ravel(arrays.feedback.all(axis=1))

    def begin_trial(self, step: int) -> Trial:
        """Go to a trial, restarting those whose state is reset there."""
        trial = Trial(self.arrays, step, self.dtype)
        if self._anyone_restarts[step]:
            initial = np.full((self.arrays.n_slots, 1, 1), self.model.initial_value)
            fresh = State(q=self._fill(initial))
            self.model.start(fresh, trial, self.p)
            filled = {name: self._fill(value) for name, value in vars(fresh).items()}
            self._overwrite(filled, self.arrays.restart[step, :, None])
        return trial

    def value(self, trial: Trial) -> np.ndarray:
        """The value of the chosen option, or of the cue: shape (people, sets)."""
        values = self.model.values(self.state, trial, self.p)
        if np.ndim(values) < 3:  # one thing is on offer
            return np.broadcast_to(values, self.shape).copy()
        return values[trial.picked]

    def learn(self, trial: Trial) -> Series:
        """Learn from the outcome; those who get no feedback keep their state."""
        if self._everyone_learns[trial.step]:
            return self.model.learn(self.state, trial, self.p) or {}
        if not trial.feedback.any():
            return {}
        before = {name: np.copy(value) for name, value in vars(self.state).items()}
        series = self.model.learn(self.state, trial, self.p) or {}
        self._overwrite(before, ~trial.feedback)
        return series

    def _fill(self, value: Any) -> np.ndarray:
        return np.full(np.broadcast_shapes(np.shape(value), self.shape), value, self.dtype)

    def _overwrite(self, other: Mapping[str, np.ndarray], who: np.ndarray) -> None:
        for name, value in other.items():
            setattr(self.state, name, np.where(who, value, getattr(self.state, name, value)))


def _blocks(
    model: LearningModel, arrays: TrialArrays, sets: Sets, dtype: type = np.float64
) -> Iterator[tuple[np.ndarray, Learner]]:
    """Learners for a few people at a time, of similar length so that little is padding."""
    order = np.argsort(arrays.real.sum(axis=0), kind="stable")
    n_blocks = round(len(order) * _count(sets) * np.dtype(dtype).itemsize / BLOCK_BYTES)
    for people in np.array_split(order, np.clip(n_blocks, 1, len(order))):
        own_sets = {name: values[people] for name, values in sets.items()}
        yield people, Learner(model, arrays.of(people), own_sets, dtype)


def _count(sets: Sets) -> int:
    return max((values.shape[1] for values in sets.values()), default=1)


@np.errstate(all="ignore")  # a search may visit parameters at which a model overflows
def log_likelihood(
    model: LearningModel, arrays: TrialArrays, sets: Sets, dtype: type = np.float64
) -> np.ndarray:
    """Log-likelihood of the scored responses under each parameter set: shape (people, sets)."""
    result = np.empty((arrays.n_people, _count(sets)))
    log_density = model.response_model.log_density
    for people, learner in _blocks(model, arrays, sets, dtype):
        total: np.ndarray = np.zeros(learner.shape, dtype)
        scored = learner.arrays.scored
        everyone = np.ravel(scored.all(axis=1))
        anyone = np.ravel(scored.any(axis=1))
        for step in range(learner.arrays.n_steps):
            trial = learner.begin_trial(step)
            if everyone[step]:
                total += log_density(learner, trial)
            elif anyone[step]:
                total += np.where(scored[step, :, None], log_density(learner, trial), 0)
            learner.learn(trial)
        result[people] = total
    return np.where(np.isnan(result), -np.inf, result)


class Replay(NamedTuple):
    """Each signal for every row of the trial table, by the moment at which it exists."""

    at_choice: Series
    at_outcome: Series

    @property
    def series(self) -> Series:
        return self.at_choice | self.at_outcome


class _Averages:
    """Gathers signals step by step, as their means over the parameter sets."""

    def __init__(self, n_rows: int) -> None:
        self.series: Series = {}
        self._n_rows = n_rows

    def add(self, signals: Series, rows: np.ndarray, who: np.ndarray) -> None:
        for name, values in signals.items():
            if name not in self.series:
                self.series[name] = np.full(self._n_rows, np.nan)
            if np.ndim(values) > 2:
                raise InputError(
                    f"the signal {name} has a value for each option. Return one for each trial, "
                    f"such as {name}[trial.picked]."
                )
            means = np.mean(values, axis=-1) if np.ndim(values) else values
            self.series[name][rows[who]] = means[who] if np.size(means) > 1 else means


@np.errstate(divide="ignore")  # a choice may have probability 0
def replay(model: LearningModel, arrays: TrialArrays, sets: Sets) -> Replay:
    """The signals, averaged over the parameter sets. They are NaN on missed trials."""
    before, after, values, updated = (_Averages(len(arrays.table)) for _ in range(4))
    has_values = defines(model, "values")
    for _, learner in _blocks(model, arrays, sets):
        block = learner.arrays
        for step, (rows, real) in enumerate(zip(block.row, block.real, strict=True)):
            trial = learner.begin_trial(step)
            values.add({"value": learner.value(trial)}, rows, real)
            before.add(_signals_at_choice(learner, trial), rows, real)
            learning = real & block.feedback[step]
            after.add(learner.learn(trial), rows, learning)
            if defines(model, "learn"):
                updated.add({"updated_value": learner.value(trial)}, rows, learning)
            has_values = has_values or (learner.state.q != model.initial_value).any()
    if not has_values:  # the model keeps what it learns elsewhere, and q means nothing
        return Replay(before.series, after.series)
    return Replay(values.series | before.series, after.series | updated.series)


def _signals_at_choice(learner: Learner, trial: Trial) -> Series:
    model = learner.model
    own = model.at_choice(learner.state, trial, learner.p)
    return model.response_model.signals(learner, trial) | own


@np.errstate(divide="ignore")
def project(
    model: LearningModel,
    arrays: TrialArrays,
    sets: Sets,
    signal: Callable[[Series, np.ndarray], np.ndarray],
    weights: np.ndarray,
    reads_choice: bool,
) -> np.ndarray:
    """Under each parameter set, the weighted sum of a signal over each person's trials.

    `signal(series, rows)` works it out from the model's signals in those rows of the table, and
    `weights` has a value for each row. The signals at the choice cost more than the learning does,
    and are given only if it `reads_choice`.
    """
    result = np.zeros((arrays.n_people, _count(sets)))
    for people, learner in _blocks(model, arrays, sets):
        block = learner.arrays
        total = np.zeros(learner.shape)
        for step, weight in enumerate(weights[block.row] * block.real):
            trial = learner.begin_trial(step)
            series = {}
            if reads_choice:
                series = {"value": learner.value(trial)} | _signals_at_choice(learner, trial)
            series |= learner.learn(trial)
            if weight.any():
                series["updated_value"] = learner.value(trial)
                values = signal(series, block.row[step])
                total += weight[:, None] * np.where(np.isnan(values), 0, values)
        result[people] = total
    return result


@np.errstate(divide="ignore")
def play(
    model: LearningModel,
    arrays: TrialArrays,
    sets: Sets,
    pay: Pay | None,
    rng: np.random.Generator,
    given: np.ndarray | None = None,
    recodings: Recodings | None = None,
) -> None:
    """Let the model respond, overwriting the responses in `arrays`, and the rewards if it is paid.

    The rows of the table that are marked in `given` stay as they are.
    """
    learner = Learner(model, arrays, sets)
    for step, rows in enumerate(arrays.row):
        who = arrays.real[step] if given is None else arrays.real[step] & ~given[rows]
        model.response_model.sample(learner, learner.begin_trial(step), who, rng)
        if pay:
            arrays.set_rewards(step, who, pay(rows[who], arrays.option_at(step)[who]))
        shown = who & arrays.feedback[step]
        for name, recoded in (recodings or {}).items():
            arrays.column(name)[rows[shown]] = [
                recoded[x] for x in arrays.reward[step, shown].tolist()
            ]
        learner.learn(Trial(arrays, step))
