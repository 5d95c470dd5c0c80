"""The timing check reaches every phase, and tells what a signature publishes from what it keeps secret."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from targets.firmware.conftest import Signer

from slhlab.campaign import Execution, TimingCheck
from slhlab.capture import Experiment, Schedule
from slhlab.errors import InputError, ToolError, Unavailable
from slhlab.evaluate.coverage import PHASES
from slhlab.report.coverage import SECRETS
from slhlab.targets.signing import Signing
from slhlab.targets.soc import target as soc_target
from slhlab.targets.soc.design import Design

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = "shake:n=16,h=2,d=2,a=2,k=2"
PASS = "no-leak-detected"

# Places in the example signer, before which a test puts a statement.
FORS_LEAF = "hash(out, at, FORS_TREE, 0, index, out, N);"
FORS_REVEALED = "hash(roots[tree], at, FORS_TREE, 0, index, sig, N);"
CHAIN_STEP = "hash(out, at, WOTS_HASH, number, step, out, N);"
SIGNING_CHAIN = "chain(sig, at, i, step);"
LAYER = "memcpy(digits, root, N);"
END = "return end - sig;"


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path / "signer")


@pytest.fixture
def timing(tmp_path):
    return lambda target, out="out", **settings: TimingCheck(Experiment(target, **settings)).run(
        tmp_path / out, Execution(1)
    )


def branch(signer, before, condition):
    """Add a branch, and return its place."""
    return signer.edit("signer.c", before, f'{{ if ({condition}) __asm__ volatile("nop; nop"); {before} }}')


def leaks(result):
    return {
        "{file}:{line}".format(**each["firmware"]): [*each["follows"]] for each in result.to_dict()["leaks"]
    }


@pytest.mark.parametrize(
    ("before", "condition", "secret"),
    [
        (CHAIN_STEP, "out[5] == 7", "SK.seed"),
        (SIGNING_CHAIN, "at->key->sk_prf[i % N] & 1", "SK.prf"),
        long(FORS_LEAF, "out[0] & 1", "SK.seed"),
        long(CHAIN_STEP, "steps < 15 && out[0] & 1", "SK.seed"),
        long(CHAIN_STEP, "at->key->sk_seed[number % N] & 1", "SK.seed"),
    ],
)
def test_a_secret_branch_after_the_first_prf_call_is_found_by_default(
    signer, timing, before, condition, secret
):
    place = branch(signer, before, condition)
    result = timing(signer.target(tiny=True), traces=1)
    assert (result.verdict, leaks(result)) == ("leak", {place: [secret]})


@pytest.mark.long
@pytest.mark.parametrize("settings", [{}, {"window": "sign", "traces": 1}, {"window": "all", "traces": 1}])
def test_a_branch_at_the_end_is_found_in_a_whole_signature(signer, timing, settings):
    place = branch(signer, END, "key->sk_seed[0] & 1 || key->sk_seed[1] & 1")
    assert leaks(timing(signer.target(tiny=True), **settings)) == {place: ["SK.seed"]}


@pytest.mark.long
def test_a_branch_in_a_chain_is_found_at_a_full_size_set(signer, timing):
    place = branch(signer, CHAIN_STEP, "out[0] & 1")
    assert leaks(timing(signer.target())) == {place: ["SK.seed"]}


def test_branches_on_what_is_published_are_no_leak_even_if_the_signer_checks_its_root(signer, timing):
    branch(signer, FORS_REVEALED, "sig[0] & 1")
    branch(signer, "memcpy(pair, index % 2 ? path : value, N);", "(path[3] ^ value[4]) & 1")
    branch(signer, "hash(ends[i], at, WOTS_HASH, i, step, ends[i], N);", "ends[i][0] & 1")
    branch(signer, LAYER, "root[N - 1] & 1")
    signer.edit("signer.c", END, "return memcmp(root, key->pk_root, N) ? 0 : end - sig;")
    result = timing(signer.target(tiny=True), window="sign", traces=1)
    assert (result.verdict, result.coverage.share) == (PASS, 1.0)


@pytest.mark.parametrize(("edge", "order"), [(-1, "i"), long(0, "length - 1 - i")])
def test_r_with_a_zero_byte_where_its_copy_ends_is_no_leak(signer, timing, edge, order):
    """The output is copied from a state that does not hold it as plain bytes."""
    signer.edit(
        "keccak.c",
        "    for (size_t i = 0; i < length; i++)\n        out[i] = bytes[i];",
        "    volatile uint8_t spread[400], *to = out;\n"
        "    for (size_t i = 0; i < length; i++) spread[2 * i] = bytes[i];\n"
        f"    for (size_t i = 0; i < length; i++) to[{order}] = spread[2 * ({order})];",
    )
    experiment = Experiment(Experiment(signer.target(tiny=True)).subject)  # compiled once for all seeds
    firsts = (Schedule(replace(experiment, seed=seed)).varied(0, 0, 0) for seed in range(1 << 16))
    seed = next(
        i for i, each in enumerate(firsts) if not Signing(experiment.parameter_set, each).randomizer[edge]
    )
    assert timing(experiment.target, seed=seed, traces=1, window="first-prf").verdict == PASS


@pytest.mark.long
@pytest.mark.parametrize("seed", range(20))
def test_the_example_passes_with_any_seed(timing, seed):
    assert timing(EXAMPLES / "firmware/tiny.toml", seed=seed, traces=30).verdict == PASS


@pytest.mark.long
def test_a_signer_that_goes_wrong_after_fors_gets_no_verdict(signer, timing):
    signer.edit("signer.c", "checksum << 4", "checksum << 3")
    with pytest.raises(ToolError, match="signs wrongly"):
        timing(signer.target(tiny=True), traces=1)


def test_a_whole_signature_of_firmware_is_no_window_for_traces(cli, tmp_path):
    options = ("--target", EXAMPLES / "firmware/tiny.toml", "--window", "sign", "--out", tmp_path)
    cli("tvla", *options).assert_error(2, "only for its timing")


def test_the_coverage_counts_the_keys_of_each_phase(timing):
    result = timing("accel", params=TINY, traces=8)
    coverage, found = result.coverage, result.to_dict()
    assert (result.verdict, coverage.secrets, coverage.phases) == (PASS, [*SECRETS], [*PHASES])
    rows = {(row["phase"], row["secret"]): row for row in found["compared"]}
    assert (found["n_long_runs"], [*coverage.left_out]) == (1, ["WOTS+ above layer 0"])
    assert [rows[phase, "SK.seed"]["keys"] for phase in PHASES] == [18, 18, 12, 12]
    assert [rows[phase, "SK.prf"]["keys"] for phase in PHASES] == [16, 16, 12, 12]
    assert (1 - rows["WOTS+", "SK.seed"]["detectable_share"]) ** 12 == pytest.approx(0.05)
    assert "22.1% for SK.seed" in result.summary and "12 keys for SK.seed" in coverage.extent


@pytest.mark.parametrize(
    ("window", "phases", "left_out"),
    [
        ("key-load", 1, {"message hashing", "FORS", "FORS secrets", "WOTS+", "chain values"}),
        ("first-prf", 3, {"the rest of FORS", "WOTS+", "chain values"}),
        ("first-chains", 4, {"the rest of WOTS+"}),
    ],
)
def test_a_named_window_says_what_it_leaves_out(timing, window, phases, left_out):
    coverage = timing("accel", params=TINY, window=window, traces=2).coverage
    assert (coverage.phases, {*coverage.left_out}) == ([*PHASES[:phases]], left_out | {"WOTS+ above layer 0"})


@pytest.mark.long
def test_a_reduced_set_is_named(timing):
    result = timing("cpu", params="shake-128s", traces=2)
    assert result.verdict == PASS and any(TINY in why for why in result.coverage.left_out.values())


def as_an_earlier_release_wrote_it(folder, branches):
    with np.load(folder / "checkpoint.npz") as saved:
        header, (n_traces, reached, _) = saved["checkpoint"], json.loads(str(saved["timing"]))
    np.savez(folder / "checkpoint.npz", checkpoint=header, timing=json.dumps([n_traces, reached, branches]))


def test_the_default_carries_on_in_a_folder_of_first_prf_and_drops_a_false_leak(timing, tmp_path):
    timing("accel", params=TINY, window="first-prf", traces=6)
    place = {"firmware": {"file": "a.c", "line": 1}}
    false = {"place": place, "phase": "signing", "cycle": 9, "trace": 0, "follows": {"SK.prf": 1}}
    as_an_earlier_release_wrote_it(tmp_path / "out", [false])
    resumed, fresh = (timing("accel", out, params=TINY, traces=20) for out in ("out", "fresh"))
    assert resumed.to_dict() == fresh.to_dict() and resumed.verdict == PASS
    with pytest.raises(InputError, match="different settings"):  # it would replace the wider result
        timing("accel", params=TINY, window="first-prf", traces=20)


def delayed_before_wots(tmp_path, count):
    """Copy the built-in firmware, keep a word of SK.seed or its first share in RAM, and add a delay."""
    folder = shutil.copytree(Design("accel").firmware_folder, tmp_path / "firmware")
    for file, old, statement in (
        ("soc/main.c", "key_loaded = req", "signer.sk_seed[0] = *MAILBOX(SK_SEED);"),
        ("core/slh_sign.c", "slh_xmss_tree(", f'for (uint32_t i = {count}; i; i--) __asm__ volatile("");'),
    ):
        (folder / file).write_text((folder / file).read_text().replace(old, statement + old, 1))
    return folder


@pytest.mark.parametrize(
    ("count", "verdict"), [("root[0] & 3", PASS), ("ctx->sk_seed[0] & 3", "leak")], ids=["root", "secret"]
)
def test_verilator_finds_what_the_model_finds(timing, tmp_path, monkeypatch, count, verdict):
    firmware = delayed_before_wots(tmp_path, count)
    settings = {"params": "shake:n=16,h=1,d=1,a=1,k=1", "firmware": firmware, "traces": 1}
    on_the_model = timing("accel", "model", **settings).to_dict()
    monkeypatch.setattr(soc_target, "fits_the_model", lambda _: False)
    assert timing("accel", "verilator", **settings).to_dict() == on_the_model
    assert on_the_model["verdict"] == verdict


def test_a_late_branch_on_one_share_is_inconclusive(timing, tmp_path):
    firmware = delayed_before_wots(tmp_path, "ctx->sk_seed[0] & 1")
    result = timing("masked", params=TINY, firmware=firmware, traces=1)
    assert [doubt.code for doubt in result.doubts] == ["follows-a-share"]


def test_the_plan_says_what_it_costs_or_that_nothing_is_timed():
    cost = TimingCheck(Experiment("accel")).plan()
    assert cost.seconds > 1 and "1,000 traces" in cost.amount and "through layer 0" in cost.amount
    with pytest.raises(Unavailable, match=r"no dut\.wait"):
        TimingCheck(Experiment(EXAMPLES / "rtl/masked_and.toml")).plan()
