"""The look of every plot, and the plots of a t-test."""

import base64
import io
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from numpy.typing import NDArray

from slhlab.analysis.statistics.planning import NoiseCurve
from slhlab.analysis.statistics.verdict import Assessment, Milestone
from slhlab.report.page import Figure

INK, MUTED, GRID = "#1c2430", "#5b6675", "#e6eaf0"
BLUE, RED, GREEN, AMBER, PURPLE = "#2563a8", "#c2362b", "#1f8a62", "#c98413", "#7a51a8"
_TINTS = ("#dfe7f3", "#f3e9d6")
_COLUMNS = 1500
_DOTTED = 100  # samples. A line alone would leave a trace of one sample invisible
_LETTERS_ACROSS = 120


def new_figure(x_label: str, y_label: str, height: float = 3.2) -> tuple[Canvas, Axes]:
    """A plot as wide as a report."""
    canvas = Canvas(figsize=(10, height), layout="constrained")
    axes = canvas.add_subplot()
    axes.set_xlabel(x_label, color=MUTED)
    axes.set_ylabel(y_label, color=MUTED)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.tick_params(which="both", colors=MUTED, labelsize=9)
    axes.grid(color=GRID, linewidth=0.8)
    axes.set_axisbelow(True)
    return canvas, axes


def legend(axes: Axes, columns: int = 5) -> None:
    """Above the plot, where it hides no peak."""
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize=9, borderpad=0
    )


def embed(canvas: Canvas, caption: str, for_phones: bool = False) -> Figure:
    """Turn a plot into a block of a report. The same plot always gives the same bytes.

    `for_phones` draws it a second time, narrow enough to be read without scrolling.
    """
    wide = _data_uri(canvas)
    if not for_phones:
        return Figure(wide, caption)
    canvas.set_size_inches(4, 3.6)
    legend(canvas.axes[0], columns=2)
    for axis in (canvas.axes[0].xaxis, canvas.axes[0].yaxis):
        if axis.get_scale() == "log":
            axis.set_major_locator(ticker.LogLocator())
    return Figure(wide, caption, _data_uri(canvas))


def _data_uri(canvas: Canvas) -> str:
    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "slhlab", "path.simplify": False}):
        canvas.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def keep_peaks(values: NDArray[np.float64], columns: int = _COLUMNS) -> NDArray[np.intp]:
    """The indices to draw: the lowest and the highest value in each of `columns` equal stretches."""
    if len(values) <= 2 * columns:
        return np.arange(len(values))
    edges = np.linspace(0, len(values), columns + 1).astype(int)
    stretches = [(start, values[start:stop]) for start, stop in pairwise(edges)]
    extremes = {start + int(at) for start, part in stretches for at in (part.argmin(), part.argmax())}
    return np.array(sorted(extremes), np.intp)


def _ceiling(values: NDArray[np.float64], at_least: float) -> float:
    """Where to draw an infinite value: a little above every finite one."""
    return 1.15 * float(np.abs(values[np.isfinite(values)]).max(initial=at_least))


class Band(NamedTuple):
    """A labelled stretch of samples."""

    name: str
    start: int
    stop: int


def _draw_bands(axes: Axes, bands: Sequence[Band], n_samples: int) -> None:
    for index, (name, start, stop) in enumerate(bands):
        axes.axvspan(start - 0.5, stop - 0.5, color=_TINTS[index % 2], alpha=0.45, linewidth=0, zorder=0)
        letters = _LETTERS_ACROSS * (stop - start) / n_samples
        if label := next(
            (text for text in (name, name.removeprefix("Layer ")) if len(text) <= letters), None
        ):
            place = axes.get_xaxis_transform()
            axes.text(
                (start + stop - 1) / 2, 0.02, label, transform=place, ha="center", fontsize=8, color=INK
            )


def _count_samples(axes: Axes) -> None:
    axes.margins(x=0.005)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")


def plot_t(
    assessment: Assessment, x_label: str = "Sample", height: float = 3.2, bands: Sequence[Band] = ()
) -> Canvas:
    """t against time, with the critical value."""
    t, critical = assessment.t, assessment.critical_value
    shown = keep_peaks(t)
    ceiling = _ceiling(t, critical)
    drawn = np.clip(t[shown], -ceiling, ceiling)
    canvas, axes = new_figure(x_label, f"t (order {assessment.order})", height)
    axes.axhspan(-critical, critical, color=GREEN, alpha=0.07, linewidth=0)
    style = ".-" if len(t) <= _DOTTED else "-"
    axes.plot(shown, drawn, style, color=BLUE, linewidth=0.8, label=f"{assessment.n_traces:,} traces")
    axes.axhline(critical, color=RED, linewidth=1, linestyle="--", label=f"critical value ±{critical:,.2f}")
    axes.axhline(-critical, color=RED, linewidth=1, linestyle="--")
    infinite = np.isinf(t[shown])
    over = (np.abs(drawn) > critical) & ~infinite
    for chosen, marker, label in ((over, ".", "leak"), (infinite, "D", "infinite t")):
        if chosen.any():
            axes.plot(shown[chosen], drawn[chosen], marker, color=RED, markersize=4, label=label)
    axes.set_ylim(-(1.2 if bands else 1.05) * ceiling, 1.05 * ceiling)
    _draw_bands(axes, bands, len(t))
    _count_samples(axes)
    legend(axes)
    return canvas


