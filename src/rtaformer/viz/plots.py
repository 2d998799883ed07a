"""Bar charts with intervals, as SVG."""

from collections.abc import Sequence
from typing import NamedTuple

from rtaformer.viz.pages import fill

WIDTH, LABELS, ROW = 640, 230, 22


class Bar(NamedTuple):
    label: str
    value: float
    error: float = 0.0


def bar_chart(title: str, bars: Sequence[Bar], full: float = 0) -> str:
    """Bars start at zero, and run left for a negative value. The scale reaches at least to `full`."""
    low = min([0, *(bar.value - bar.error for bar in bars)])
    high = max([low + 1e-9, full, *(bar.value + bar.error for bar in bars)])

    def x(value: float) -> float:
        return round(LABELS + (value - low) / (high - low) * (WIDTH - LABELS - 50), 1)

    rows = [
        {
            "bar": bar,
            "y": 44 + ROW * index,
            "end": x(bar.value),
            "low": x(bar.value - bar.error),
            "high": x(bar.value + bar.error),
        }
        for index, bar in enumerate(bars)
    ]
    return fill("bars.svg", title=title, rows=rows, zero=x(0), labels=LABELS, width=WIDTH, height=44 + ROW * len(bars))
