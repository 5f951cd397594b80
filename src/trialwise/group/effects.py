"""Group tests on a table of effects: region betas, model parameters or behavioural measures."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from trialwise.errors import InputError, as_list, listing, require
from trialwise.group.calibration import Calibration, calibrated, rescale
from trialwise.group.hypotheses import Hypothesis, index_people, list_hypotheses
from trialwise.group.linear import evaluate, precision_weights, weighted_fit
from trialwise.group.sample import correlations

KEYS = ["analysis", "contrast", "roi"]
COLUMNS = [
    *KEYS,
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
]
COLUMNS += ["df_numerator", "effect_size", "by", "note"]
OUTLIER_REACH = 2.5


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
    calibration: Mapping[Any, Calibration] | Calibration | None = None,
) -> pd.DataFrame:
    """Test effects against zero, between groups and against other measures, corrected over regions.

    Parameters
    ----------
    effects : `participant_id` and `effect`, and any of `analysis`, `contrast` and `roi`. With `variance`, the
        tests are precision-weighted, and the unweighted ones are added as `<test>_plain`. Where a column
        `in_family` is false, the region is left out of the correction.
    participants : `participant_id` and the columns named here. By default they are taken from `effects`.
    by : the column of groups, or several that are each tested in turn.
    covariates : columns to adjust for.
    correlate : columns to regress the effects on and to correlate them with, in everyone and in each group.
    within : a column of `effects` with repeated levels, such as sessions. Each level is tested, and each difference.
    equal_variance : pool the groups' variances, in place of Welch's tests.
    outliers : leave out effects beyond 2.5 "sd" of the mean, or 2.5 "iqr" of the quartiles.
    zscore : z-score the effects over people for every test but those against zero.
    tests : the kinds to make, such as "two_sample"; by default all.
    plain : false leaves out the unweighted tests where there are weighted ones.
    calibration : a fit's `alpha_calibration`, if the effects are slopes on its alpha(t); or {contrast:
        calibration}. The weighted comparisons of groups then allow for alpha being fitted better in one of them.
    """
    groupings, covariates, correlate = as_list(by), as_list(covariates), as_list(correlate)
    require(
        "column of effects called", ["participant_id", "effect", *as_list(within)], effects.columns
    )
    require("rule for outliers called", as_list(outliers), ["sd", "iqr"])
    keys, needed = [*KEYS, *as_list(within)], [*groupings, *covariates, *correlate]
    if participants is None:
        participants = effects.filter(["participant_id", *needed]).drop_duplicates()
    effects = effects.assign(
        **{key: None for key in KEYS if key not in effects}, is_difference=False
    )
    if (twice := effects.duplicated(["participant_id", *keys])).any():
        names = listing(effects.loc[twice, "participant_id"].unique())
        raise InputError(
            f"{names} have an effect twice. Keep one each, or name the repeated column as `within`."
        )
    effects = effects[np.isfinite(effects["effect"].astype(float))].sort_values(
        "participant_id", kind="stable"
    )
    if within:
        effects = pd.concat([effects, *_differences(effects, within)])
    calibrations, rows = _check_calibrations(calibration, effects), []
    planned: dict[tuple, list[Hypothesis]] = {}
    for key, cell in effects.groupby(keys, sort=False, dropna=False):
        cell = cell[~_is_outlier(cell["effect"].to_numpy(float), outliers)]
        if (ids := tuple(cell["participant_id"])) not in planned:
            people = index_people(participants, list(ids), needed)
            planned[ids] = list_hypotheses(
                people, groupings, covariates, correlate, equal_variance, as_list(tests)
            )
        labels = dict(
            zip(keys, key, strict=True),
            in_family="in_family" not in cell or cell["in_family"].all(),
        )
        own = calibrations.get(key[:2], calibrations.get(key[1], calibrations.get(None)))
        if (ids, id(own)) not in planned:
            planned[ids, id(own)] = [
                calibrated(hypothesis, ids, own) for hypothesis in planned[ids]
            ]
        rows += [
            labels | row
            for row in _test_all(cell, planned[ids], planned[ids, id(own)], zscore, plain)
        ]
    return _correct(
        pd.DataFrame(rows, columns=[*COLUMNS[:3], *as_list(within), *COLUMNS[3:], "in_family"]),
        within,
    )


def _check_calibrations(calibration: Any, effects: pd.DataFrame) -> Mapping[Any, Calibration]:
    """Calibrations by contrast, by (analysis, contrast), or under None for the only contrast."""
    if calibration and "variance" not in effects:
        raise InputError(
            "`calibration` applies to weighted tests. Give the effects' `variance` too."
        )
    if isinstance(calibration, Mapping):
        require(
            "contrast to calibrate called",
            calibration,
            {*effects["contrast"], *zip(effects["analysis"], effects["contrast"], strict=True)},
        )
        return calibration
    if calibration and effects["contrast"].nunique() > 1:
        raise InputError(
            'say which contrast follows alpha, as in calibration={"outcome_x_alpha": fit.alpha_calibration}.'
        )
    return {None: calibration}


def _differences(effects: pd.DataFrame, within: str) -> Iterator[pd.DataFrame]:
    """Each person's difference between each two levels."""
    for (first, one), (second, other) in combinations(effects.groupby(within), 2):
        pair = one.merge(other, on=["participant_id", *KEYS], suffixes=("", "_other"))
        pair = pair.assign(
            effect=pair["effect"] - pair["effect_other"],
            is_difference=True,
            **{within: f"{first} - {second}"},
        )
        for name in {"variance"} & set(pair):
            pair[name] += pair[f"{name}_other"]
        yield pair[one.columns]


