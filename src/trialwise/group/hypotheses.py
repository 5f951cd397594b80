"""Which tests a sample allows, as linear models. Tables and maps share them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from trialwise.errors import InputError, require
from trialwise.group.predictors import code_covariates, find_groups
from trialwise.labels import Difference

Test = Literal["one_sample", "two_sample", "anova", "regression"]
EVERYONE = "all"  # as outputs name the whole sample


@dataclass(frozen=True)
class Groups:
    """Whom a test is about: some of the groups in a column of participants, or else everyone."""

    column: str | None = None
    names: tuple[str, ...] = ()

    @property
    def difference(self) -> Difference | None:
        """The first minus the second, if there are two."""
        return Difference(*self.names) if len(self.names) == 2 else None

    def __str__(self) -> str:
        if not self.names:
            return EVERYONE
        if self.names == (EVERYONE,):  # a group of that name must not pass for the whole sample
            return f"{EVERYONE} ({self.column})"
        if self.difference:
            return str(self.difference)
        return ", ".join(self.names)


class Attenuation(NamedTuple):
    """How slopes on an estimated signal relate to those on the true one. See `calibration`.

    Errors are relative to the mean effect.
    """

    gain: np.ndarray  # (people,)
    own_variance: np.ndarray  # (people,)
    shared_error: np.ndarray  # (directions, people), whose outer products sum to a covariance


@dataclass(frozen=True)
class Hypothesis:
    """That a contrast of a linear model's coefficients is zero.

    Attributes
    ----------
    by : the column of groups, or for a regression the predictor.
    rows : the positions of the n people who take part.
    design : (n, p). Its first columns mark the groups, after the predictor of a regression.
    contrast : (q, p).
    variance_groups : (n,). People with the same number share a residual variance.
    rival : another model of the same people, which must find the effect too.
    """

    test: Test
    groups: Groups
    by: str | None
    rows: np.ndarray
    design: np.ndarray
    contrast: np.ndarray
    variance_groups: np.ndarray
    attenuation: Attenuation | None = None
    rival: Hypothesis | None = None

    @property
    def members(self) -> np.ndarray:
        """Who is in each variance group, as ones and zeros: shape (variance groups, n)."""
        return (np.unique(self.variance_groups)[:, None] == self.variance_groups).astype(float)

    @property
    def is_testable(self) -> bool:
        """Whether every coefficient and every variance can be estimated."""
        n, p = self.design.shape
        if n <= p or self.members.sum(axis=1).min() < 2:
            return False
        return np.linalg.matrix_rank(self.design) == p

    def with_covariate(self, values: np.ndarray) -> Hypothesis:
        """The same hypothesis, adjusted for one more column: a value for each of its people."""
        design = np.c_[self.design, values - values.mean()]
        return replace(self, design=design, contrast=_with_zeros(self.contrast, 1))


def list_hypotheses(
    people: pd.DataFrame,
    by: Sequence[str] = (),
    covariates: Sequence[str] = (),
    correlate: Sequence[str] = (),
    equal_variance: bool = False,
    kinds: Sequence[str] = (),
) -> list[Hypothesis]:
    """Means of everyone and of each group, differences of two, ANOVAs of more, and regressions.

    Covariates are centred. People who lack a value that a test needs are left out of it.
    Regressions are made in everyone, and in each group of the first of `by`. `kinds` keeps only
    some of the tests.
    """
    require("kind of test called", kinds, get_args(Test))
    planner = _Planner(people, covariates, equal_variance)
    found = [planner.mean(Groups(), planner.is_complete)]
    for column in by:
        found += planner.tests_of_groups(column)
    for predictor in correlate:
        found += planner.regressions(predictor, by[0] if by else None)
    return [hypothesis for hypothesis in found if not kinds or hypothesis.test in kinds]


class _Planner:
    """Builds the linear models for one sample and its covariates."""

    def __init__(
        self, people: pd.DataFrame, covariates: Sequence[str], equal_variance: bool
    ) -> None:
        self._people = people
        self._covariates = covariates
        self._equal_variance = equal_variance
        self.is_complete = people[list(covariates)].notna().all(axis=1).to_numpy()

    def mean(self, groups: Groups, is_member: np.ndarray) -> Hypothesis:
        """That the mean of these people is zero."""
        return self._model("one_sample", groups, groups.column, [is_member], np.ones((1, 1)))

    def tests_of_groups(self, column: str) -> Iterator[Hypothesis]:
        """Each group's mean, each difference between two, and the ANOVA of three or more."""
        members = find_groups(self._people[column], self.is_complete)
        for name, is_member in members.items():
            yield self.mean(Groups(column, (name,)), is_member)
        for first, second in combinations(members, 2):
            pair = Groups(column, (first, second))
            cells = [members[first], members[second]]
            yield self._model("two_sample", pair, column, cells, np.array([[1.0, -1.0]]))
        if len(members) > 2:
            groups = Groups(column, tuple(members))
            differences = np.diff(np.eye(len(members)), axis=0)
            yield self._model("anova", groups, column, list(members.values()), differences)

    def regressions(self, predictor: str, column: str | None) -> Iterator[Hypothesis]:
        """That the slope on a predictor is zero, in everyone and in each of a column's groups."""
        if not is_numeric_dtype(self._people[predictor]):
            raise InputError(
                f"{predictor} holds text, so nothing can be correlated with it. Use it in `by`."
            )
        x = self._people[predictor].to_numpy(float)
        samples = {Groups(): self.is_complete}
        if column is not None:
            for name, is_member in find_groups(self._people[column], self.is_complete).items():
                samples[Groups(column, (name,))] = is_member
        for groups, is_member in samples.items():
            cell = is_member & np.isfinite(x)
            intercept = self._model("regression", groups, predictor, [cell], np.zeros((1, 1)))
            if len(intercept.rows):
                values = x[intercept.rows]
                design = np.c_[values - values.mean(), intercept.design]
                yield replace(intercept, design=design, contrast=np.eye(1, design.shape[1]))

    def _model(
        self,
        test: Test,
        groups: Groups,
        by: str | None,
        cells: Sequence[np.ndarray],
        contrast: np.ndarray,
    ) -> Hypothesis:
        """A contrast of the means of some cells, each given as who is in it, with covariates."""
        rows = np.flatnonzero(self.is_complete & np.any(cells, axis=0))
        indicators = np.array(cells)[:, rows].T
        # A column cannot be adjusted for in a test of that very column.
        adjusted_for = [name for name in self._covariates if name != by]
        covariates = code_covariates(self._people.iloc[rows][adjusted_for])
        cell_numbers = indicators.argmax(axis=1)
        return Hypothesis(
            test,
            groups,
            by,
            rows,
            design=np.c_[indicators, covariates],
            contrast=_with_zeros(contrast, covariates.shape[1]),
            variance_groups=np.zeros_like(rows) if self._equal_variance else cell_numbers,
        )


def _with_zeros(contrast: np.ndarray, n_columns: int) -> np.ndarray:
    """The contrast for a design that has gained some columns."""
    return np.pad(contrast, [(0, 0), (0, n_columns)])
