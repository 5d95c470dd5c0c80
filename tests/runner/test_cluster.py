"""A real dask scheduler with two worker processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from runner.synthetic import source

from slhlab import ToolError
from slhlab.campaign import Execution, tvla
from slhlab.runner import cluster
from slhlab.traces import open_traces

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self.start("dask_scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.workers = [
            self.start("dask_worker", self.address, "--no-nanny", "--nthreads", "1") for _ in range(2)
        ]
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)

    def start(self, program, *arguments):
        settings = {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s",  # how long a dead worker is tried
        }
        process = subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.{program}", *arguments, *LOOPBACK],
            cwd=self.folder,
            env=os.environ | settings,
            stderr=subprocess.DEVNULL,
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process


def kill_at_first_checkpoint(process, out):
    """Return a source whose last trace waits until the process is dead."""
    gate = out.with_suffix(".killed")

    def kill():
        try:
            wait_until((out / "checkpoint.npz").exists)
            process.kill()
            process.wait()
        finally:
            gate.touch()

    threading.Thread(target=kill).start()
    return source(10_000, noise=3, pause=0.03, gate=(9_999, str(gate)))


def test_a_cluster_gives_the_same_bits_as_one_worker_whatever_dies(tmp_path, cli, no_plots):
    """One test, since starting a cluster is slow and each step leaves less of it."""

    def same_t(first, second):
        return (tmp_path / first / "t.npy").read_bytes() == (tmp_path / second / "t.npy").read_bytes()

    with ExitStack() as stack:
        running = Cluster(tmp_path, stack)
        remote = Execution(scheduler=running.address, checkpoint_seconds=0)

        experiment = ["--target", "accel", "--traces", 600, "--noise", 2]
        for name, where in (("local", ["--workers", 1]), ("remote", ["--scheduler", running.address])):
            assert cli("tvla", *experiment, *where, "--out", tmp_path / name).status == 0
            assert cli("capture", *experiment, *where, "--out", tmp_path / f"{name}.zarr").status == 0
        assert same_t("local", "remote")
        with open_traces(tmp_path / "local.zarr") as local, open_traces(tmp_path / "remote.zarr") as stored:
            assert np.array_equal(local.read(), stored.read())

        with pytest.raises(ToolError, match="the cable came loose"):
            tvla(source(100, fail_at=50), tmp_path / "failing", remote)

        tvla(source(10_000, noise=3), tmp_path / "expected", Execution(1))
        slow = kill_at_first_checkpoint(running.workers[0], tmp_path / "lost-worker")
        assert tvla(slow, tmp_path / "lost-worker", remote).assessment.n_traces == 10_000
        assert running.workers[0].poll() is not None
        assert same_t("expected", "lost-worker")

        slow = kill_at_first_checkpoint(running.scheduler, tmp_path / "lost-scheduler")
        with pytest.raises(ToolError, match="lost the scheduler"):
            tvla(slow, tmp_path / "lost-scheduler", remote)
    tvla(source(10_000, noise=3), tmp_path / "lost-scheduler")
    assert same_t("expected", "lost-scheduler")


def test_a_scheduler_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ToolError, match="no dask scheduler answers"):
            tvla(source(100), tmp_path, Execution(scheduler=address))


@pytest.mark.parametrize(
    ("call", "error", "status"),
    [
        ("nthreads", OSError("Timed out trying to connect"), "running"),
        ("submit", Exception("Client is closed"), "closed"),
    ],
)
def test_a_scheduler_that_dies_between_two_shards(tmp_path, monkeypatch, call, error, status):
    client = mock.Mock(status=status, **{"nthreads.return_value": {}, f"{call}.side_effect": error})
    monkeypatch.setattr(distributed, "Client", lambda *_, **__: client)
    with pytest.raises(ToolError, match="lost the scheduler"):
        tvla(source(100), tmp_path, Execution(scheduler="never used"))


def test_dask_is_not_installed(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ToolError, match=r"slhlab\[cluster\]"):
        tvla(source(100), tmp_path, Execution(scheduler="never used"))
