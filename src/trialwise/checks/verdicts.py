"""Group tests of the robustness refits, and a verdict on each check."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from trialwise.behavior.signals import Signal
from trialwise.checks.kinds import EVERYONE, Check, Role, describe_effect
from trialwise.checks.rules import RULES, Evidence, Result, Ruling, Tested
from trialwise.glm.plan import Plan
from trialwise.group.effects import KEYS, compare_groups

NUMBERS = ["n", "estimate", "ci_low", "ci_high", "statistic", "df", "p"]
COLUMNS = [*KEYS, "check", "term", *NUMBERS, "result", "verdict"]
HIGH_VIF = 10  # the usual rule of thumb


@dataclass(frozen=True)
class Verdict:
    """One check of one contrast.

    Attributes
    ----------
    roi : str or None
        None if the check does not depend on the region.
    doubts : tuple of str
        The tests that a failure bears on: EVERYONE for the mean, or differences of groups.
    has_effect : bool
        Whether the main fit's mean effect in the region is significant.
    """

    analysis: str
    contrast: str
    roi: str | None
    check: Check
    result: Result
    sentence: str
    doubts: tuple[str, ...] = ()
    has_effect: bool = False


class Judgement(NamedTuple):
    """robustness.tsv, and its verdicts in the same order."""

    table: pd.DataFrame
    verdicts: list[Verdict]


class _Judged(NamedTuple):
    verdict: Verdict
    numbers: pd.DataFrame


def judge(
    refits: pd.DataFrame,
    betas: pd.DataFrame,
    people: pd.DataFrame,
    by: str | None,
    plan: Plan,
    signals: Mapping[str, Signal],
) -> Judgement:
    """Judge everyone's refits and region betas. Effects count at an uncorrected p."""
    modulators = {
        (name, contrast): term.modulator
        for name, analysis in plan.items()
        for term, contrast in analysis.names.items()
        if term.modulator
    }
    is_modulator = pd.MultiIndex.from_frame(betas[["analysis", "contrast"]]).isin(list(modulators))
    slopes = betas[is_modulator].dropna(subset="effect")
    judged = list(_judge_collinearity(betas))
    if len(slopes):
        tests = pd.concat([_test_refits(refits), _test_scales(slopes, people, by)])
        judged += _judge_effects(tests, modulators, signals)
    judged.sort(key=lambda item: list(Check).index(item.verdict.check))
    tables = [
        numbers.assign(check=str(x.check), result=str(x.result), verdict=x.sentence)
        for x, numbers in judged
    ]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return Judgement(table.reindex(columns=COLUMNS), [item.verdict for item in judged])


def _per_person(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sessions that were analysed apart, averaged."""
    grouped = table.groupby(["participant_id", *keys], sort=False, as_index=False)
    means = grouped[["effect", "variance"]].mean()
    return means.assign(variance=means["variance"] / grouped.size()["size"])


def _test_refits(refits: pd.DataFrame) -> pd.DataFrame:
    """The weighted mean of each refitted effect."""
    keys = [*KEYS, "check", "role", "subject"]
    effects = _per_person(refits.dropna(subset="effect"), keys)
    cells = effects[keys].drop_duplicates().reset_index(drop=True)
    cell_number = effects.groupby(keys, sort=False).ngroup()
    numbered = effects[["participant_id", "effect", "variance"]].assign(contrast=cell_number)
    tests = compare_groups(numbered, plain=False).set_index("contrast")
    return cells.join(tests[NUMBERS])


def _test_scales(betas: pd.DataFrame, people: pd.DataFrame, by: str | None) -> pd.DataFrame:
    """The mean and the differences of groups, on both scales."""
    per_sd = betas.assign(effect=betas["effect"] * betas["modulator_sd"].fillna(1))
    scales = {
        Role.RAW: _per_person(betas, KEYS),
        Role.Z_SCORED: _per_person(per_sd, KEYS).drop(columns="variance"),
    }
    tables = []
    for role, effects in scales.items():
        tests = compare_groups(effects, people, by or (), plain=False)
        is_mean = tests["by"].isna()
        tests["subject"] = tests["groups"].mask(is_mean, EVERYONE)
        wanted = tests[is_mean | (tests["test"] == "two_sample")]
        tables.append(wanted.assign(check=Check.SCALE, role=role))
    return pd.concat(tables)


def _judge_effects(
    tests: pd.DataFrame, modulators: Mapping[tuple[str, str], str], signals: Mapping[str, Signal]
) -> Iterator[_Judged]:
    main_fits = tests[(tests["role"] == Role.RAW) & (tests["subject"] == EVERYONE)]
    cells = main_fits[KEYS].itertuples(index=False, name=None)
    main = dict(zip(cells, _as_tested(main_fits), strict=True))
    for key, rows in tests.dropna(subset="p").groupby([*KEYS, "check"], sort=False):
        analysis, contrast, roi, check = key
        if (analysis, contrast, roi) not in main:
            continue
        direction = main[analysis, contrast, roi].direction
        column = modulators[analysis, contrast]
        parts = signals[column].parts if column in signals else None
        tested = _as_tested(rows)
        ruling = RULES[check](Evidence(column, parts, direction, tested))
        verdict = Verdict(analysis, contrast, roi, Check(check), *ruling, has_effect=direction != 0)
        terms = [describe_effect(test.role, test.subject, column) for test in tested]
        yield _Judged(verdict, rows.assign(term=terms))


def _as_tested(rows: pd.DataFrame) -> list[Tested]:
    columns = (rows[name] for name in Tested._fields)
    return [Tested(*values) for values in zip(*columns, strict=True)]


def _judge_collinearity(betas: pd.DataFrame) -> Iterator[_Judged]:
    """For every contrast of every design. These do not depend on the region."""
    unit = betas.columns.intersection(["participant_id", "session"])
    cells = betas.dropna(subset="vif").groupby(["analysis", "contrast"], sort=False)
    for (analysis, contrast), rows in cells:
        designs = rows.drop_duplicates(unit)
        vif = designs["vif"]
        sentence = (
            f"Other regressors inflate its variance {vif.median():.1f} times in the median "
            f"participant, and over {HIGH_VIF} times in {(vif > HIGH_VIF).sum()} of {len(vif)}."
        )
        if vif.median() > HIGH_VIF:
            ruling = Ruling(Result.FAIL, sentence, (EVERYONE,))
        else:
            ruling = Ruling(Result.PASS, sentence)
        estimates = {
            "median VIF": vif.median(),
            "largest VIF": vif.max(),
            "median efficiency": designs["efficiency"].median(),
        }
        numbers = pd.DataFrame(estimates.items(), columns=["term", "estimate"])
        yield _Judged(
            Verdict(analysis, contrast, None, Check.COLLINEARITY, *ruling),
            numbers.assign(analysis=analysis, contrast=contrast, n=len(vif)),
        )
