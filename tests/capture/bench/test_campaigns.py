"""The commands `tvla`, `capture` and `calibrate`, on the bench."""

import numpy as np
import pytest
from capture.bench.support import TINY, assert_belong_to

from slhlab import InputError
from slhlab.capture import Experiment, Schedule
from slhlab.capture.experiment_file import load_experiment
from slhlab.capture.instruments.settings import Bench
from slhlab.sim import Recorder
from slhlab.traces import load_labels, open_traces

ACCEL = ("--target", "accel", "--params", TINY)
VERILATOR = ("--backend", "verilator")


def test_tvla_through_the_pins_finds_the_leak_in_the_prf(lab, cli, tmp_path):
    table = lab("husky")
    table.scope.noise, table.scope.mishaps = 5, [None, None, "missed trigger"]
    common = ("tvla", "--target", "accel", "--traces", 400, *table.options(), "--json")
    result = cli(*common, "--out", tmp_path / "leak").json
    assert (result["verdict"], result["simulated"], result["n_traces"]) == ("leak", False, 400)
    (prf,) = [
        call for call in Recorder("accel", "shake-128f", "first-prf").hash_calls() if call.function == "PRF"
    ]
    assert prf.start <= result["argmax"] // result["settings"]["samples_per_cycle"] < prf.stop
    assert result["incidents"] == {"missed trigger": 1}
    assert "missed trigger" in (tmp_path / "leak" / "report.html").read_text()
    assert table.board.fpga.wiring.noisy_cycles == 0


def test_random_against_random_finds_none(lab, cli, tmp_path):
    table = lab("husky")
    table.scope.noise = 5
    control = ("--schedule", "random-vs-random", "--traces", 400, "--out", tmp_path / "control", "--json")
    assert cli("tvla", *ACCEL, *table.options(), *control).json["verdict"] == "no-leak-detected"


def pull_after(table, device, captures):
    def pull(_):
        if len(table.scope.captures) == captures:
            table.board.before_script = lambda _: None
            device.unplug()

    table.board.before_script = pull


@pytest.mark.parametrize(("scope", "cable"), [("lite", "board"), ("husky", "scope"), ("picoscope", "scope")])
def test_a_pulled_cable_keeps_every_good_trace_and_the_run_resumes(lab, cli, tmp_path, scope, cable):
    table, out = lab(scope), tmp_path / "set.zarr"
    command = (
        "capture",
        *ACCEL,
        "--traces",
        14,
        "--out",
        out,
        *table.options("segments=3", "rest-cycles=256"),
    )
    pull_after(table, getattr(table, cable), 3)
    cli(*command).assert_error(3, "no connection")
    with open_traces(out) as traces:
        assert traces.n_traces == (3 if scope == "lite" else 9)
        kept = traces.read()

    getattr(table, cable).plug_in()
    table.scope.mishaps = ["missed trigger"]
    assert cli(*command, "--json").json["incidents"] == {"no connection": 4, "missed trigger": 1}
    inputs = [Schedule(Experiment("accel", TINY))[index] for index in range(14)]
    with open_traces(out) as traces:
        assert (traces.read(0, len(kept)) == kept).all()
        assert list(load_labels(traces)) == [each.label for each in inputs]
        assert_belong_to(traces.read(), inputs)


def test_tvla_resumes_after_a_pulled_cable(lab, cli, tmp_path):
    table = lab("husky")
    command = (
        "tvla",
        *ACCEL,
        "--traces",
        30,
        "--out",
        tmp_path / "out",
        *table.options("segments=5", "rest-cycles=256"),
        "--json",
    )
    pull_after(table, table.board, 4)
    cli(*command).assert_error(3, "the same command resumes")
    table.board.plug_in()
    resumed = cli(*command)
    assert "Resuming after 20 of 30" in resumed.err
    assert (resumed.json["n_traces"], resumed.json["incidents"]) == (30, {"no connection": 4})
    control = resumed.json["controls"]["held_inputs"]["n_traces"] // 5
    assert sum(table.scope.captures) == (7 + control) * (5 + 1)  # one batch was under way


def test_kept_clipping_is_reported_when_the_set_is_tested(lab, cli, tmp_path):
    options = lab("lite").options("gain-db=40", "clipping=keep")
    captured = cli("capture", *ACCEL, "--traces", 12, "--out", tmp_path / "set.zarr", *options)
    assert "12 traces" in captured.out and "clipped" in captured.out
    result = cli("tvla", tmp_path / "set.zarr", "--out", tmp_path / "out", "--json").json
    assert any("12 traces" in warning and "clipped" in warning for warning in result["warnings"])


def test_a_stale_bitstream_and_other_settings_leave_a_set_alone(lab, cli, tmp_path):
    table, out = lab("lite"), tmp_path / "set.zarr"
    assert cli("capture", *ACCEL, "--traces", 2, "--out", out, *table.options()).status == 0
    more = ("capture", *ACCEL, "--traces", 4, "--out", out)
    cli(*more, *table.options("gain-db=20")).assert_error(2, "gain_db")
    cli(*more, *VERILATOR).assert_error(2, "different settings")  # simulated traces never join measured ones
    table.bitstream.write_bytes(table.bitstream.read_bytes().replace(b"accel", b"other"))
    cli(*more, *table.options()).assert_error(3, "stale bitstream")
    with open_traces(out) as traces:
        assert traces.n_traces == 2


