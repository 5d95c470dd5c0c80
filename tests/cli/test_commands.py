"""`tvla`, `capture` and `demo` on the simulated targets: options, stored sets and failures."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from slhlab import slhdsa
from slhlab.capture.experiment_file import load_experiment
from slhlab.evaluate import demo as demonstration
from slhlab.targets.soc.design import Design
from slhlab.traces import open_traces

ACCEL = ("--target", "accel", "--traces", 200)


@pytest.fixture
def key(tmp_path):
    key = slhdsa.keygen(slhdsa.get_params("shake-192f"), bytes(range(72)))
    slhdsa.write_key_pair(key, tmp_path / "sk.pem", tmp_path / "pk.pem")
    return key


@pytest.mark.parametrize("noise", [0, 4])
def test_one_worker_two_workers_and_a_stored_set_agree(cli, tmp_path, no_plots, noise):
    experiment = (*ACCEL, "--noise", noise, "--seed", 3)
    for workers in (1, 2):
        assert cli("tvla", *experiment, "--workers", workers, "--out", tmp_path / str(workers)).status == 0
    captured = cli("capture", *experiment, "--out", tmp_path / "set", "--json").json
    stored = cli("tvla", tmp_path / "set", "--out", tmp_path / "stored", "--json").json
    one, two, from_set = (np.load(tmp_path / name / "t.npy") for name in ("1", "2", "stored"))
    assert np.array_equal(one, two)
    np.testing.assert_allclose(from_set, one, rtol=0, atol=1e-10 if noise else 0)
    assert (captured["n_traces"], captured["n_samples"]) == (200, len(one))
    assert (stored["simulated"], stored["settings"]["seed"]) == (True, 3)


def test_noise_is_added_to_the_same_toggles(cli, tmp_path):
    sets = []
    for noise in (0, 0.5):
        cli("capture", "--target", "accel", "--traces", 50, "--noise", noise, "--out", tmp_path / str(noise))
        with open_traces(tmp_path / str(noise)) as traces:
            sets.append(traces.read())
    difference = sets[1] - sets[0]
    assert (difference.mean(), difference.std()) == pytest.approx((0, 0.5), abs=0.01)


def test_a_report_says_that_it_is_simulated_and_no_traces_are_kept(cli, tmp_path):
    outcome = cli("tvla", *ACCEL, "--out", tmp_path)
    assert "(simulated)" in outcome.out
    page = (tmp_path / "report.html").read_text()
    assert all(
        text in page for text in ("What simulation leaves out", "glitches", Design("accel").rtl_hash())
    )
    kept = {path.name for path in tmp_path.glob("[!.]*")}
    assert kept == {"t.npy", "result.json", "report.html", "checkpoint.npz"}


def test_the_same_command_resumes_and_another_is_refused(cli, tmp_path, no_plots):
    first = cli("tvla", *ACCEL, "--out", tmp_path, "--json")
    again = cli("tvla", *ACCEL, "--out", tmp_path, "--json", "--params", "SLH-DSA-SHAKE-128f", "--workers", 1)
    assert "Resuming after 200" in again.err
    assert again.json == first.json
    for change in (
        ("--seed", 1),
        ("--noise", 1),
        ("--order", 2),
        ("--fixed-key", "random"),
        ("--window", "9:99"),
    ):
        cli("tvla", *ACCEL, *change, "--out", tmp_path).assert_error(2, "different settings")
    assert json.loads((tmp_path / "result.json").read_text()) == first.json


def test_a_one_key_set_holds_only_what_an_observer_has(cli, tmp_path, key):
    experiment = (
        "--target",
        "accel",
        "--schedule",
        "one-key",
        "--key",
        tmp_path / "sk.pem",
        "--out",
        tmp_path / "set",
    )
    assert cli("capture", *experiment, "--seed", 987654321, "--traces", 5).status == 0
    with open_traces(tmp_path / "set") as traces:
        assert set(traces.fields) == {"pk_seed", "pk_root", "message", "opt_rand", "randomizer"}
        assert traces.attributes["settings"]["public_key"] == key.public_key.to_bytes().hex()
        described = json.dumps(traces.attributes)
        message, opt_rand, randomizer = (
            bytes(traces.field(name)[4]) for name in ("message", "opt_rand", "randomizer")
        )
    assert not any(
        secret in described for secret in ("987654321", "seed", key.sk_seed.hex(), key.sk_prf.hex())
    )
    assert slhdsa.sign_internal(key, message, opt_rand).startswith(randomizer)
    cli("capture", *experiment, "--seed", 1, "--traces", 9).assert_error(2, "different settings")
    assert cli("capture", *experiment, "--seed", 987654321, "--traces", 9, "--json").json["n_traces"] == 9


def test_a_profile_set_holds_its_keys(cli, tmp_path):
    assert (
        cli("capture", "--target", "accel", "--schedule", "profile", "--traces", 9, "--out", tmp_path).status
        == 0
    )
    with open_traces(tmp_path) as traces:
        assert len(np.unique(traces.field("sk_seed"), axis=0)) == 9
        assert "labels" not in traces.fields


def test_a_waveform(cli, tmp_path):
    short = ("--target", "cpu", "--window", "2000:2020", "--traces", 3, "--out", tmp_path / "set")
    assert cli("capture", *short, "--waveform", tmp_path / "2.vcd", "--waveform-trace", 2).status == 0
    assert cli("capture", *short, "--waveform", tmp_path / "0.vcd").status == 0
    assert "$enddefinitions" in (tmp_path / "2.vcd").read_text()
    assert (tmp_path / "0.vcd").read_text() != (tmp_path / "2.vcd").read_text()
    cli("capture", *short, "--waveform", tmp_path / "3.vcd", "--waveform-trace", 3).assert_error(2, "0 to 2")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_toml_file_means_what_the_options_mean(tmp_path, key, encoding):
    text = 'target = "masked"\r\nschedule = "one-key"\nkey = "sk.pem"\n'
    text += 'masks = "off"\ntraces = 1e3\nnoise = 2\nworkers = 1'
    (tmp_path / "run.toml").write_text(text, encoding)
    options = dict(target="masked", schedule="one-key", key=tmp_path / "sk.pem", masks="off")
    options |= dict(traces=1000, noise=2.0, workers=1)
    assert load_experiment(tmp_path / "run.toml") == load_experiment(**options)
    assert load_experiment(tmp_path / "run.toml", noise=0.0)[0].noise == 0


def test_commands_take_a_toml_file(cli, tmp_path, no_plots):
    (tmp_path / "run.toml").write_text('target = "accel"\ntraces = 30\nfixed-key = "random"')
    for command in ("tvla", "capture"):
        outcome = cli(command, tmp_path / "run.toml", "--traces", 40, "--out", tmp_path / command, "--json")
        assert outcome.json["n_traces"] == 40


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("target = accel", "not valid TOML"),
        ("traces = 5", "names no target"),
        ('target = "accel"\ntrace = 5', "unknown setting 'trace'"),
        ('target = "accel"\ntraces = "many"', "traces must be a whole number"),
        ('target = "accel"\ntraces = true', "traces must be a whole number"),
        ('target = "accel"\nfixed-key = 0x00', "fixed-key must be text"),
        ('target = "accel"\nfixed-key = "random"\nfixed_key = "random"', "given twice"),
        ('target = "accel"\nkey = "~nobody-here/sk.pem"', "No such file"),
        pytest.param(f'target = "accel"\nnoise = {"9" * 400}', "noise must be a number", id="400 digits"),
        pytest.param(f'target = "accel"\nseed = {"9" * 5000}', "thousands of digits", id="5000 digits"),
    ],
)
def test_bad_toml(cli, tmp_path, text, cause):
    (tmp_path / "run.toml").write_text(text)
    cli("tvla", tmp_path / "run.toml", "--out", tmp_path / "out").assert_error(2, cause)


@pytest.mark.parametrize("command", ["tvla", "capture"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--target", "gpu"], "unknown target 'gpu'"),
        (["--params", "shake-129f"], "shake-129f"),
        (["--window", "50:50"], "empty"),
        (["--window", "middle"], "unknown window"),
        (["--fixed-key", "xyz"], "32 hex digits"),
        (["--fixed-key", "00"], "has 1 bytes"),
        (["--schedule", "one-key", "--key", __file__], "test_commands.py"),
        (["--schedule", "often"], "unknown schedule"),
        (["--backend", "abacus"], "unknown backend"),
        (["--masks", "off"], "accel has no masks"),
        (["--masks", "maybe"], "on or off"),
        (["--traces", 0], "traces must be"),
        (["--noise", -1], "noise must be"),
        (["--workers", 0], "workers must be"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(cli, tmp_path, command, arguments, cause):
    cli(command, *ACCEL, *arguments, "--out", tmp_path / "out").assert_error(2, cause)
    assert not (tmp_path / "out").exists()


def test_what_tvla_cannot_judge(cli, tmp_path):
    cli("tvla", "--out", tmp_path).assert_error(2, "--target")
    cli("tvla", *ACCEL, "--schedule", "profile", "--out", tmp_path).assert_error(2, "no classes")
    cli("tvla", *ACCEL, "--labels", "x.npy", "--out", tmp_path).assert_error(2, "only for a stored")
    cli("tvla", *ACCEL, "--traces", 3, "--out", tmp_path).assert_error(2, "at least 2 traces in each class")
    cli("tvla", *ACCEL, "--out", __file__).assert_error(2, "not a folder")


def test_a_name_that_is_not_utf_8_is_printed(cli, tmp_path, no_plots):
    outcome = cli("tvla", *ACCEL, "--traces", 20, "--out", tmp_path / os.fsdecode(b"caf\xe9"))
    assert outcome.status == 0 and "caf\\udce9/report.html" in outcome.out


def test_a_signature_never_replaces_a_public_key(cli, tmp_path, key):
    outcome = cli("sign", "--key", tmp_path / "sk.pem", "--in", __file__, "--sig", tmp_path / "pk.pem")
    outcome.assert_error(2, "is not an earlier output")


def test_a_missing_tool(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SLHLAB_VERILATOR", raising=False)
    cli("tvla", *ACCEL, "--out", tmp_path / "out").assert_error(3, "is not installed")


def test_hung_firmware(cli, tmp_path):
    main = shutil.copytree(Design("accel").firmware_folder, tmp_path / "firmware") / "soc" / "main.c"
    main.write_text(main.read_text().replace("soc_wait();", "soc_wait();\nfor (;;) {}"))
    outcome = cli("tvla", *ACCEL, "--firmware", tmp_path / "firmware", "--out", tmp_path / "out")
    outcome.assert_error(3, "no answer")


def test_the_demo_links_four_reports_and_states_a_surprise(cli, tmp_path, monkeypatch, no_plots):
    """With so few traces and so much noise, cpu's leak goes unseen."""
    cpu, *others = (
        run._replace(experiment=replace(run.experiment, traces=500)) for run in demonstration.RUNS
    )
    cpu = cpu._replace(experiment=replace(cpu.experiment, traces=20, noise=1e5))
    monkeypatch.setattr(demonstration, "RUNS", (cpu, *others))
    runs = cli("demo", "--out", tmp_path, "--json").json["runs"]
    assert [run["verdict"] for run in runs.values()] == [
        "no-leak-detected",
        "leak",
        "no-leak-detected",
        "leak",
    ]
    page = (tmp_path / "report.html").read_text()
    assert "Unexpected verdict: cpu<" in page
    for name in runs:
        assert f'href="{name}/report.html"' in page
        assert (tmp_path / name / "report.html").exists()
