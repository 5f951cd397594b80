"""Mixed ANOVAs of scores that repeat within people."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from trialwise.group.hypotheses import EVERYONE
from trialwise.group.repeated import mixed_anova


def mixed_anovas(
    scores: pd.DataFrame, factor: str, people: pd.DataFrame, groupings: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Rows of tests on scores (participants, levels of `factor`), for each grouping in turn."""
    if scores.shape[1] < 2:
        return
    indexed = people.set_index("participant_id").reindex(scores.index)
    for by in groupings or [None]:  # type: ignore[list-item]
        groups = indexed[by] if by else pd.Series(EVERYONE, scores.index)
        complete = scores.notna().all(axis=1) & groups.notna()
        if not complete.any():
            continue
        names = {"within": factor, "between": by, "interaction": f"{by} x {factor}"}
        effects = mixed_anova(scores[complete].to_numpy(float), groups[complete].to_numpy(str))
        for effect, row in effects.items():
            yield {"test": "mixed_anova", "groups": names[effect], "by": by, **row}
