"""Plots keep what matters, and reports treat text as text."""

import re

import numpy as np

from slhlab.analysis import TTest
from slhlab.analysis.figures import Growth, embed, keep_peaks, plot_growth, plot_t
from slhlab.analysis.statistics.verdict import Milestone, assess
from slhlab.report.page import Badge, Facts, Link, Report, Section, Table, Text


def test_thinning_keeps_lone_peaks_of_either_sign():
    t = np.random.default_rng(0).standard_normal(3_000_001)
    peaks = [0, 1_234_567, 1_234_568, 3_000_000]
    t[peaks] = 9, -8, 8, -np.inf
    kept = keep_peaks(t)
    assert len(kept) <= 3000
    assert set(peaks) <= set(kept.tolist())


def test_the_plot_shows_the_true_count_the_peak_and_an_infinite_t():
    labels = np.arange(1234) % 2
    traces = np.random.default_rng(0).integers(0, 9, (1234, 4000))
    traces[:, 77] += 3 * labels
    traces[:, 3000] = labels
    test = TTest()
    test.update(traces, labels)
    found = assess(test)
    (axes,) = plot_t(found).axes
    lines = {line.get_label(): line for line in axes.lines}
    assert found.t[77] in lines["1,234 traces"].get_ydata()
    assert lines["infinite t"].get_xdata().tolist() == [3000]
    assert lines[f"critical value ±{found.critical_value:.2f}"].get_ydata()[0] == found.critical_value
    assert axes.get_ylim()[0] < lines["infinite t"].get_ydata()[0] < found.t[77]


def test_growth_is_drawn_for_zero_and_infinite_t():
    for peak in (0.0, np.inf):
        canvas = plot_growth([Growth("run", [Milestone(4, peak, 9999.0)])])
        assert embed(canvas, "").source.startswith("data:image/svg+xml")
        low, high = canvas.axes[0].get_ylim()
        assert low < canvas.axes[0].lines[0].get_ydata()[0] < high


def test_text_stays_text():
    text = '<script>alert("{{ 7 * 7 }}")</script>'
    blocks = [
        Text(text),
        Facts({text: text}),
        Table([text], [[text], [Badge(text, "bad")], [Link(text, text)]], text),
    ]
    page = Report(text, text, "bad", text, {text: text}, [Section(text, blocks)], [text], text).html()
    assert "<script" not in page
    assert "{{ 7 * 7 }}" in page


def test_numbers_are_formatted_and_aligned():
    table = Table(["name", "value"], [["a", np.int64(12345)], ["b", -np.inf], ["c", 0.001234], ["d", None]])
    page = Report("", "", "good", "", sections=[Section("", [table])]).html()
    assert re.findall(r'<td class="number">(.*?)</td>', page) == ["12,345", "-∞", "0.00123", "\N{EN DASH}"]


def test_a_trace_of_one_sample_shows_in_its_plot():
    test = TTest()
    test.update(np.arange(40.0)[:, None], np.arange(40) % 2)
    (axes,) = plot_t(assess(test)).axes
    low, high = axes.get_xlim()
    assert axes.lines[0].get_marker() == "."
    assert [tick for tick in axes.get_xticks() if low <= tick <= high] == [0]
