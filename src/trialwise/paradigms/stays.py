"""Whether people repeat a choice, after a win and after a loss."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.behavior.layout import Layout


class Stays(NamedTuple):
    """One learner's pairs of adjacent trials that both had a choice and its outcome."""

    second: np.ndarray  # the position of each pair's second trial
    stayed: np.ndarray
    after_win: np.ndarray
    after_loss: np.ndarray


def share_of(hits: np.ndarray) -> float:
    """NaN if there are no trials."""
    return hits.mean() if len(hits) else np.nan


def find_stays(rows: pd.DataFrame, wins: pd.Series) -> Stays:
    """`wins` is 1 for a win, 0 for a loss, and NaN where there are no such things."""
    choice = rows["choice"].to_numpy(object)
    counts = (rows["choice"].notna() & rows["reward"].notna()).to_numpy()
    first = np.flatnonzero(counts[:-1] & counts[1:])
    outcome = wins.to_numpy()[first]
    return Stays(first + 1, choice[first + 1] == choice[first], outcome == 1, outcome == 0)


def find_wins(trials: pd.DataFrame, layout: Layout) -> pd.Series:
    """1 for a win and 0 for a loss. NaN throughout a condition in which nobody met both."""
    rewards = trials["reward"]
    wins = (rewards > _largest_loss(rewards.dropna())).astype(float).where(rewards.notna())
    met_both = wins.groupby([trials[key] for key in layout.keys]).transform("nunique") > 1
    if not layout.fit_by:
        return wins if met_both.any() else wins * np.nan
    return wins.where(met_both.groupby([trials[key] for key in layout.fit_by]).transform("any"))


def _largest_loss(rewards: pd.Series) -> float:
    """The worse of two outcomes; among more, nothing gained or, if all are gains, the median."""
    if rewards.nunique() <= 2:
        return rewards.min()
    if rewards.min() <= 0:
        return 0
    return rewards.median()
