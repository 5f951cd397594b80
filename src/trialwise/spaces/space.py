"""Where the columns of a participant's data are: the interface that stages work through."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

Cleaner = Callable[[np.ndarray], np.ndarray]  # removes nuisance from series (volumes, columns)


@dataclass(frozen=True)
class RegionSeries:
    """Regions' series over the retained volumes of all runs.

    Attributes
    ----------
    series : DataFrame
        A column for each region, NaN where too little of it is covered.
    extent : DataFrame
        A row for each region, with `n_voxels` and `coverage`.
    eigenvariates : DataFrame
        A column for each region whose first eigenvariate was asked for.
    """

    series: pd.DataFrame
    extent: pd.DataFrame
    eigenvariates: pd.DataFrame = field(default_factory=pd.DataFrame)

    def seed(self, name: str, summary: str) -> np.ndarray:
        """A region's series as a seed. One without voxels is its own eigenvariate."""
        if summary == "eigenvariate" and name in self.eigenvariates:
            return self.eigenvariates[name].to_numpy()
        return self.series[name].to_numpy()


class Space(ABC):
    """The retained volumes of one model's runs. Nothing is read until it is asked for.

    The defaults suit a space whose columns are the regions themselves.
    """

    has_voxels: ClassVar[bool] = False

    @abstractmethod
    def average_regions(self) -> RegionSeries:
        """Each region's mean series, scaled as the model wants it."""

    def overlaps(self) -> dict[str, list[str]]:
        """For each region, those that are known to share data with it."""
        return {}

    def eigenvariates(self, regions: Sequence[str], clean: Cleaner) -> pd.DataFrame:
        """The first principal component of each of these regions that has several columns."""
        return pd.DataFrame()

    def memory_needed(self) -> float:
        """The most bytes that reading and fitting take."""
        return 0

    def close(self) -> None:
        """Let go of what was read."""
        return
