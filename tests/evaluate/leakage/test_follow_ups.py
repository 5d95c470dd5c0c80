"""Before a pass, each secret is tested with the public inputs held."""

import json
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from source_edits import replace_code

from slhlab import ToolError
from slhlab.campaign import FlipFlopTest, capture, tvla, tvla_on_set, tvla_with_keys
from slhlab.capture import Experiment, Schedule, Source
from slhlab.targets.soc.target import SocTarget
from slhlab.traces import open_traces

pytestmark = pytest.mark.usefixtures("no_plots")

DESIGN = """
module d(input clk, input [15:0] k0, k1, nonce, output reg [15:0] y0, y1);
  reg [15:0] a, b, n;
  always @(posedge clk) begin a <= k0; b <= k1; n <= nonce; y0 <= %s; y1 <= b; end
endmodule
"""
DRIVER = """
def drive(dut, x):
    k0, k1 = x.shares("key", 2)
    dut.trigger()
    dut.set(k0=k0, k1=k1, nonce=x["nonce"])
    dut.tick(3)
"""
TARGET = """
[rtl]
top = "d"
sources = ["d.v"]
clock = "clk"
driver = "drive.py"
secret = { key = 16 }
public = { nonce = 16 }
"""


def design(folder, y0):
    for name, text in {"d.v": DESIGN % y0, "drive.py": DRIVER, "d.toml": TARGET}.items():
        (folder / name).write_text(text)
    return Experiment(folder / "d.toml")


@pytest.mark.parametrize(
    ("y0", "found_by"),
    [
        ("a ^ n ^ b", "held-zeros"),
        ("(a ^ b) + n", "held-zeros"),
        ("n ? a ^ n ^ b : a", "held-ones"),  # zero values leave it alone
        ("a ^ n", None),
    ],
)
@pytest.mark.parametrize("test", [None, FlipFlopTest()], ids=["toggles", "flip-flops"])
def test_a_public_input_is_no_mask(tmp_path, y0, found_by, test):
    result = tvla(design(tmp_path, y0), out := tmp_path / "out", test=test)
    stored = json.loads((out / "result.json").read_text())
    assert not result.assessment.n_over
    assert result.verdict == stored["verdict"] == ("leak" if found_by else "no-leak-detected")
    assert [each["folder"] for each in stored["follow_ups"] if each["verdict"] == "leak"] == [
        found_by
    ] * bool(found_by)
    assert (
        ("y0" in json.dumps(stored["leaks"]))
        == (out / str(found_by) / "report.html").exists()
        == bool(found_by)
    )


def test_several_keys_and_a_stored_set_are_followed_up_too(tmp_path):
    experiment = design(tmp_path, "a ^ n ^ b")
    assert tvla_with_keys(experiment, 2, tmp_path / "keys").verdict == "leak"
    capture(experiment, tmp_path / "set")
    with open_traces(tmp_path / "set") as traces:
        assert tvla_on_set(traces, tmp_path / "stored", target=experiment.target).verdict == "leak"


@pytest.mark.parametrize(
    "params", ["shake-128f", "shake-192f", pytest.param("shake-256f", marks=pytest.mark.long)]
)
@pytest.mark.parametrize(("target", "verdict"), [("accel", "leak"), ("masked", "no-leak-detected")])
def test_accel_leaks_and_masked_passes_for_every_n(tmp_path, target, verdict, params):
    result = tvla(Experiment(target, params, 400), tmp_path)
    assert result.verdict == verdict
    assert bool(result.assessment.n_over) == ((target, params) == ("accel", "shake-128f"))
    assert ("SK.prf" in result.coverage.secrets) == (target == "masked")


def test_a_plain_sk_prf_is_found_in_the_key_load(cli, tmp_path):
    cli("init", tmp_path / "mine")
    source, load = tmp_path / "mine/firmware/unit/unit_target.c", "write_words(REG_MASK_SEED,"
    joined = (
        "*(volatile uint32_t *)ctx->sk_prf = MAILBOX(SK_PRF)[0] ^ MAILBOX(SK_PRF)[8] ^ MAILBOX(SK_PRF)[16];"
    )
    source.write_text(replace_code(source.read_text(), load, joined + load))
    result = tvla(
        Experiment("masked", traces=400, window="key-load", firmware=source.parents[1]), tmp_path / "out"
    )
    assert result.verdict == "leak" and result.summary.startswith("SK.prf leaks")


