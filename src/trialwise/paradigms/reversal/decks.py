"""The three-deck task of Hernaus et al. (2018), and people to play it."""

from itertools import permutations

import numpy as np
import pandas as pd

from trialwise.behavior.models.catalog import ModelLike
from trialwise.behavior.simulation import simulate_choices

DECKS = ("A", "B", "C")
WIN_PROBABILITIES = np.array(list(permutations([0.9, 0.5, 0.1])))
BEST = WIN_PROBABILITIES.argmax(axis=1)
NEEDED, OUT_OF = 8, 9  # choices of the best deck that end a stage


class ThreeDecks:
    """The decks in each row of a trial table. They are dealt anew once the best is chosen on 8 of the last 9 trials.

    `person` numbers the rows' players from 0, in rising order. `rewards` are those for a win and a loss.
    """

    def __init__(
        self, person: np.ndarray, rewards: tuple[float, float], rng: np.random.Generator
    ) -> None:
        self._rng, self._rewards = rng, rewards
        self._start, self._stop = (
            np.searchsorted(person, person),
            np.searchsorted(person, person, "right"),
        )
        self._deal = rng.integers(len(BEST), size=person.max() + 1)[person]
        self._correct = np.zeros(len(person), bool)  # within the current stage

    @property
    def best(self) -> np.ndarray:
        return BEST[self._deal]

    def pay(self, rows: np.ndarray, deck: np.ndarray) -> np.ndarray:
        won = self._rng.random(len(rows)) < WIN_PROBABILITIES[self._deal[rows], deck]
        self._correct[rows] = deck == BEST[self._deal[rows]]
        recent = rows[:, None] - np.arange(OUT_OF)
        met = (self._correct[recent.clip(0)] & (recent >= self._start[rows, None])).sum(
            axis=1
        ) >= NEEDED
        for row, old in zip(rows[met], deck[met], strict=True):
            self._deal[row + 1 : self._stop[row]] = self._rng.choice(np.flatnonzero(old != BEST))
            self._correct[self._start[row] : row + 1] = False
        return np.where(won, *self._rewards)


def criterion_trials(correct: np.ndarray) -> list[int]:
    """The trials on which one person meets the criterion that ends a stage."""
    found, total = [-1], [0, *np.cumsum(correct).tolist()]
    for trial in range(len(correct)):
        if total[trial + 1] - total[max(trial + 1 - OUT_OF, found[-1] + 1)] >= NEEDED:
            found.append(trial)
    return found[1:]


def simulate_decks(
    parameters: pd.DataFrame,
    model: ModelLike = "dynamic_rate",
    *,
    n_runs: int = 4,
    n_trials: int = 40,
    miss_rate: float = 0.02,
    rewards: tuple[float, float] = (1, -1),
    seed: int | np.random.Generator = 0,
) -> pd.DataFrame:
    """Simulate the three-deck task, with `n_trials` in each run.

    `parameters` has `participant_id` and the model's parameters. The result has `participant_id`, `run`,
    `trial`, `choice`, `reward` (for a win or a loss) and `best`.
    """
    rng = np.random.default_rng(seed)
    levels = [parameters["participant_id"], range(1, n_runs + 1), range(1, n_trials + 1)]
    trials = pd.MultiIndex.from_product(levels, names=["participant_id", "run", "trial"]).to_frame(
        index=False
    )
    trials = trials.assign(
        choice=np.where(rng.random(len(trials)) < miss_rate, np.array(None), DECKS[0]), reward=0.0
    )
    decks = ThreeDecks(np.arange(len(trials)) // (n_runs * n_trials), rewards, rng)
    played = simulate_choices(model, parameters, trials, decks.pay, rng, options=DECKS)
    return played.assign(best=np.array(DECKS)[decks.best])


def draw_population(
    n_people: int, seed: int | np.random.Generator = 0, shape: str = "L"
) -> pd.DataFrame:
    """Parameters of `dynamic_rate` with the means and SDs of the controls in Hernaus et al. (2018).

    The distribution of beta is not published: `shape` is "L" (lognormal) or "U" (U-shaped).
    """
    rng = np.random.default_rng(seed)

    def scaled_beta(mean: float, sd: float, low: float, high: float) -> np.ndarray:
        share = (mean - low) / (high - low)
        count = share * (1 - share) * ((high - low) / sd) ** 2 - 1
        return low + (high - low) * rng.beta(share * count, (1 - share) * count, n_people)

    def lognormal(mean: float, sd: float) -> np.ndarray:
        variance = np.log1p((sd / mean) ** 2)
        return rng.lognormal(np.log(mean) - variance / 2, np.sqrt(variance), n_people)

    width = max(2, len(str(n_people)))
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{number:0{width}}" for number in range(1, n_people + 1)],
            "alpha1": scaled_beta(0.68, 0.25, 0.01, 0.9),
            "beta": scaled_beta(3.77, 4.03, 0.01, 10)
            if shape == "U"
            else lognormal(3.77, 4.03).clip(0.01, 10),
            "gamma": lognormal(1.76, 0.69),
        }
    )