def plot_snr(snr: NDArray[np.float64], x_label: str) -> Canvas:
    canvas, axes = new_figure(x_label, "SNR", 2.4)
    shown = keep_peaks(snr)
    axes.plot(shown, np.minimum(snr[shown], _ceiling(snr, 0) or 1), color=PURPLE, linewidth=0.8)
    _count_samples(axes)
    return canvas


def plot_pairs(t: NDArray[np.float64], first: int, critical: float, label: str) -> Canvas:
    """A map of a bivariate test whose first sample is `first`."""
    canvas, axes = new_figure(label, label, 5.5)
    size = np.minimum(np.abs(t), _ceiling(t, critical))
    ends = (first - 0.5, first + len(t) - 0.5)
    image = axes.imshow(size, "Blues", vmin=0, vmax=critical, origin="lower", extent=(*ends, *ends))
    canvas.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label="|t|").outline.set_visible(False)
    # Markers, since one leaking pair may be smaller than a pixel.
    rows, columns = np.nonzero(size > critical)
    axes.plot(
        columns + first, rows + first, "s", color=RED, markersize=max(2, 330 / len(t)), mew=0, rasterized=True
    )
    axes.grid(False)
    return canvas


def plot_noise_sweep(curves: Sequence[NoiseCurve], x_label: str) -> Canvas:
    """Traces to detection against noise. A run without a leak gives only a lower bound."""
    canvas, axes = new_figure(x_label, "Traces to detection", 3.4)
    for index, curve in enumerate(curves):
        colour = (BLUE, AMBER, GREEN, PURPLE)[index % 4]
        if curve.points:
            width = 1.2 + 0.8 * (len(curves) - 1 - index)  # so that equal curves do not hide each other
            noises, traces = zip(*curve.points, strict=True)
            axes.plot(noises, traces, "o-", color=colour, lw=width, markersize=2.3 + width, label=curve.name)
        else:
            label = f"{curve.name}: more than {curve.n_traces:,}"
            axes.axhline(curve.n_traces, color=colour, linestyle="--", linewidth=1.2, label=label)
    least = min((noise for curve in curves for noise, _ in curve.points if noise), default=1)
    axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.4)
    axes.set_yscale("log")
    axes.set_xlim(left=min(noise for curve in curves for noise, _ in curve.points) - 0.1 * least)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.12g}")
    legend(axes)
    return canvas


class Growth(NamedTuple):
    label: str
    milestones: Sequence[Milestone]


def plot_growth(runs: Sequence[Growth]) -> Canvas:
    """The largest |t| against the number of traces. Each run's critical value is dashed."""
    canvas, axes = new_figure("Traces", "max |t|", 3.0)
    for index, (label, milestones) in enumerate(runs):
        colour = (BLUE, AMBER, GREEN, PURPLE)[index % 4]
        counts, peaks, critical = np.array(milestones).T
        ceiling = _ceiling(peaks, critical[-1])
        width = 1.2 + 0.9 * (len(runs) - 1 - index)  # a later run may lie exactly on an earlier one
        heights = np.clip(peaks, 0.1, ceiling)
        axes.plot(counts, heights, "o-", color=colour, linewidth=width, markersize=width + 2.3, label=label)
        if np.isinf(peaks).any():
            infinite = counts[np.isinf(peaks)]
            axes.plot(
                infinite, np.full(len(infinite), ceiling), "D", color=RED, markersize=5, label="infinite t"
            )
        alone = len(runs) == 1
        axes.plot(
            counts,
            critical,
            "_--" if len(counts) == 1 else "--",
            color=RED if alone else colour,
            linewidth=1,
            label="critical value" if alone else None,
        )
    # With a handful of traces the critical value is enormous, and would flatten everything else.
    peaks = np.array([each.max_abs_t for run in runs for each in run.milestones])
    top = 1.4 * _ceiling(peaks, 2 * max(run.milestones[-1].critical_value for run in runs))
    axes.set(xscale="log", yscale="log", ylim=(max(0.08, min(1.0, 0.8 * peaks.min())), top))
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 2000 * low else (1,), numticks=20))
        axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
        axis.set_minor_formatter(ticker.NullFormatter())
    legend(axes)
    return canvas