@pytest.mark.parametrize(("schedule", "varies"), [("held", "sk_seed"), ("held-prf", "sk_prf")])
@pytest.mark.parametrize("key", [None, "ff" * 16, "random"])
def test_a_held_schedule_varies_one_secret_and_the_masks(schedule, varies, key):
    inputs = Schedule(Experiment("masked", schedule=schedule, fixed_key=key))
    names = ("sk_seed", "sk_prf", "pk_seed", "pk_root", "message", "opt_rand", "key_load")
    for label, expected in enumerate([{"key_load"}, {"key_load", varies}]):
        chosen = [inputs[i] for i in range(20) if inputs[i].label == label]
        assert {name for name in names if len({getattr(each, name) for each in chosen}) > 1} == expected
    assert (inputs[0].pk_seed == inputs.fixed_key) == (key != "random")


class Board:
    """Noise on a pattern. If it `sees` anything, then SK.seed XOR PK.seed."""

    name, simulated, n_samples, dtype = "board", False, 20, np.dtype(np.float32)

    def __init__(self, sees):
        self.sees = sees

    def identity(self):
        return {}

    provenance = identity

    def open(self):
        return nullcontext(self)

    def acquire(self, inputs, advance):
        rows = np.array([np.random.default_rng(each.noise_key).normal(np.arange(20) % 5) for each in inputs])
        rows[:, 9] += [self.sees * (each.sk_seed[0] ^ each.pk_seed[0]).bit_count() for each in inputs]
        return rows.astype(np.float32)


@pytest.mark.parametrize(
    ("sees", "params", "codes"),
    [(1, "shake-128f", []), (0, "shake-128f", ["no-secret"]), (1, "shake-192f", ["hidden-secret"])],
)
def test_a_boards_pass_needs_evidence(tmp_path, sees, params, codes):
    result = tvla(Source(Experiment("accel", params, 400), Board(sees)), tmp_path)
    assert [doubt.code for doubt in result.doubts] == codes
    assert result.controls["held_inputs"].passed == bool(sees)


def test_a_boards_stored_set_has_no_such_evidence(tmp_path):
    capture(Source(Experiment("accel", traces=400), Board(1)), tmp_path / "set")
    with open_traces(tmp_path / "set") as traces:
        assert [doubt.code for doubt in tvla_on_set(traces, tmp_path / "out").doubts] == ["no-secret"]


@pytest.mark.parametrize(
    ("params", "doubted"), [("shake-256s", True), ("shake-128s", False), ("sha2-256s", False)]
)
def test_a_scopes_traces_are_doubted_for_the_larger_shake_sets(cli, tmp_path, params, doubted):
    random = np.random.default_rng(0)
    np.savez(tmp_path / "set", traces=random.normal(size=(1000, 30)), labels=random.integers(0, 2, 1000))
    result = cli("tvla", tmp_path / "set.npz", "--params", params, "--out", tmp_path / "out", "--json").json
    assert [each["code"] for each in result["doubts"]] == ["hidden-secret"] * doubted


def test_a_driver_may_refuse_zeros(tmp_path):
    experiment = design(tmp_path, "a ^ n ^ b")
    (tmp_path / "drive.py").write_text(DRIVER + "    x.each(lambda nonce: 1 // nonce, x['nonce'], bits=1)\n")
    result = tvla(replace(experiment, traces=200), tmp_path / "out")
    assert (result.verdict, list(result.follow_ups)) == ("leak", ["held-ones"])


def test_without_a_first_prf_call_there_is_no_pass(tmp_path, monkeypatch):
    inspector = SocTarget.inspector

    def without_probes(target, setup):
        if setup.window.name == "first-prf":
            raise ToolError("announce the call")
        return inspector(target, setup)

    monkeypatch.setattr(SocTarget, "inspector", without_probes)
    result = tvla(Experiment("masked", traces=400, window="1500:1603"), tmp_path)
    assert [(each.code, each.remedy) for each in result.doubts] == [("no-follow-up", "announce the call")]
