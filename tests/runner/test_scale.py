"""Campaigns give the same t however they are run, interrupted or resumed, in bounded memory."""

import errno
import json
import os
import random
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from runner import synthetic
from runner.synthetic import LEAKING_SAMPLE, Synthetic, source
from scipy import stats

from slhlab import InputError, ToolError
from slhlab.campaign import Execution, capture, tvla
from slhlab.capture import session
from slhlab.runner import budget
from slhlab.runner.folder import OutputFolder
from slhlab.traces import open_traces


def spawn(command, out, **settings):
    arguments = [sys.executable, synthetic.__file__, command, out, json.dumps(settings)]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "started\n"
    return process


def peak_memory(command, out, **settings):
    return int(spawn(command, out, checkpoint_seconds=5, **settings).communicate()[0])


def test_a_campaign_equals_scipy_on_its_traces_at_every_milestone(tmp_path, no_plots):
    made = source(2345)
    result = tvla(made, tmp_path)
    batch = made.acquire(made.backend, range(2345))

    def welch(n):
        traces, labels = batch.traces[:n, :32], batch.labels[:n]
        return stats.ttest_ind(traces[labels == 0], traces[labels == 1], equal_var=False).statistic

    np.testing.assert_allclose(np.load(tmp_path / "t.npy"), [*welch(2345), *[0] * 32], atol=1e-9)
    assert [point.n_traces for point in result.growth][-4:] == [1000, 1500, 2000, 2345]
    for point in result.growth:
        assert point.max_abs_t == pytest.approx(np.abs(welch(point.n_traces)).max())
    assert [leak.peak for leak in result.assessment.leaks] == [LEAKING_SAMPLE]


@pytest.mark.parametrize(("noise", "order"), [(0, 1), (5.5, 1), (5.5, 3)])
def test_workers_change_no_bit(tmp_path, no_plots, noise, order):
    for workers in (1, 2, 5):
        tvla(source(7777, noise=noise), tmp_path / str(workers), Execution(workers), order=order)
    for name in ("t.npy", "result.json"):
        assert len({(tmp_path / workers / name).read_bytes() for workers in "125"}) == 1


@pytest.mark.parametrize("noise", [0, 5.5])
def test_an_extended_campaign_equals_a_direct_one(tmp_path, no_plots, noise):
    tvla(source(777, noise=noise), tmp_path / "a")
    extended = tvla(source(3000, noise=noise, fail_at=776), tmp_path / "a")
    direct = tvla(source(3000, noise=noise), tmp_path / "b")
    tolerance = 1e-11 if noise else 0
    np.testing.assert_allclose(extended.assessment.t, direct.assessment.t, rtol=0, atol=tolerance)
    np.testing.assert_allclose(extended.growth, direct.growth, rtol=0, atol=tolerance)


