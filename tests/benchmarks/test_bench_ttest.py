"""The benchmark runs and reports. No test depends on a time."""

import sys
from importlib.util import find_spec

import pytest

from slhlab.benchmarks.ttest import bench_ttest


@pytest.mark.skipif(not find_spec("scalib"), reason="SCALib is not installed")
def test_scalib_agrees_and_stays_out_of_this_process(monkeypatch):
    monkeypatch.delitem(sys.modules, "scalib", raising=False)  # another test may have imported it
    rows = bench_ttest([(2000, 500)], repeats=1)
    assert [row.order for row in rows] == [1, 2, 3]
    assert all(row.ratio == pytest.approx(row.rate / row.scalib_rate) for row in rows)
    assert "scalib" not in sys.modules


def test_without_scalib_there_is_no_ratio(tmp_path, monkeypatch):
    (tmp_path / "scalib.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (row,) = bench_ttest([(2000, 500)], [1], 1)
    assert (row.rate > 0, row.scalib_rate, row.ratio) == (True, None, None)
