"""What the further tests say about the shipped targets."""

import numpy as np
import pytest

from slhlab.campaign import Execution, FlipFlopTest, SpecificTest, capture, tvla, tvla_on_set
from slhlab.capture import Experiment
from slhlab.traces import open_traces

pytestmark = pytest.mark.usefixtures("no_plots")

TINY = "shake:n=16,h=1,d=1,a=1,k=1"
# Both FORS leaves, and the first two WOTS+ chains from their PRF calls to their ends.
WHOLE_CHAINS = {"masked": "1350:3300", "accel": "1550:3600"}


def by_name(result, key):
    rows = result.to_dict()["intermediates"]
    return {
        name: max(row[key] for row in rows if row["name"] == name) for name in {row["name"] for row in rows}
    }


@pytest.mark.parametrize("traces", [2500, pytest.param(20_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("target", ["masked", "accel"])
def test_specific_tests_over_whole_chains(target, traces, tmp_path):
    result = tvla(Experiment(target, TINY, traces, WHOLE_CHAINS[target]), tmp_path, test=SpecificTest())
    tested, leaking = by_name(result, "n_values"), by_name(result, "n_leaking")
    assert (
        tested["prf-output (FORS)"] == 2 and tested["prf-output (WOTS+)"] >= 2 and tested["chain-value"] >= 28
    )
    assert all(control.passed for control in result.controls.values()) and "public_values" in result.controls
    snr = np.load(tmp_path / "snr.npy")
    if target == "masked":
        assert result.verdict == "no-leak-detected" and not any(leaking.values())
        assert "masks_off" in result.controls and snr.max() < 100 / traces
    else:
        assert result.verdict == "leak" and all(leaking.values()) and leaking["chain-value"] >= 28
        assert snr.max() > 0.5


@pytest.mark.parametrize(
    ("window", "traces"),
    [
        ("key-load", 200),
        *(pytest.param(window, 10_000, marks=pytest.mark.long) for window in ("first-prf", "key-load")),
    ],
)
def test_no_flip_flop_of_masked_leaks(window, traces, tmp_path):
    result = tvla(Experiment("masked", traces=traces, window=window), tmp_path, test=FlipFlopTest())
    assert result.verdict == "no-leak-detected" and result.to_dict()["flip_flops"]["n_tested"] > 14_000
    assert result.controls["masks_off"].passed and result.controls["shuffled_labels"].passed


def test_the_flip_flops_of_accel_that_hold_the_key_leak(tmp_path):
    result = tvla(Experiment("accel", traces=400), tmp_path, test=FlipFlopTest("hash"))
    leaking = {
        row["name"].partition(".u_hash.")[2]: row for row in result.to_dict()["flip_flops"]["registers"]
    }
    prf = result.calls[-1]
    for lane in (0, 1):
        assert leaking[f"u_sk_seed.g_share[0].g_lane[{lane}].lane_q"]["n_leaking"] == 64
        assert leaking[f"g_keccak.u_keccak.u_state.g_share[0].g_lane[{6 + lane}].lane_q"]["n_leaking"] == 64
    assert all(
        "u_sk_seed" in name or prf.start <= row["cycle"] < prf.start + 3 for name, row in leaking.items()
    )
    assert not any("pk_seed" in name or "sha2" in name for name in leaking)


def test_each_leak_of_cpu_is_explained(tmp_path):
    result = tvla(Experiment("cpu", traces=100, backend="verilator"), tmp_path)
    assert [phase.name for phase in result.phases] == ["PRF_msg", "H_msg", "FORS"]
    leaks = [leak.details for leak in result.assessment.leaks]
    assert len(leaks) > 5 and all(leak["operation"]["function"] == "PRF" for leak in leaks)
    assert all(
        {"cpu", "cpu.regfile", "ram"} >= {g["name"] for g in leak["register_groups"]} != set()
        for leak in leaks
    )
    rounds = {leak["firmware"]["function"]: leak["operation"]["keccak_round"] for leak in leaks[::-1]}
    assert rounds["keccak_round"] == 1 and rounds["xor_into"] is None


@pytest.mark.parametrize("test", [None, SpecificTest("theta-output"), FlipFlopTest("hash.keccak.state")])
def test_workers_and_resuming_change_nothing(test, tmp_path):
    def run(folder, traces, workers):
        experiment = Experiment("accel", TINY, traces, "1550:1700", backend="verilator")
        return tvla(experiment, tmp_path / folder, Execution(workers), test=test)

    run("resumed", 130, 2)
    resumed, unbroken = run("resumed", 220, 2), run("unbroken", 220, 1)
    assert resumed.verdict == "leak" and resumed.assessment.leaks[0].details["register_groups"]
    assert resumed.to_dict() == unbroken.to_dict()
    assert (resumed.assessment.t == unbroken.assessment.t).all()


def test_a_stored_set_gives_the_same_specific_test(tmp_path):
    experiment = Experiment("accel", TINY, 300, "1550:1700", schedule="profile")
    test = SpecificTest("theta-output", "value", bits="0:512")
    capture(experiment, tmp_path / "set")
    with open_traces(tmp_path / "set") as traces:
        stored = tvla_on_set(traces, tmp_path / "stored", test=test)
    assert stored.verdict == "leak"
    assert (stored.assessment.t == tvla(experiment, tmp_path / "live", test=test).assessment.t).all()