def _is_outlier(values: np.ndarray, rule: str | None) -> np.ndarray:
    if rule is None or len(values) < 3:
        return np.zeros(len(values), bool)
    low, high = np.percentile(values, [25, 75]) if rule == "iqr" else [values.mean()] * 2
    reach = OUTLIER_REACH * (high - low if rule == "iqr" else values.std(ddof=1))
    return (values < low - reach) | (values > high + reach)


def _correct(table: pd.DataFrame, within: str | None) -> pd.DataFrame:
    """Bonferroni, over the regions, the pairs of groups and the pairs of repeated levels."""
    inside, test = table.pop("in_family").astype(bool), table["test"].astype(str)
    family = [
        table["analysis"],
        table["contrast"],
        test,
        table["by"],
        table["groups"].mask(test.str.startswith("two_")),
    ]
    if within:
        family.append(table[within].mask(table[within].astype(str).str.contains(" - ")))
    p = table["p"].astype(float).where(inside)
    corrected = (p * p.groupby(family, dropna=False).transform("count")).clip(upper=1)
    return table.assign(
        p_corrected=corrected, note=table["note"].where(inside, "overlaps the seed; not corrected")
    )


def _test_all(
    cell: pd.DataFrame,
    hypotheses: list[Hypothesis],
    weighted: list[Hypothesis],
    zscore: bool,
    plain: bool,
) -> Iterator[dict[str, Any]]:
    effects = cell[["effect"]].to_numpy(float)
    variances = cell[["variance"]].to_numpy(float) if "variance" in cell else None
    if variances is not None and not (variances > 0).all():
        raise InputError(
            "every effect needs a positive `variance`. Without that column the tests are unweighted."
        )
    for hypothesis, adjusted in zip(hypotheses, weighted, strict=True):
        y, name = effects[hypothesis.rows], hypothesis.test
        unit = effects.std(ddof=1) if zscore and name != "one_sample" and len(effects) > 1 else 1
        name = "paired" if name == "one_sample" and cell["is_difference"].iloc[0] else name
        base = {"test": name, "groups": hypothesis.groups, "by": hypothesis.by, "n": len(y)}
        if not hypothesis.is_testable:
            yield base | {"note": "too few participants, or predictors that do not vary apart"}
        elif np.ptp(y) <= 1e-12 * np.abs(y).max():
            yield base | {"note": "everyone has the same value"}
        else:
            if variances is not None and adjusted.is_testable:
                note = (
                    {}
                    if adjusted is hypothesis
                    else {"note": "calibrated for how well alpha is fitted in each group"}
                )
                yield (
                    base
                    | note
                    | _statistics(
                        *rescale(y / unit, variances[hypothesis.rows] / unit**2, adjusted), adjusted
                    )
                )
            if variances is not None and not plain:
                continue
            if name == "regression":
                yield from (
                    base | row
                    for row in correlations(hypothesis.design[:, 0], y, hypothesis.design[:, 1:])
                )
            yield (
                base
                | {"test": name if variances is None else f"{name}_plain"}
                | _statistics(y / unit, None, hypothesis)
            )


def _statistics(
    y: np.ndarray, variances: np.ndarray | None, hypothesis: Hypothesis
) -> dict[str, float]:
    design, equal, q = hypothesis.design, np.ones_like(y), len(hypothesis.contrast)
    weights = equal if variances is None else precision_weights(y, variances, design)
    result = evaluate(y, weights, hypothesis)
    estimate, statistic, df = result.estimate[0], result.statistic[0], result.df[0]
    row = {"statistic": statistic, "df": df, "p": result.p[0]}
    if q > 1:
        return row | {"df_numerator": q, "effect_size": q * statistic / (q * statistic + df)}
    margin = result.error[0] * stats.t.ppf(0.975, df)
    sd = np.sqrt((weighted_fit(y, equal, design)[0] ** 2).sum() / (len(y) - design.shape[1]))
    size = (
        statistic / np.hypot(statistic, df**0.5)
        if hypothesis.test == "regression"
        else estimate / (sd or np.nan)
    )
    return row | {
        "estimate": estimate,
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
        "effect_size": size,
    }
