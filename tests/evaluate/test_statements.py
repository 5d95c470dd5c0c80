"""A result says what was measured, and claims nothing else."""

import json
from contextlib import nullcontext

import numpy as np
import pytest

from slhlab.campaign import capture, tvla, tvla_on_set
from slhlab.capture import Experiment, Source
from slhlab.faults import hash_level
from slhlab.traces import open_traces

TINY = "shake:n=16,h=2,d=2,a=2,k=2"


class Mine:
    """Its traces are exactly as long as accel's."""

    name, dtype = "mine", np.dtype(np.uint16)

    def __init__(self, experiment, simulated):
        self.simulated, self.n_samples = simulated, experiment.subject.inspector(experiment.setup).n_samples

    def identity(self):
        return {}

    provenance = identity

    def open(self):
        return nullcontext(self)

    def acquire(self, inputs, advance):
        traces = np.array([np.resize(list(each.message), self.n_samples) for each in inputs], self.dtype)
        traces[:, 1500] += np.array([4 * each.sk_seed[0] for each in inputs], self.dtype)
        return traces


@pytest.mark.parametrize("simulated", [False, True])
def test_another_backends_leak_is_not_blamed_on_our_firmware(tmp_path, no_plots, simulated):
    experiment = Experiment("accel", traces=200)
    source = Source(experiment, Mine(experiment, simulated))
    capture(source, tmp_path / "set")
    with open_traces(tmp_path / "set") as traces:
        results = tvla(source, tmp_path / "live"), tvla_on_set(traces, tmp_path / "stored")
    for result, out in zip(results, ("live", "stored"), strict=True):
        assert result.verdict == "leak" and result.assessment.leaks[0].peak == 1500
        assert not {"firmware", "operation", "registers"} & result.assessment.leaks[0].details.keys()
        assert "TVLA of accel" not in (tmp_path / out / "report.html").read_text()


@pytest.mark.parametrize("lost", [None, "rtl_sha256", "firmware_sha256"])
def test_a_missing_hash_is_no_match(tmp_path, no_plots, lost):
    capture(Experiment("accel", traces=200), tmp_path / "set")
    with open_traces(tmp_path / "set") as traces:
        for name in ("settings", "provenance"):
            traces.attributes[name].pop(lost, None)
        leak = tvla_on_set(traces, tmp_path / "out").assessment.leaks[0]
    assert ("firmware" in leak.details) == (lost is None)


def test_a_sweep_does_not_outlive_its_signer(cli, tmp_path, monkeypatch):
    command = (
        "faults",
        "sweep",
        "--params",
        TINY,
        "--countermeasure",
        "dual",
        "--injections",
        5,
        "--out",
        tmp_path,
    )
    assert "software stand-in" in cli(*command).out
    assert "software stand-in" in (tmp_path / "report.html").read_text()
    assert len(json.loads((tmp_path / "result.json").read_text())["settings"]["signer_sha256"]) == 64
    assert cli(*command).status == 0
    monkeypatch.setattr(hash_level._inject, "SOURCES_SHA256", "changed")
    cli(*command).assert_error(2, "signer_sha256")


@pytest.mark.parametrize("blind", [False, True])
def test_a_key_from_the_seed_is_no_blind_test(cli, tmp_path, blind):
    assert (
        cli("keygen", "--params", TINY, "--key", tmp_path / "sk.pem", "--pub", tmp_path / "pk.pem").status
        == 0
    )
    key = ("--key", tmp_path / "sk.pem") if blind else ()
    options = ("--target", "accel", "--params", TINY, "--schedule", "one-key", "--traces", 2, *key)
    assert ("no blind test" in cli("capture", *options, "--out", tmp_path / "set").out) != blind
    recovered = cli("recover", tmp_path / "set", "--effort", 0.02, "--out", tmp_path / "out")
    assert ("no blind test" in recovered.out + recovered.err) != blind
    assert ("no blind test" in (tmp_path / "out/report.html").read_text()) != blind


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("tvla", "--target", "accel", "--waveform-trace", 3), "only with --waveform"),
        (("tvla", "capture.bench.toml"), "the backend cw305"),
        (("faults", "sweep", "--site", "digit", "--into", "address"), "would have no effect"),
        (("tvla", "dots.toml"), "more than 100 dots"),
    ],
)
def test_an_option_without_effect_or_past_a_limit_is_an_error(cli, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "capture.bench.toml").write_text('target = "accel"\n[bench]\nscope = "lite"\n')
    (tmp_path / "dots.toml").write_text("a." * 20_000 + "a = 1\n")
    cli(*command, "--out", "out").assert_error(2, cause)