def test_sigkill_at_random_moments_loses_and_repeats_nothing(tmp_path, no_plots):
    moments, progress = random.Random(1), [0]
    checkpoint = tmp_path / "killed" / "checkpoint.npz"
    for limit in (9_000, 18_000, 27_000, 36_000):
        stamp = checkpoint.stat().st_mtime_ns if checkpoint.exists() else None
        gate = (limit, str(tmp_path / "never"))
        with spawn("tvla", tmp_path / "killed", traces=40_000, noise=2.0, pause=0.04, gate=gate) as process:
            while process.poll() is None and (
                not checkpoint.exists() or checkpoint.stat().st_mtime_ns == stamp
            ):
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.3))
            process.kill()
        with np.load(checkpoint) as arrays:
            progress.append(json.loads(str(arrays["checkpoint"]))["done"])
    assert progress == sorted(set(progress))
    assert progress[-1] < 40_000
    for name in ("killed", "unbroken"):
        tvla(source(40_000, noise=2.0), tmp_path / name)
    for name in ("t.npy", "result.json"):
        assert (tmp_path / "killed" / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()


def test_a_failed_capture_keeps_its_good_traces_and_resumes(tmp_path):
    with pytest.raises(ToolError, match="cable"):
        capture(source(3000, fail_at=1700), tmp_path)
    with open_traces(tmp_path) as traces:
        assert traces.n_traces == 1536
    made = source(3000, fail_at=1000)
    assert capture(made, tmp_path).n_traces == 3000
    expected = source(3000).acquire(Synthetic(), range(3000))
    with open_traces(tmp_path) as traces:
        assert np.array_equal(traces.read(), expected.traces)
        assert np.array_equal(traces.field("labels"), expected.labels)
    with pytest.raises(InputError, match="already holds 3,000"):
        capture(source(10), tmp_path)


def test_memory_does_not_grow_with_traces(tmp_path):
    few, many = (peak_memory("tvla", tmp_path / str(n), traces=n, n_samples=20_000) for n in (2000, 20_000))
    assert many - few < 30e6  # the traces would take 720 MB


@pytest.mark.parametrize(
    ("order", "noise"), [(1, 0), *(pytest.param(*case, marks=pytest.mark.long) for case in [(3, 0), (3, 2)])]
)
def test_whole_signatures_fit_in_the_memory_that_was_stated(tmp_path, capfd, order, noise):
    peak = peak_memory("tvla", tmp_path, traces=200, n_samples=3_000_000, order=order, noise=noise)
    stated = 1e9 * float(re.search(r"([\d.]+) GB of memory", capfd.readouterr().err)[1])
    assert stated / 2 < peak < stated
    assert order > 1 or stated < 2e9


def test_the_cost_is_stated_and_too_much_is_refused(tmp_path, monkeypatch, capsys, no_plots):
    tvla(source(100), tmp_path / "fits", Execution(2))
    assert re.search(r"100 traces of 64 samples, with 2 workers: about \d+ s, 3", capsys.readouterr().err)
    with pytest.raises(ToolError, match="of disk space"):
        capture(source(2**32, n_samples=3_000_000), tmp_path / "set")
    assert not (tmp_path / "set").exists()
    monkeypatch.setattr(budget, "available_memory", lambda: 10**9)
    with pytest.raises(ToolError, match=r"of memory, but 1\.0 GB is available"):
        tvla(source(100, n_samples=3_000_000), tmp_path / "large", Execution(8))


def test_fewer_workers_are_chosen_where_memory_is_short(tmp_path, monkeypatch, capsys, no_plots):
    monkeypatch.setattr(session, "available_memory", lambda: 0)
    tvla(source(100), tmp_path)
    assert "with 1 worker" in capsys.readouterr().err


def test_an_instrument_is_never_shared_among_workers(tmp_path, no_plots):
    with pytest.raises(InputError, match="is one device"):
        tvla(source(100, simulated=False), tmp_path, Execution(2))
    assert not tvla(source(100, simulated=False), tmp_path).provenance.simulated


def test_a_short_batch_from_a_device_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(
        Synthetic, "acquire", lambda self, inputs, advance: np.ones((len(inputs), 63), np.uint16)
    )
    with pytest.raises(ToolError, match="returned the shape"):
        tvla(source(100), tmp_path)


@pytest.mark.parametrize("writes_that_succeed", [0, 1, 2, 3])
def test_a_full_disk_damages_no_earlier_result(tmp_path, monkeypatch, no_plots, writes_that_succeed):
    tvla(source(100), tmp_path)
    names = ("t.npy", "result.json", "report.html")
    before = [(tmp_path / name).stat().st_ino for name in names]
    allowed = iter(range(writes_that_succeed))

    def fsync(descriptor):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        tvla(source(200), tmp_path, Execution(checkpoint_seconds=1e9))
    assert [(tmp_path / name).stat().st_ino for name in names] == before
    assert not list(tmp_path.glob(".*.partial"))
    assert tvla(source(200), tmp_path).assessment.n_traces == 200


def test_a_second_run_on_a_folder_is_refused(tmp_path):
    with OutputFolder(tmp_path, "tvla", {}), pytest.raises(InputError, match="in use"):
        tvla(source(100), tmp_path)
