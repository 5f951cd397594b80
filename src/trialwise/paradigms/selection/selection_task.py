"""Simulate the instructed probabilistic selection task of Doll et al. (2011)."""

from itertools import combinations

import numpy as np
import pandas as pd

from trialwise.behavior.layout import Layout
from trialwise.behavior.models.catalog import ModelLike, make_model
from trialwise.behavior.simulation import simulate_trials
from trialwise.paradigms.selection.pairs import PROBABILITIES, describe_pairs

CRITERIA = {"AB": 0.65, "CD": 0.6, "EF": 0.5}  # accuracy in a block that ends training
TRAINING_REPEATS = 20  # of each pair in a block
MOST_BLOCKS = 6
TEST_PAIRS = ["".join(pair) for pair in combinations(PROBABILITIES, 2)]
TEST_REPEATS = 6
LAYOUT = Layout(fit_by=["iteration"])
COLUMNS = ["trial", "phase", "block", "offered", "instructed", "choice", "reward", "no_feedback"]


def simulate_selection(
    parameters: pd.DataFrame,
    model: ModelLike = "instructed_bias",
    *,
    n_iterations: int = 2,
    seed: int | np.random.Generator = 0,
) -> pd.DataFrame:
    """Simulate the instructed probabilistic selection task.

    The pairs AB, CD and EF are trained to a criterion. Then every pair is tested without feedback.

    Parameters
    ----------
    parameters : pandas.DataFrame
        A row for each `participant_id`, with a column for each of the model's parameters. The
        option in `instructed` is drawn at random if there is no such column.
    model : str, LearningModel or its class, default "instructed_bias"
        The player.
    n_iterations : int, default 2
        How often the task is played, each time with fresh stimuli.
    seed : int or numpy.random.Generator, default 0
        For the order of pairs, the choices and the rewards.

    Returns
    -------
    pandas.DataFrame
        With `participant_id`, `iteration`, `trial`, `phase` ("train" or "test"), `block`,
        `offered`, `instructed`, `choice`, `reward` and `no_feedback`.

    References
    ----------
    Doll, Hutchison and Frank (2011). Dopaminergic genes predict individual differences in
    susceptibility to confirmation bias. Journal of Neuroscience, 31, 6188-6198.

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import simulate_selection
    >>> people = pd.DataFrame({"participant_id": range(30), "alpha": 0.2, "gamma": 5})
    >>> trials = simulate_selection(people, "rescorla_wagner")
    >>> trials.groupby("choice")["reward"].mean()[["A", "C", "E"]].round(1).tolist()
    [0.8, 0.7, 0.6]
    """
    rng = np.random.default_rng(seed)
    model = make_model(model)
    games = parameters.merge(pd.DataFrame({"iteration": range(1, n_iterations + 1)}), how="cross")
    if "instructed" not in games:
        games["instructed"] = rng.choice(list(PROBABILITIES), len(games))
    chances = np.array(list(PROBABILITIES.values()))

    def pay(rows: np.ndarray, option: np.ndarray) -> np.ndarray:
        return rng.random(len(rows)) < chances[option]

    training = _schedule(games, list(CRITERIA), TRAINING_REPEATS, MOST_BLOCKS, rng)
    training = _until_criterion(simulate_trials(training, model, games, LAYOUT, pay, rng))
    test = _schedule(games, TEST_PAIRS, TEST_REPEATS, 1, rng).assign(block=np.nan)
    trials = pd.concat([training.assign(phase="train"), test.assign(phase="test")])
    trials = trials.sort_index(kind="stable").reset_index(drop=True)
    is_test = (trials["phase"] == "test").to_numpy()
    trials = trials.assign(no_feedback=is_test, trial=trials.groupby(LAYOUT.keys).cumcount() + 1)
    trials = simulate_trials(trials, model, games, LAYOUT, pay, rng, given=~is_test)
    return trials[[*LAYOUT.keys, *COLUMNS]]


def _schedule(
    games: pd.DataFrame, pairs: list[str], repeats: int, n_blocks: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Shuffled blocks for each game, which is the index. Choices and rewards are placeholders."""
    block = np.repeat(pairs, repeats)
    offered = rng.permuted(np.tile(block, (len(games) * n_blocks, 1)), axis=1).ravel()
    rows = games.loc[games.index.repeat(n_blocks * len(block)), [*LAYOUT.keys, "instructed"]]
    return rows.assign(
        block=np.arange(len(rows)) // len(block) % n_blocks + 1,
        offered=offered,
        choice=offered.astype("U1"),
        reward=0.0,
    )


def _until_criterion(training: pd.DataFrame) -> pd.DataFrame:
    """End with the first block, from the second on, in which every uninstructed pair is learnt."""
    rows = describe_pairs(training, PROBABILITIES)
    rows = rows.assign(game=rows.index, margin=rows["correct"] - rows["offered"].map(CRITERIA))
    margins = rows[~rows["with_instructed"]].groupby(["game", "block", "offered"])["margin"].mean()
    met = (margins > -1e-9).groupby(["game", "block"]).all()
    blocks = met.index.to_frame()["block"]
    last = blocks.where(met & (blocks > 1), MOST_BLOCKS).groupby("game").min()
    return training[training["block"].to_numpy() <= last[training.index].to_numpy()]
