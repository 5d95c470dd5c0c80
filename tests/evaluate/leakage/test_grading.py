"""Grades the screens on generated captures whose truth is known."""

from collections import Counter

import numpy as np
import pytest
from captures import DEFECTS, case

from slhlab import InputError
from slhlab.analysis import TTest
from slhlab.analysis.statistics.verdict import assess, judge
from slhlab.campaign import tvla_on_set
from slhlab.capture import Batch
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.screening import Screening
from slhlab.evaluate.leakage.univariate import ByClass
from slhlab.targets.provenance import Provenance
from slhlab.traces import open_traces

ROOM_TO_SPARE = 2  # times the critical value
SHARD = 256  # traces


def stored(folder, traces, labels, provenance):
    np.save(folder.with_name("set.npy"), traces)
    with open_traces(folder.with_name("set.npy")) as opened:
        opened.attributes["provenance"] = provenance
        try:
            return str(tvla_on_set(opened, folder, labels, workers=1).verdict)
        except InputError as error:
            assert "in each class" in str(error)
            return "inconclusive"


def live(traces, labels):
    """Each shard has a screen of its own, as in a campaign. No backend could bring its own labels to one."""
    statistic, screen = ByClass(1), Screening(1, True, None)
    for start in range(0, len(traces), SHARD):
        rows = range(start, min(len(traces), start + SHARD))
        batch, part = Batch(rows, traces[rows], labels[rows]), Screening(1, True, None)
        statistic.update(batch)
        part.update(batch)
        screen.merge(part)
    if min(statistic.counts()) < 2:
        return "inconclusive"
    found = judge(statistic.scores())
    measurement = Measurement(traces.shape[1], traces.dtype, {}, Provenance(False), None, live=True)
    doubts = [each for each in screen.doubts(statistic, found, measurement) if each.applies(found.n_over > 0)]
    return "inconclusive" if doubts or not found.max_abs_t else found.verdict


def grade(seeds, folder, **size):
    """For each row of the table, the counts of cases that are right, inconclusive, missed and false."""
    rows = {name: Counter() for name in ("None", *DEFECTS, "Two or three of these", "All")}
    for seed in seeds:
        made, clean = case(seed, **size), TTest()
        clean.update(*made.clean)
        found = assess(clean)
        decided = found.max_abs_t >= ROOM_TO_SPARE * found.critical_value if made.leaks else not found.n_over
        if made.defects and not decided:
            continue
        provenance = {"backend": "scope"} if seed % 3 else {}
        verdict = (
            live(*made.spoilt) if seed % 3 == 2 else stored(folder / str(seed), *made.spoilt, provenance)
        )
        outcome = "inconclusive" if verdict == "inconclusive" else "right"
        if decided and verdict == ("no-leak-detected" if made.leaks else "leak"):
            outcome = "missed" if made.leaks else "false"
            print(f"Case {seed} is {outcome}: {made.defects}")
        name = "Two or three of these" if len(made.defects) > 1 else next(iter(made.defects), "None")
        for row in (name, "All"):
            rows[row].update({"cases": 1, "decided": decided, outcome: 1})
    return rows


def test_a_sample_of_the_cases(tmp_path, no_plots):
    rows = grade(range(100), tmp_path, most_samples=100_000)
    assert rows["All"]["decided"] > 70 and rows["All"]["missed"] == rows["All"]["false"] == 0
    assert rows["None"]["cases"] > 15 and rows["None"]["inconclusive"] == 0


@pytest.mark.long
def test_the_rates(tmp_path, no_plots):
    rows = grade(range(100_000, 103_000), tmp_path)
    for name, row in rows.items():
        share = row["inconclusive"] / row["cases"]
        print(f"| {name} | {row['cases']:,} | {row['missed']} | {row['false']} | {share:.1%} |")
    whole, sound = rows["All"], rows["None"]
    print(f"{whole['decided']:,} cases were decided with room to spare.")
    assert whole["decided"] >= 2000 and whole["missed"] + whole["false"] <= 0.005 * whole["decided"]
    assert sound["inconclusive"] <= 0.03 * sound["cases"]