def test_an_absent_board_is_named_at_once(lab, cli, tmp_path):
    table = lab()
    table.board.unplug()
    cli("tvla", *ACCEL, "--out", tmp_path / "out", *table.options()).assert_error(3, "CW305: Could not find")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--bench", "scope=lite"), "apply to the backend cw305"),
        (("--backend", "cw305", "--noise", 3), "noise applies to simulation"),
        (("--backend", "cw305", "--bench", "gain=3"), "unknown setting 'gain'"),
        (("--backend", "cw305", "--bench", "retries=1.5"), "retries must be a whole number"),
        (("--backend", "cw305", "--bench", "bitstream="), "bitstream must be a file's name"),
        (("--backend", "cw305", "--bench", "core-volts=3.3"), "core-volts must be from 0.8 to 1.1"),
        (("--backend", "cw305", "--bench", "clock-mhz=nan"), "clock-mhz must be from"),
        (("--backend", "cw305", "--bench", "scope=lite", "--bench", "clock-mhz=30"), "120 MS/s"),
        (("--backend", "cw305", "--bench", "absent.toml"), "absent.toml"),
    ],
)
def test_bad_options(cli, tmp_path, options, cause):
    cli("tvla", *ACCEL, "--out", tmp_path / "out", *options).assert_error(2, cause)


def test_settings_come_from_files_and_options_in_turn(tmp_path):
    (tmp_path / "run.toml").write_text(
        'target = "accel"\nbackend = "cw305"\n[bench]\nscope = "Pro"\nclock-mhz = 20\nretries = 1\n'
    )
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk" / "capture.bench.toml").write_bytes(
        b'\xef\xbb\xbfbitstream = "a.bit"\r\nretries = 2\r\n'
    )
    words = [str(tmp_path / "desk" / "capture.bench.toml"), "gain_db=30", "scope-serial=007"]
    experiment, _ = load_experiment(tmp_path / "run.toml", bench=words)
    wanted = {"clock_mhz": 20, "gain_db": 30, "retries": 2, "scope_serial": "007"}
    assert experiment.bench == Bench(tmp_path / "desk" / "a.bit", "pro", **wanted)
    # The file's table is no reason to refuse the same experiment in simulation.
    assert load_experiment(tmp_path / "run.toml", backend="verilator")[0].bench is None
    (tmp_path / "run.toml").write_text('target = "accel"\n[bench]\nretries = true\n')
    with pytest.raises(InputError, match="retries must be a whole number"):
        load_experiment(tmp_path / "run.toml")


@pytest.mark.parametrize(("noise", "latency"), [(8, 0), (60, 7)])
def test_calibration_finds_the_noise_that_the_scope_added(lab, cli, tmp_path, noise, latency):
    table = lab("husky")
    table.scope.noise, table.scope.latency = noise, latency
    assert (
        cli("capture", *ACCEL, "--traces", 200, "--out", tmp_path / "set.zarr", *table.options()).status == 0
    )
    found = cli("calibrate", tmp_path / "set.zarr", "--json").json
    assert found["noise"] == pytest.approx(noise, abs=4 * found["uncertainty"] + 0.01 * noise)
    assert found["uncertainty"] < 0.05 * noise
    assert (found["lag"], found["method"]) == (latency, "inputs")
    assert found["gain"] == pytest.approx(4095 / 2000, rel=0.1)


def test_calibration_of_a_foreign_set_by_its_t(cli, tmp_path):
    """Only samples and labels are left of a set that was simulated with a known noise, and another seed."""
    experiment = (*ACCEL, "--traces", 2000)
    assert (
        cli(
            "capture", *experiment, *VERILATOR, "--noise", 40, "--seed", 5, "--out", tmp_path / "set.zarr"
        ).status
        == 0
    )
    with open_traces(tmp_path / "set.zarr") as traces:
        samples, labels = traces.read(), load_labels(traces)
    np.save(tmp_path / "scope.npy", -0.003 * samples + 1)
    np.save(tmp_path / "labels.npy", labels)
    np.save(tmp_path / "shuffled.npy", np.random.default_rng(0).permutation(labels))

    cli("calibrate", tmp_path / "scope.npy").assert_error(2, "name the design with --target")
    by_t = ("calibrate", tmp_path / "scope.npy", *experiment, "--json", "--labels")
    found = cli(*by_t, tmp_path / "labels.npy").json
    assert found["noise"] == pytest.approx(40, abs=3 * found["uncertainty"])
    assert found["uncertainty"] < 8
    cli(*by_t, tmp_path / "shuffled.npy").assert_error(2, "only a finite leak")


def test_calibration_refuses_a_set_that_does_not_follow_the_design(cli, tmp_path):
    out = tmp_path / "set.zarr"
    assert cli("capture", *ACCEL, "--traces", 60, "--noise", 1e5, *VERILATOR, "--out", out).status == 0
    cli("calibrate", out).assert_error(2, "do not follow the simulated accel")
    cli("calibrate", out, "--traces", 5).assert_error(2, "at least 30 traces")
    cli("calibrate", out, "--window", "sign").assert_error(2, "only with --target")
