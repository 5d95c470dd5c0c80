"""Plain bar and line charts, in the look of the reports."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib import ticker

from slhlab.analysis.figures import AMBER, BLUE, GREEN, INK, PURPLE, RED, embed, legend, new_figure
from slhlab.report.page import Figure

COLOURS = (BLUE, AMBER, GREEN, PURPLE, RED)


def bars(
    series: Mapping[str, Mapping[str, float]], y_label: str, caption: str, number: str = "{:,.0f}"
) -> Figure:
    """Each series has a value for some of the categories. `number` formats the label above a bar."""
    canvas, axes = new_figure("", y_label)
    categories = list(dict.fromkeys(name for values in series.values() for name in values))
    width = 0.8 / len(series)
    for index, ((label, values), colour) in enumerate(zip(series.items(), cycle(COLOURS))):
        shift = (index - (len(series) - 1) / 2) * width
        places = [categories.index(name) + shift for name in values]
        drawn = axes.bar(places, list(values.values()), 0.92 * width, color=colour, label=label)
        axes.bar_label(drawn, fmt=number, fontsize=7.5, color=INK, padding=1)
    axes.set_xticks(range(len(categories)), categories, parse_math=False, fontsize=8.5)
    axes.yaxis.set_major_formatter(lambda value, _: number.format(value))
    axes.grid(False, axis="x")
    axes.margins(x=0.02, y=0.1)
    legend(axes)
    return embed(canvas, caption)


def lines(
    curves: Mapping[str, Mapping[int, float]],
    x_label: str,
    y_label: str,
    caption: str,
    points: Mapping[str, Mapping[int, float]] | None = None,
) -> Figure:
    """Curves over a logarithmic axis. Each of `points` takes the colour of the curve in the same place."""
    canvas, axes = new_figure(x_label, y_label)
    for group, style in ((curves, "-"), (points or {}, "o")):
        for (label, values), colour in zip(group.items(), cycle(COLOURS)):
            axes.plot(*np.array(list(values.items())).T, style, color=colour, markersize=5, label=label)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(
        ticker.LogLocator(subs=(1, 2, 5) if high < 2000 * low else (1,), numticks=20)
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    legend(axes)
    return embed(canvas, caption)
