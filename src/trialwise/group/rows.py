"""What a test reports: a row of a table of tests."""

from typing import TypedDict


class Row(TypedDict, total=False):
    """A test fills in the columns that apply to it. `compare_groups` describes them."""

    test: str
    groups: str
    by: str | None
    n: int
    estimate: float
    ci_low: float
    ci_high: float
    statistic: float
    df: float
    df_numerator: float
    epsilon: float  # of the Greenhouse-Geisser correction
    p: float
    effect_size: float
    note: str | None
