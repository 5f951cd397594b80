"""Step a model through trials: to score choices, to replay its series, or to let it choose."""

from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from trialwise.behavior.arrays import Choices, Trial
from trialwise.behavior.model import LearningModel, Series, State
from trialwise.errors import InputError

Sets = Mapping[str, np.ndarray]  # each free parameter's values, shape (people, sets)
BLOCK_BYTES = 2**16  # per array: large enough to hide NumPy's overhead, small enough for the cache


class Learner:
    """A model with its parameters and its current state."""

    def __init__(
        self, model: LearningModel, choices: Choices, sets: Sets, dtype: type = np.float64
    ) -> None:
        self.model, self.choices, self.dtype = model, choices, dtype
        self.shape = np.broadcast_shapes(
            (choices.n_people, 1), *(np.shape(x) for x in sets.values())
        )
        self.p = SimpleNamespace(
            **{name: self._fill(x) for name, x in {**model.fixed, **sets}.items()}
        )
        self.state = State()
        self._restarts = np.ravel(choices.restart.any(axis=1))
        self._all_learn = np.ravel(choices.feedback.all(axis=1))

    def _fill(self, value: Any) -> np.ndarray:
        return np.full(np.broadcast_shapes(np.shape(value), self.shape), value, self.dtype)

    def _keep(self, other: Mapping[str, np.ndarray], rows: np.ndarray) -> None:
        for name, value in other.items():
            setattr(self.state, name, np.where(rows, value, getattr(self.state, name, value)))

    def meet(self, step: int) -> Trial:
        """Go to a trial, restarting those whose state is reset there."""
        trial = Trial(self.choices, step, self.dtype)
        if self._restarts[step]:
            fresh = State(
                q=self._fill(np.full((self.choices.n_slots, 1, 1), self.model.initial_value))
            )
            self.model.start(fresh, trial, self.p)
            self._keep(
                {k: self._fill(x) for k, x in vars(fresh).items()},
                self.choices.restart[step, :, None],
            )
        return trial

    def log_probabilities(self, trial: Trial) -> np.ndarray:
        return self.model.log_probabilities(self.state, trial, self.p)

    def learn(self, step: int, trial: Trial) -> Series:
        """Learn from the outcome; those who get no feedback keep their state."""
        if self._all_learn[step]:
            return self.model.learn(self.state, trial, self.p)
        if not trial.feedback.any():
            return {}
        before = {name: np.copy(value) for name, value in vars(self.state).items()}
        series = self.model.learn(self.state, trial, self.p)
        self._keep(before, ~trial.feedback)
        return series


def _blocks(
    model: LearningModel, choices: Choices, sets: Sets, dtype: type
) -> Iterator[tuple[np.ndarray, Learner]]:
    """Learners for a few people at a time, of similar length so that little is padding."""
    n_sets = max((values.shape[1] for values in sets.values()), default=1)
    order = np.argsort(choices.real.sum(axis=0), kind="stable")
    n_blocks = round(len(order) * n_sets * np.dtype(dtype).itemsize / BLOCK_BYTES)
    for people in np.array_split(order, np.clip(n_blocks, 1, len(order))):
        yield (
            people,
            Learner(model, choices.of(people), {k: x[people] for k, x in sets.items()}, dtype),
        )


def log_likelihood(
    model: LearningModel, choices: Choices, sets: Sets, dtype: type = np.float64
) -> np.ndarray:
    """Log-likelihood of the scored choices under each parameter set: shape (people, sets)."""
    n_sets = max((values.shape[1] for values in sets.values()), default=1)
    result = np.empty((choices.n_people, n_sets))
    for people, learner in _blocks(model, choices, sets, dtype):
        total: np.ndarray = np.zeros(learner.shape, dtype)
        scored = learner.choices.scored
        everyone, anyone = np.ravel(scored.all(axis=1)), np.ravel(scored.any(axis=1))
        with np.errstate(all="ignore"):  # a search may visit parameters at which a model overflows
            for step in range(len(scored)):
                trial = learner.meet(step)
                if anyone[step]:
                    chosen = learner.log_probabilities(trial)[trial.picked]
                    total += (
                        chosen if everyone[step] else np.where(scored[step, :, None], chosen, 0)
                    )
                learner.learn(step, trial)
        result[people] = total
    return np.where(np.isnan(result), -np.inf, result)


@np.errstate(divide="ignore")  # a choice may have probability 0
def replay(model: LearningModel, choices: Choices, sets: Sets) -> Series:
    """Each series for every row of the trial table, averaged over the parameter sets; NaN where missed."""
    result: Series = {}
    for _, learner in _blocks(model, choices, sets, np.float64):
        block = learner.choices
        means: Series = {}
        for step in range(len(block.row)):
            trial = learner.meet(step)
            probability = np.exp(learner.log_probabilities(trial)[trial.picked])
            before = {"value": learner.state.q[trial.chosen], "p_choice": probability}
            after = learner.learn(step, trial) | {"updated_value": learner.state.q[trial.chosen]}
            for name, values in (before | after).items():
                if name not in means:
                    means[name] = np.full(block.row.shape, np.nan)
                means[name][step] = np.mean(values, axis=-1) if np.ndim(values) else values
        for name, values in means.items():
            known = block.real if name in ("value", "p_choice") else block.real & block.feedback
            result.setdefault(name, np.full(len(block.table), np.nan))[block.row[known]] = values[
                known
            ]
    return result


def project_series(
    model: LearningModel, choices: Choices, sets: Sets, name: str, weights: np.ndarray
) -> np.ndarray:
    """Under each parameter set, the sum over a person's trials of one series times each row's weight."""
    result = np.zeros(next(iter(sets.values())).shape)
    for people, learner in _blocks(model, choices, sets, np.float64):
        total, block = np.zeros(learner.shape), learner.choices
        for step, weight in enumerate(weights[block.row] * block.real):
            total += weight[:, None] * learner.learn(step, learner.meet(step)).get(name, 0)
        result[people] = total
    return result


@np.errstate(divide="ignore")
def play(
    model: LearningModel,
    choices: Choices,
    sets: Sets,
    pay: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rng: np.random.Generator,
    given: np.ndarray | None = None,
) -> None:
    """Let the model choose, overwriting the picks and rewards in `choices`.

    `pay(rows, options)` returns the rewards for choosing these options in these rows of the table. Rows marked
    in `given` keep their choice and reward.
    """
    learner = Learner(model, choices, sets)
    for step, rows in enumerate(choices.row):
        log_p = learner.log_probabilities(learner.meet(step))[..., 0]
        if np.isnan(log_p).any():
            raise InputError(
                f"{model.name} gives probabilities that are no numbers. Check its parameters."
            )
        free = choices.real[step] if given is None else choices.real[step] & ~given[rows]
        choices.pick[step, free] = (log_p + rng.gumbel(size=log_p.shape)).argmax(axis=0)[free]
        choices.reward[step, free] = pay(rows[free], choices.option_at(step)[free])
        learner.learn(step, Trial(choices, step))
