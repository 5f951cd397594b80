"""Group tests on a table of effects: region betas, model parameters or behavioural measures."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from trialwise.errors import InputError, as_list, listing, require
from trialwise.group.calibration import Calibration, calibrated
from trialwise.group.cell_tests import Plan, run_tests
from trialwise.group.effect_cells import KEYS, OUTLIER_RULES, Cell, split_cells
from trialwise.group.hypotheses import Groups, Hypothesis, list_hypotheses
from trialwise.group.predictors import index_people
from trialwise.group.rows import Row
from trialwise.labels import Difference

TEST_COLUMNS = [
    "test",
    "groups",
    "n",
    "estimate",
    "ci_low",
    "ci_high",
    "statistic",
    "df",
    "p",
    "p_corrected",
    "df_numerator",
    "effect_size",
    "by",
    "note",
]
COLUMNS = [*KEYS, *TEST_COLUMNS]

# By contrast, or by analysis and contrast.
Calibrations = Mapping[str, Calibration | None] | Mapping[tuple[str, str], Calibration | None]


def compare_groups(
    effects: pd.DataFrame,
    participants: pd.DataFrame | None = None,
    by: str | Sequence[str] = (),
    *,
    covariates: str | Sequence[str] = (),
    correlate: str | Sequence[str] = (),
    within: str | None = None,
    equal_variance: bool = False,
    outliers: str | None = None,
    zscore: bool = False,
    tests: str | Sequence[str] = (),
    plain: bool = True,
    calibration: Calibrations | Calibration | None = None,
) -> pd.DataFrame:
    """Test effects against zero, between groups and against other measures.

    All tests are two-sided. With variances, each person weighs 1 / (their own variance + the
    variance between people), and the statistic is Knapp and Hartung's [1]_. Groups keep their own
    residual variances [2]_. People who lack a value that a test needs are left out of that test.

    Parameters
    ----------
    effects : pandas.DataFrame
        The columns `participant_id` and `effect`, and any of `analysis`, `contrast` and `roi`,
        whose combinations are tested apart. With `variance` the tests are precision-weighted.
        Where a column `in_family` is false, the region is left out of the correction.
    participants : pandas.DataFrame or None, default=None
        `participant_id`, and the columns that the other arguments name. It is joined by id. By
        default those columns are taken from `effects`.
    by : str or sequence of str, default=()
        The column of groups, or several that are each tested in turn.
    covariates : str or sequence of str, default=()
        Columns to adjust for. Numbers get a slope, and text gets a mean for each level.
    correlate : str or sequence of str, default=()
        Columns to regress the effects on and to correlate them with, in everyone and in each
        group of the first of `by`.
    within : str or None, default=None
        A column of `effects` with repeated levels, such as sessions. Each level is tested, and so
        is each difference between two.
    equal_variance : bool, default=False
        Pool the groups' variances, in place of Welch's tests.
    outliers : {"sd", "iqr"} or None, default=None
        Leave out effects beyond 2.5 SDs from the mean, or 2.5 interquartile ranges from the
        quartiles.
    zscore : bool, default=False
        Z-score the effects over people, for every test but those against zero.
    tests : str or sequence of str, default=()
        The kinds to make, of "one_sample", "two_sample", "anova" and "regression". By default all.
    plain : bool, default=True
        Add the unweighted tests and the correlations where there are weighted tests.
    calibration : calibration, dict or None, default=None
        For effects that are slopes on a fitted signal: that signal's calibration, such as a fit's
        `alpha_calibration`. For several contrasts give ``{contrast: calibration}``, or
        ``{(analysis, contrast): calibration}``. The weighted comparisons of groups then allow for
        the signal being fitted better in one of them.

    Returns
    -------
    pandas.DataFrame
        A row for each test, with these columns.

        - `analysis`, `contrast`, `roi`: as in `effects`.
        - The column named by `within`, if any: the level, or "first - second".
        - `test`: "one_sample", "paired" (the mean difference between two levels), "two_sample",
          "anova", "regression", "pearson" or "spearman". Beside a weighted test, the unweighted
          one is called ``<test>_plain``.
        - `groups`: "all" for everyone, a group, "first - second", or the groups of an ANOVA. A
          group that is itself called "all" appears as "all (<its column>)".
        - `n`: the number of people.
        - `estimate`, `ci_low`, `ci_high`: the mean, difference, slope or correlation, and its
          95 % confidence interval.
        - `statistic`, `df`, `p`: t, or F for an ANOVA, its degrees of freedom and its p-value.
        - `p_corrected`: Bonferroni's, over regions, pairs of groups and pairs of levels.
        - `df_numerator`: of an ANOVA.
        - `effect_size`: Cohen's d, partial eta squared for an ANOVA, or the partial correlation.
        - `by`: the column of groups, or the predictor of a regression or correlation.
        - `note`: why a test could not be made or corrected, or that it was calibrated.

    Raises
    ------
    InputError
        If a column or a participant is missing, or someone has an effect twice.

    See Also
    --------
    compare_maps : The same tests at every voxel.

    References
    ----------
    .. [1] Knapp, G. and Hartung, J. (2003). Improved tests for a random effects meta-regression
       with a single covariate. Statistics in Medicine, 22, 2693-2710.
    .. [2] Welch, B. L. (1947). The generalization of "Student's" problem when several different
       population variances are involved. Biometrika, 34, 28-35.

    Examples
    --------
    >>> import pandas as pd
    >>> from trialwise import compare_groups
    >>> betas = pd.DataFrame(
    ...     {
    ...         "participant_id": range(8),
    ...         "group": ["control"] * 4 + ["patient"] * 4,
    ...         "effect": [0.9, 1.1, 1.4, 0.6, 0.1, 0.5, -0.2, 0.4],
    ...     }
    ... )
    >>> compare_groups(betas, by="group")[["test", "groups", "n", "estimate", "p"]].round(3)
             test             groups  n  estimate      p
    0  one_sample                all  8       0.6  0.014
    1  one_sample            control  4       1.0  0.010
    2  one_sample            patient  4       0.2  0.295
    3  two_sample  control - patient  8       0.8  0.013
    """
    by = as_list(by)
    covariates = as_list(covariates)
    correlate = as_list(correlate)
    predictors = [*by, *covariates, *correlate]
    require("column of effects called", ["participant_id", "effect", *as_list(within)], effects)
    require("rule for outliers called", as_list(outliers), OUTLIER_RULES)
    if participants is None:
        participants = effects.filter(["participant_id", *predictors]).drop_duplicates()
    effects = effects.assign(**{key: None for key in KEYS if key not in effects})
    cells = list(split_cells(effects, within, outliers))
    calibrations = _calibration_of_each(cells, calibration)

    @cache
    def hypotheses_for(ids: tuple[str, ...]) -> list[Hypothesis]:
        people = index_people(participants, ids, predictors)
        return list_hypotheses(people, by, covariates, correlate, equal_variance, as_list(tests))

    # Most cells have the same people and calibration, and calibrating is the slow step.
    plans: dict[tuple[tuple[str, ...], int], list[Plan]] = {}
    results = []
    for cell, own in zip(cells, calibrations, strict=True):
        key = (cell.ids, id(own))
        if key not in plans:
            hypotheses = hypotheses_for(cell.ids)
            plans[key] = [_plan(hypothesis, cell.ids, own) for hypothesis in hypotheses]
        for plan in plans[key]:
            rows = run_tests(cell, plan, zscore, plain)
            results += [_Tested(cell, plan.plain, row) for row in rows]
    return _tabulate(results, within)


def _calibration_of_each(
    cells: list[Cell], calibration: Calibrations | Calibration | None
) -> list[Calibration | None]:
    if not calibration:
        return [None for _ in cells]
    if any(cell.variances is None for cell in cells):
        raise InputError(
            "`calibration` applies to weighted tests. Give the effects' `variance` too."
        )
    contrasts = dict.fromkeys(cell.contrast for cell in cells)
    if not isinstance(calibration, Mapping):
        if len(contrasts) > 1:
            raise InputError(
                f"say which of {listing(contrasts)} follows {calibration.signal}, as in "
                "calibration={contrast: calibration}."
            )
        return [calibration for _ in cells]
    given: dict[Hashable, Calibration | None] = dict(calibration.items())
    pairs = dict.fromkeys((cell.analysis, cell.contrast) for cell in cells)
    require("contrast to calibrate called", given, [*contrasts, *pairs])
    return [given.get((cell.analysis, cell.contrast), given.get(cell.contrast)) for cell in cells]


def _plan(hypothesis: Hypothesis, ids: Sequence[str], calibration: Calibration | None) -> Plan:
    signal = calibration.signal if calibration else None
    return Plan(hypothesis, calibrated(hypothesis, ids, calibration), signal)


class _Family(NamedTuple):
    """What the tests that are corrected together share: all but their region and their pairs."""

    analysis: Hashable
    contrast: Hashable
    test: str
    by: str | None
    groups: Groups | None  # None for any pair of groups
    level: Hashable  # None for any pair of levels


class _Tested(NamedTuple):
    """The result of testing a hypothesis in a cell."""

    cell: Cell
    hypothesis: Hypothesis
    row: Row

    @property
    def family(self) -> _Family:
        cell, hypothesis, row = self
        groups = None if hypothesis.groups.difference else hypothesis.groups
        level = None if isinstance(cell.level, Difference) else cell.level
        return _Family(cell.analysis, cell.contrast, row["test"], hypothesis.by, groups, level)

    @property
    def p(self) -> float:
        return self.row.get("p", np.nan)


def _tabulate(results: list[_Tested], within: str | None) -> pd.DataFrame:
    """The table of tests, with Bonferroni's correction for the number in each family."""
    family_sizes = Counter(
        result.family for result in results if result.cell.in_family and not np.isnan(result.p)
    )
    rows = []
    for result in results:
        row = {**_labels(result.cell, within), **result.row}
        if result.cell.in_family:
            row["p_corrected"] = np.minimum(result.p * family_sizes[result.family], 1)
        else:
            row["note"] = "overlaps the seed; not corrected"
        rows.append(row)
    return pd.DataFrame(rows, columns=[*KEYS, *as_list(within), *TEST_COLUMNS])


def _labels(cell: Cell, within: str | None) -> dict[str, object]:
    """A cell's keys as the table of effects gave them, with a difference of levels as text."""
    labels = {"analysis": cell.analysis, "contrast": cell.contrast, "roi": cell.roi}
    if within:
        labels[within] = str(cell.level) if isinstance(cell.level, Difference) else cell.level
    return {name: value for name, value in labels.items() if value is not None}
