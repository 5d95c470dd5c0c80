"""The model as a campaign's backend: the same results, the checks against the RTL, and `auto`."""

import json
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sim.model.model_support import tiny
from targets.soc.sim_support import altered

from slhlab import ToolError
from slhlab.benchmarks.model import bench_model
from slhlab.campaign import Execution, capture, tvla
from slhlab.capture import Experiment, Source
from slhlab.evaluate.leakage import streaming
from slhlab.evaluate.leakage.accumulate import AccumulateJob
from slhlab.evaluate.leakage.univariate import ByClass
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.model_recorder import ModelRecorder, circuit_hash
from slhlab.traces import open_traces

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def small_pieces(monkeypatch):
    """Streams even short traces, in three or more pieces and in several blocks to a shard."""
    monkeypatch.setattr(streaming, "_FEWEST_SAMPLES", 0)
    monkeypatch.setattr(streaming, "_SAMPLES_IN_A_PIECE", 256)
    calls = []
    pieces = ModelRecorder.pieces
    monkeypatch.setattr(ModelRecorder, "pieces", lambda *arguments: calls.append(1) or pieces(*arguments))
    return calls


@pytest.mark.parametrize(("noise", "order"), [(0, 1), (0, 3), (7.5, 2)])
def test_t_does_not_depend_on_backend_or_workers(tmp_path, monkeypatch, small_pieces, noise, order):
    monkeypatch.setattr("slhlab.evaluate.leakage.accumulate.batch_size", lambda *_: 8)  # as for long traces
    experiment = Experiment("accel", traces=290, noise=noise, backend="verilator")
    expected = tvla(experiment, tmp_path / "rtl", Execution(1), order=order)
    assert not small_pieces
    for workers in (1, 2):
        found = tvla(
            replace(experiment, backend="model"), tmp_path / f"{workers}", Execution(workers), order=order
        )
        assert found.provenance.backend == "model"
        assert np.array_equal(found.assessment.t, expected.assessment.t)
    assert small_pieces


def test_either_backend_extends_the_others_capture(tmp_path):
    experiment = Experiment("masked", traces=21, noise=2, backend="verilator")
    capture(experiment, tmp_path / "rtl.zarr", Execution(1))
    capture(replace(experiment, traces=6), tmp_path / "both.zarr", Execution(1))
    capture(replace(experiment, backend="model"), tmp_path / "both.zarr", Execution(2))
    with open_traces(tmp_path / "rtl.zarr") as expected, open_traces(tmp_path / "both.zarr") as found:
        assert np.array_equal(found.read(0, 21), expected.read(0, 21))


def test_no_whole_traces_are_held():
    source = Source(Experiment("accel", window="0:400000", traces=1, backend="model"))
    job, progress = AccumulateJob(source, {"t": partial(ByClass, 1)}), []
    with source.backend.open() as device:
        tracemalloc.start()
        sums = job.run(device, range(64, 128), progress.append)["t"].state()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert sum(progress) == 64
    assert peak - sum(array.nbytes for array in sums.values()) < 8 * 400_000 * 2


def test_altered_rtl_trips_the_check(tmp_path, cli):
    """The altered core computes the same, and only a few of its flip-flops toggle otherwise."""
    change = ("width_q <= funct3;", "width_q <= is_load ? funct3 : 0;")
    design = altered(tmp_path, "cpu", "rtl", "cpu/cpu_core.sv", *change)
    run = partial(cli, "tvla", "--target", "cpu", "--window", "0:300", "--rtl", design.rtl, "--traces", 20)
    run("--backend", "model", "--out", tmp_path / "model").assert_error(3, "the model differs from the RTL")
    assert not any((tmp_path / "model" / name).exists() for name in ("result.json", "checkpoint.npz"))

    automatic = run("--json", "--out", tmp_path / "auto")
    assert automatic.json["provenance"]["backend"] == "verilator"
    assert "not the RTL that the model was checked against" in automatic.err


@pytest.mark.parametrize("streamed", [False, True])
def test_one_wrong_sample_in_a_resumed_campaign_stops_it(tmp_path, monkeypatch, request, streamed):
    if streamed:
        request.getfixturevalue("small_pieces")
    experiment = Experiment("accel", window="0:700", traces=20, backend="model")
    tvla(experiment, tmp_path, Execution(1))
    record = ModelRecorder._record

    def faulty(self, inputs, start, piece):
        record(self, inputs, start, piece)
        if start + piece.shape[1] == 700:
            piece[:, -1] += 1

    monkeypatch.setattr(ModelRecorder, "_record", faulty)
    with pytest.raises(ToolError, match="sample 699 of trace 24 "):
        tvla(replace(experiment, traces=25), tmp_path, Execution(1))
    assert json.loads((tmp_path / "result.json").read_text())["n_traces"] == 20


@pytest.mark.parametrize(
    ("settings", "backend"),
    [
        ({"target": "masked", "window": "all", "traces": 100}, "model"),
        ({"target": "masked", "window": "all", "traces": 4}, "verilator"),
        ({"target": "masked", "traces": 100_000}, "model"),
        ({"target": "masked", "traces": 100}, "verilator"),
        ({"target": "cpu", "traces": 1000}, "model"),
    ],
)
def test_auto_takes_the_model_where_it_pays(capsys, settings, backend):
    assert Source(Experiment(**settings)).backend.name == backend
    assert "Using Verilator" not in capsys.readouterr().err


def test_only_the_circuit_counts_as_the_rtl(tmp_path):
    shipped = circuit_hash(Design("cpu"))
    software = altered(tmp_path / "a", "cpu", "rtl", "registers.toml", "no_key = 6", "no_key = 7")
    hardware = altered(tmp_path / "b", "cpu", "rtl", "registers.toml", "tap_enable = 16", "tap_enable = 17")
    assert circuit_hash(software) == shipped != circuit_hash(hardware)


def test_single_registers_need_verilator(tmp_path, cli):
    arguments = ("--target", "accel", "--leakage", "weight", "--backend", "model", "--out", tmp_path)
    cli("tvla", *arguments).assert_error(2, "the backend verilator")


def test_bench_rows(monkeypatch):
    monkeypatch.setattr("slhlab.benchmarks.model._FEWEST_CYCLES", 1)
    [row] = bench_model([("accel", tiny("shake"), "sign")], traces=8)
    assert row.n_samples > 50_000
    assert row.speedup == pytest.approx(row.verilator_ms / row.model_ms)
    assert row.campaign_over_u == pytest.approx(row.campaign_ms / row.u_ms)
