"""A [board] target: the template's driver and C file, through the real chipwhisperer package."""

import csv
import sys

import numpy as np
import pytest
from capture.bench.support import TINY
from evaluate.every_check import run_every_check

from slhlab.capture import Experiment
from slhlab.capture.bench import Bench
from slhlab.traces import open_traces


@pytest.fixture
def own(monkeypatch, tmp_path, cli):
    """`own(scope)` gives the table, the folder of the template, and the options that name both."""
    from capture.bench.doubles.lab import Lab
    from capture.bench.doubles.mcu import Mcu

    def make(scope="lite"):
        folder = tmp_path / "mine"
        cli("init", folder, "--template", "board")
        edit(folder / "target.toml", '"shake-128f"', f'"{TINY}"')
        table = Lab(monkeypatch, tmp_path, scope, board=Mcu(folder / "simpleserial-slhdsa.c"))
        monkeypatch.setitem(sys.modules, "table_time", table.clock)
        edit(folder / "simpleserial.py", "import time", "import table_time as time")
        bench = ("--bench", f"scope={scope}", "--bench", "clock-mhz=7.37")
        return table, folder, ("--target", folder / "target.toml", *bench)

    return make


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(("schedule", "leaks"), [("fixed-vs-random", True), ("random-vs-random", False)])
def test_tvla(own, cli, tmp_path, no_plots, schedule, leaks):
    table, _, options = own()
    table.scope.noise = 20
    command = (
        "--window",
        "0:400",
        "--traces",
        200,
        "--schedule",
        schedule,
        "--out",
        tmp_path / "out",
        "--json",
    )
    result = cli("tvla", *options, *command).json
    assert result["verdict"] == ("leak" if leaks else "no-leak-detected")
    assert not result["provenance"]["simulated"] and "cannot see whether" in str(result["warnings"])


@pytest.mark.parametrize("scope", ["lite", "husky"])
def test_a_capture_in_pieces_shows_its_own_inputs_and_resumes(own, cli, tmp_path, scope):
    table, _, options = own(scope)
    table.scope.mishaps = [None, "missed trigger"]
    command = (
        "capture",
        *options,
        "--bench",
        "piece-cycles=20",
        "--window",
        "16:64",
        "--out",
        tmp_path / "s",
    )
    assert cli(*command, "--traces", 2, "--json").json["incidents"] == {"missed trigger": 1}
    assert "Resuming after 2" in cli(*command, "--traces", 4).err
    with open_traces(tmp_path / "s") as traces:
        hashed = np.hstack([traces.field("opt_rand"), traces.field("message")])  # by PRF_msg, after SK.prf
        weights = np.unpackbits(hashed[..., None], axis=2).sum(axis=2)
        assert np.corrcoef(traces.read()[:, ::4].ravel(), weights.ravel())[0, 1] > 0.999


def test_first_contact(own, cli):
    _, _, options = own()
    result = cli("doctor", *options, "--json").json
    assert result["ok"] and [step["name"] for step in result["checks"]][-2:] == ["traces", "signal"]


def test_without_start_every_signature_is_checked(own, cli, tmp_path):
    table, folder, options = own()
    edit(folder / "simpleserial.py", "start(", "begin(")
    hear = table.scope.hear

    def spoil_the_next(*heard):
        hear(*heard)
        table.scope.hear, table.scope.before_script = hear, spoil

    def spoil():
        table.board.glitch, table.scope.before_script = 20, lambda: None

    table.scope.hear = spoil_the_next
    result = cli(
        "capture", *options, "--window", "0:50", "--traces", 3, "--out", tmp_path / "s", "--json"
    ).json
    assert result["incidents"] == {"wrong answer": 1}


@pytest.mark.parametrize(
    ("name", "old", "new", "status", "cause"),
    [
        ("target.toml", "a=2,k=2", "a=2,k=3", 3, "is not that of"),
        ("target.toml", 'driver = "simpleserial.py"', "", 2, "needs `driver`"),
        ("simpleserial.py", "def reset", "def restart", 2, "the method reset"),
        ("simpleserial.py", 'self.ask("k", sk)', 'self.ask("k", key)', 2, "simpleserial.py:29: NameError"),
        ("simpleserial.py", "230400", "38400", 3, "no answer"),
    ],
)
def test_mistakes_are_named(own, cli, tmp_path, name, old, new, status, cause):
    _, folder, options = own()
    edit(folder / name, old, new)
    cli("capture", *options, "--traces", 2, "--out", tmp_path / "s").assert_error(status, cause)


@pytest.mark.parametrize("scope", ["lite", "husky"])
def test_glitched_signatures_are_kept_for_analysis(own, cli, tmp_path, scope):
    table, _, options = own(scope)

    def on_glitch(kind, cycle, offset, width):
        table.board.glitch = {5: None, 15: cycle, 25: "hang"}[round(width)]

    table.scope.on_glitch, out = on_glitch, tmp_path / "out"
    grid = ("--glitch-offsets", 10, "--glitch-widths", "5,15,25", "--injections", 24)
    outcome = cli("faults", "sweep", *options, *grid, "--out", out)
    assert outcome.status == 0 and "faults analyse" in outcome.out, outcome.err
    with (out / "injections.csv").open(newline="") as file:
        outcomes = [row["outcome"] for row in csv.DictReader(file)]
    assert (set(outcomes[::3]), set(outcomes[2::3])) == ({"harmless"}, {"hang"})
    assert any(each.startswith("exploitable") for each in outcomes[1::3])
    analysed = cli(
        "faults", "analyse", out / "signatures", "--pub", out / "signatures" / "pk.pem", "--json"
    ).json
    assert analysed["signatures"] == 1 + sum(each != "harmless" for each in outcomes[1::3])
    assert analysed["reused_keys"] > 0


def test_every_check_gives_a_result_or_a_reason(own, tmp_path, no_plots):
    _, folder, _ = own()
    experiment = Experiment(
        folder / "target.toml", traces=100, window="0:100", bench=Bench(scope="lite", clock_mhz=7.37)
    )
    assert run_every_check(experiment, tmp_path / "out") == {"tvla", "keys", "recovery"}
