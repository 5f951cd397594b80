"""Turn plots into SVG text."""

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Sizes in inches.
SMALL = (4.3, 3.0)
WIDE = (8.6, 2.2)
BRAIN = (8.6, 3.0)
# The axes' left, bottom, width and height. Fitting margins to the labels would draw twice.
FRAMES = {SMALL: (0.19, 0.17, 0.78, 0.73), WIDE: (0.2, 0.21, 0.79, 0.76), BRAIN: (0, 0.08, 1, 0.9)}
FRAME_BESIDE_LEGEND = (0.09, 0.13, 0.58, 0.83)
STYLE = {
    "font.size": 9,
    "svg.hashsalt": "trialwise",
    "svg.fonttype": "none",
    "font.sans-serif": ["Arial", "Helvetica", "DejaVu Sans"],
}


def to_svg(plot: Callable[[Axes], Any], size: tuple[float, float]) -> str:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(size, dpi=110)
        plot(figure.add_axes(FRAMES.get(size, FRAME_BESIDE_LEGEND)))
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def data_uri(content: str | bytes, kind: str = "svg+xml") -> str:
    encoded = base64.b64encode(content.encode() if isinstance(content, str) else content)
    return f"data:image/{kind};base64,{encoded.decode()}"
