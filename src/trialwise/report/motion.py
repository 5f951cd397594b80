"""A participant's head motion as a small SVG. matplotlib would slow the first level."""

import numpy as np
import pandas as pd

WIDTH = 600
HEIGHT = 70
HIGHEST_LINE = 1  # mm; where the dashed line stands if the limit is higher


def motion_svg(motion: pd.DataFrame, limit: float) -> str:
    """Framewise displacement over all runs, with the limit dashed and censored volumes shaded."""
    line = min(limit, HIGHEST_LINE)  # half way up
    step = WIDTH / len(motion)
    x = (np.arange(len(motion)) + 0.5) * step
    displacement = motion["displacement"].fillna(0).to_numpy()
    y = HEIGHT * (1 - np.clip(displacement / (2 * line), 0, 1))
    trace = " ".join(f"{across:.1f},{down:.0f}" for across, down in zip(x, y, strict=True))

    def verticals(volumes: pd.Series) -> str:
        return "".join(f"M{across:.1f} 0V{HEIGHT}" for across in x[volumes.to_numpy()])

    censored = verticals(motion["censored"])
    run_starts = verticals(motion["run"].diff() > 0)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" fill="none" '
        'font-family="sans-serif">'
        f'<path d="{censored}" stroke="#f0c08a" stroke-width="{max(step, 1):.1f}"/>'
        f'<path d="{run_starts}" stroke="#bbb"/>'
        f'<path d="M0 {HEIGHT / 2}H{WIDTH}" stroke="#777" stroke-dasharray="4 4"/>'
        f'<polyline points="{trace}" stroke="#0072b2" stroke-width="0.8"/>'
        f'<text x="2" y="{HEIGHT / 2 - 3}" font-size="11" fill="#333">{line:g} mm</text></svg>'
    )
