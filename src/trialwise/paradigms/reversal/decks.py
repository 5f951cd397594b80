"""The three-deck task of Hernaus et al. (2018), and people to play it."""

from itertools import permutations

import numpy as np
import pandas as pd

from trialwise.behavior.layout import Layout
from trialwise.behavior.models.catalog import ModelLike, make_model
from trialwise.behavior.simulation import simulate_trials

DECKS = ("A", "B", "C")
WIN_PROBABILITIES = np.array(list(permutations([0.9, 0.5, 0.1])))  # (deals, decks)
BEST = WIN_PROBABILITIES.argmax(axis=1)
NEEDED = 8  # choices of the best deck that end a stage
OUT_OF = 9


class ThreeDecks:
    """The decks in each row of a trial table. They are dealt anew when a stage ends.

    `person` numbers the rows' players from 0, in rising order. `rewards` are those for a win and
    a loss.
    """

    def __init__(
        self, person: np.ndarray, rewards: tuple[float, float], rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self._rewards = rewards
        self._start = np.searchsorted(person, person)
        self._stop = np.searchsorted(person, person, "right")
        self._deal = rng.integers(len(BEST), size=person.max() + 1)[person]
        self._correct = np.zeros(len(person), bool)  # within the current stage

    @property
    def best(self) -> np.ndarray:
        return BEST[self._deal]

    def pay(self, rows: np.ndarray, deck: np.ndarray) -> np.ndarray:
        won = self._rng.random(len(rows)) < WIN_PROBABILITIES[self._deal[rows], deck]
        self._correct[rows] = deck == BEST[self._deal[rows]]
        recent = rows[:, None] - np.arange(OUT_OF)
        was_correct = self._correct[recent.clip(0)] & (recent >= self._start[rows, None])
        ends_stage = was_correct.sum(axis=1) >= NEEDED
        for row, old in zip(rows[ends_stage], deck[ends_stage], strict=True):
            self._deal[row + 1 : self._stop[row]] = self._rng.choice(np.flatnonzero(old != BEST))
            self._correct[self._start[row] : row + 1] = False
        return np.where(won, *self._rewards)


def criterion_trials(correct: np.ndarray) -> list[int]:
    """The trials on which one person meets the criterion that ends a stage."""
    total = [0, *np.cumsum(correct).tolist()]
    found = []
    stage_start = 0
    for trial in range(len(correct)):
        first = max(trial + 1 - OUT_OF, stage_start)
        if total[trial + 1] - total[first] >= NEEDED:
            found.append(trial)
            stage_start = trial + 1
    return found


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
    """Simulate the three-deck task.

    The decks win 90, 50 and 10 % of the time. Once the best has been chosen on 8 of the last 9
    trials, another becomes the best.

    Parameters
    ----------
    parameters : pandas.DataFrame
        A row for each `participant_id`, with a column for each of the model's parameters.
    model : str, LearningModel or its class, default "dynamic_rate"
        The player.
    n_runs : int, default 4
        Runs for each person. Learning carries on across them.
    n_trials : int, default 40
        Trials in each run.
    miss_rate : float, default 0.02
        The share of trials without an answer.
    rewards : (float, float), default (1, -1)
        For a win and a loss.
    seed : int or numpy.random.Generator, default 0
        For the decks, the misses and the choices.

    Returns
    -------
    pandas.DataFrame
        With `participant_id`, `run`, `trial`, `choice` (A, B or C), `reward` and `best`.

    References
    ----------
    Hernaus et al. (2018). Motivational deficits in schizophrenia relate to abnormalities in
    cortical learning rate signals. Cognitive, Affective, and Behavioral Neuroscience, 18.

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import simulate_decks
    >>> people = pd.DataFrame({"participant_id": range(50), "alpha": 0.5, "gamma": 3})
    >>> trials = simulate_decks(people, "rescorla_wagner", miss_rate=0)
    >>> print(round(trials.query("choice == best")["reward"].eq(1).mean(), 1))
    0.9
    """
    rng = np.random.default_rng(seed)
    levels = [parameters["participant_id"], range(1, n_runs + 1), range(1, n_trials + 1)]
    index = pd.MultiIndex.from_product(levels, names=["participant_id", "run", "trial"])
    schedule = index.to_frame(index=False).assign(choice=DECKS[0], reward=0.0)
    schedule["choice"] = schedule["choice"].mask(rng.random(len(schedule)) < miss_rate)
    decks = ThreeDecks(np.arange(len(schedule)) // (n_runs * n_trials), rewards, rng)
    played = simulate_trials(schedule, make_model(model), parameters, Layout(DECKS), decks.pay, rng)
    return played.assign(best=np.array(DECKS)[decks.best])


def draw_population(
    n_people: int, seed: int | np.random.Generator = 0, shape: str = "L"
) -> pd.DataFrame:
    """Parameters of `dynamic_rate`, with the means and SDs of the paper's controls.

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

    alpha1 = scaled_beta(0.68, 0.25, 0.01, 0.9)
    if shape == "U":
        beta = scaled_beta(3.77, 4.03, 0.01, 10)
    else:
        beta = lognormal(3.77, 4.03).clip(0.01, 10)
    gamma = lognormal(1.76, 0.69)
    width = max(2, len(str(n_people)))
    ids = [f"sub-{number:0{width}}" for number in range(1, n_people + 1)]
    return pd.DataFrame({"participant_id": ids, "alpha1": alpha1, "beta": beta, "gamma": gamma})
