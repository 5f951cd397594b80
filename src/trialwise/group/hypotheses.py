"""Which tests a sample allows, as linear models. Tables and maps share them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from trialwise.errors import InputError, listing, require
from trialwise.labels import Difference

MOST_GROUPS = 12


@dataclass(frozen=True)
class Hypothesis:
    """That `contrast` (q, p) of the coefficients of `design` (n, p) is zero, among the people in `rows`.

    People with the same number in `variance_groups` share a residual variance. `by` is the column of groups, or
    for a regression the predictor, which is the design's first column.
    """

    test: str
    groups: str
    by: str | None
    rows: np.ndarray
    design: np.ndarray
    contrast: np.ndarray
    variance_groups: np.ndarray
    compared: Difference | None = None
    # See `calibration`. The errors are relative to the mean effect.
    gain: np.ndarray | None = None
    own_error: np.ndarray | None = None  # each person's variance
    shared_error: np.ndarray | None = (
        None  # (directions, n), whose outer products sum to a covariance
    )
    rival: "Hypothesis | None" = (
        None  # another model of the same people, which must find the effect too
    )

    @property
    def members(self) -> np.ndarray:
        """Shape (variance groups, n), of ones and zeros."""
        return (np.unique(self.variance_groups)[:, None] == self.variance_groups).astype(float)

    @property
    def is_testable(self) -> bool:
        n, p = self.design.shape
        return (
            n > p and self.members.sum(axis=1).min() > 1 and np.linalg.matrix_rank(self.design) == p
        )


def index_people(
    participants: pd.DataFrame | None, ids: Sequence[str] | pd.Index, columns: Sequence[str]
) -> pd.DataFrame:
    """These columns for these people, joined by id and never by position."""
    if participants is None or not columns:
        require("column of participants called", columns, [])
        return pd.DataFrame(index=ids)
    require("column of participants called", ["participant_id", *columns], participants.columns)
    table = participants.set_index("participant_id")[list(dict.fromkeys(columns))]
    if table.index.has_duplicates:
        raise InputError(
            f"participants lists {listing(table.index[table.index.duplicated()])} twice. Keep one row each."
        )
    if absent := sorted(set(ids) - set(table.index)):
        raise InputError(
            f"participants has no row for {listing(absent)}. Add them, or leave their data out."
        )
    return table.loc[ids]


def list_hypotheses(
    people: pd.DataFrame,
    by: Sequence[str] = (),
    covariates: Sequence[str] = (),
    correlate: Sequence[str] = (),
    equal_variance: bool = False,
    kinds: Sequence[str] = (),
) -> list[Hypothesis]:
    """Means of everyone and of each group, differences between two groups, ANOVAs of more, and regressions.

    Covariates are centred. People who lack a value that a test needs are left out of it. Regressions are made in
    everyone, and in each group of the first of `by`. `kinds` keeps only some of the tests.
    """
    complete = people[list(covariates)].notna().all(axis=1).to_numpy()

    def among(
        test: str, name: str, column: str | None, cells: np.ndarray, contrast: np.ndarray
    ) -> Hypothesis:
        rows = np.flatnonzero(complete & cells.any(axis=0))
        # A column cannot be adjusted for in a test of that very column.
        extra = _encode(people.iloc[rows][[other for other in covariates if other != column]])
        variance_groups = cells[:, rows].argmax(axis=0) * (not equal_variance)
        padded = np.pad(contrast, [(0, 0), (0, extra.shape[1])])
        return Hypothesis(
            test, name, column, rows, np.c_[cells[:, rows].T, extra], padded, variance_groups
        )

    samples = {"all": np.ones(len(people), bool)}
    found = [among("one_sample", "all", None, samples["all"][None], np.ones((1, 1)))]
    for column in by:
        groups = _groups(people[column], complete)
        names, cells = list(groups), np.array(list(groups.values()))
        samples |= groups if column == by[0] else {}
        found += [
            among("one_sample", name, column, cell[None], np.ones((1, 1)))
            for name, cell in groups.items()
        ]
        for i, j in combinations(range(len(names)), 2):
            compared = Difference(names[i], names[j])
            pair = among("two_sample", str(compared), column, cells[[i, j]], np.array([[1.0, -1]]))
            found.append(replace(pair, compared=compared))
        if len(names) > 2:
            found.append(
                among("anova", ", ".join(names), column, cells, np.diff(np.eye(len(names)), axis=0))
            )
    for column in correlate:
        if people[column].dtype.kind not in "fiub":
            raise InputError(
                f"{column} holds text, so nothing can be correlated with it. Use it in `by`."
            )
        x = people[column].to_numpy(float)
        for name, inside in samples.items():
            base = among(
                "regression", name, column, (inside & np.isfinite(x))[None], np.zeros((1, 1))
            )
            if len(base.rows):
                design = np.c_[x[base.rows] - x[base.rows].mean(), base.design]
                found.append(replace(base, design=design, contrast=np.eye(1, design.shape[1])))
    require("kind of test called", kinds, ["one_sample", "two_sample", "anova", "regression"])
    return [hypothesis for hypothesis in found if not kinds or hypothesis.test in kinds]


def _groups(column: pd.Series, complete: np.ndarray) -> dict[str, np.ndarray]:
    label = column.map(group_name, na_action="ignore").to_numpy(object)
    names = sorted(set(label[complete & pd.notna(label)]))
    if len(names) > MOST_GROUPS:
        raise InputError(
            f"{column.name} has {len(names)} different values, too many for groups. Use `correlate` or `split`."
        )
    return {name: label == name for name in names}


def with_covariate(hypothesis: Hypothesis, values: np.ndarray) -> Hypothesis:
    """The same hypothesis, adjusted for one more column (a value for each of its rows)."""
    design = np.c_[hypothesis.design, values - values.mean()]
    return replace(
        hypothesis, design=design, contrast=np.pad(hypothesis.contrast, [(0, 0), (0, 1)])
    )


def group_name(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _encode(covariates: pd.DataFrame) -> np.ndarray:
    """Standardised numbers, with text as indicator columns. What does not vary here is dropped."""
    if covariates.empty:
        return np.empty((len(covariates), 0))
    covariates = covariates.astype(object).infer_objects()
    for name, column in covariates.select_dtypes(exclude=["number", "bool"]).items():
        if (is_number := pd.to_numeric(column, errors="coerce").notna()).mean() > 0.5:
            raise InputError(
                f"the covariate {name} holds numbers as text ({listing(column[~is_number], 3)} besides). Convert it."
            )
    values = pd.get_dummies(covariates, drop_first=True).to_numpy(float)
    values = values[:, np.ptp(values, axis=0) > 0]
    return (values - values.mean(axis=0)) / values.std(axis=0)
