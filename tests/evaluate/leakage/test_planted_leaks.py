"""Leaks that were put into a copy of the sources must be found and named; without them, nothing is found."""

import re
from pathlib import Path

import pytest
from source_edits import replace_code

from slhlab.campaign import BivariateTest, Execution, SpecificTest, tvla
from slhlab.capture import Experiment
from slhlab.sim import Recorder
from slhlab.slhdsa.hashes import AddressType
from slhlab.targets.templates import copy_sources

pytestmark = pytest.mark.usefixtures("no_plots")

KEY_LOAD = "    write_words(REG_SK_SEED, MAILBOX(SK_SEED), 3 * SLH_MAX_WORDS);\n"
GUIDE = Path(__file__).parents[3] / "docs" / "guide" / "explaining-leaks.md"


def plant(path, *changes):
    text = path.read_text()
    for old, new in changes:
        text = replace_code(text, old, new)
    path.write_text(text)


def line_of(path, text):
    (number,) = [i for i, line in enumerate(path.read_text().splitlines(), 1) if text in line]
    return number


def test_the_guide_finds_firmware_that_xors_two_shares_and_passes_once_it_is_mended(cli, tmp_path):
    assert cli("init", tmp_path / "mine").status == 0
    firmware = tmp_path / "mine" / "firmware"
    source = firmware / "unit" / "unit_target.c"
    leaking, mended = re.findall(r"```c\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    plant(source, (KEY_LOAD, leaking))
    command = ["tvla", "--target", "masked", "--window", "key-load", "--firmware", firmware, "--traces", 200]
    command += ["--backend", "verilator", "--workers", 1, "--fail-on-leak"]

    outcome = cli(*command, "--out", tmp_path / "found", "--json")
    assert outcome.status == 1
    leak = outcome.json["leaks"][0]
    xor, third = line_of(source, "seed[i] ^ seed[8 + i]"), line_of(source, "= seed[16 + i]")
    named = leak["firmware"]
    assert (named["function"], named["file"], named["line"]) == (
        "target_load_secrets",
        "unit/unit_target.c",
        xor,
    )
    assert named["overwrites"]["line"] == third
    assert (leak["phase"], leak["confirmed"]) == ("Key load", True)
    assert (
        f"target_load_secrets at unit/unit_target.c:{xor}" in cli(*command, "--out", tmp_path / "found").out
    )

    plant(source, (leaking, mended))
    cli(*command, "--out", tmp_path / "found").assert_error(2, "firmware_sha256")
    assert cli(*command, "--out", tmp_path / "mended").status == 0


def test_two_shares_that_never_meet_the_third_take_a_bivariate_test(tmp_path):
    _, firmware = copy_sources(tmp_path)
    source = firmware / "unit" / "unit_target.c"
    folded = """
    volatile uint32_t *seed = MAILBOX(SK_SEED);
    seed[0] ^= seed[8];
    seed[8] = 0;
"""
    plant(source, (KEY_LOAD, folded + KEY_LOAD))
    experiment = Experiment("masked", traces=1500, window="key-load", firmware=firmware, backend="verilator")
    result = tvla(experiment, tmp_path / "pairs", Execution(1), test=BivariateTest("340:520"))
    assert result.verdict == "leak" and result.controls["shuffled_labels"].passed
    places = [
        (leak.details["firmware"], leak.details["partner"]["firmware"]) for leak in result.assessment.leaks
    ]
    assert {"target_load_secrets", "write_words"} >= {each["function"] for each in places[0]}
    assert result.assessment.leaks[0].details["partner"]["sample"] < result.assessment.argmax


@pytest.mark.long
def test_rtl_that_loads_the_key_without_fresh_masks(cli, tmp_path):
    rtl, _ = copy_sources(tmp_path)
    whole = "sk_seed_i[255:0] ^ sk_seed_i[511:256] ^ sk_seed_i[767:512]"
    plant(
        rtl / "keccak" / "keccak_state.sv",
        ("(sk_seed_i[256*s+:256])", f"(s == 0 ? {whole} : 256'b0)"),
        ("block[64*i+:64] ^ mask;", "block[64*i+:64] ^ (prf_i ? 64'b0 : mask);"),
    )
    options = ["--target", "masked", "--rtl", rtl, "--traces", 600, "--workers", 1, "--json"]
    result = cli("tvla", *options, "--out", tmp_path / "out").json
    (leak,) = result["leaks"]
    assert leak["operation"] == {
        "function": "PRF",
        "address": {"type": "FORS_PRF", "index": 0},
        "keccak_round": 1,
        "under_way": True,
    }
    assert [group["name"] for group in leak["register_groups"]] == ["hash.keccak.state"]
    assert leak["registers"] and all(
        "u_state.g_share[0].g_lane" in each["name"] for each in leak["registers"]
    )

    # A stored set is explained in the same way, once its sources are named.
    assert cli("capture", *options, "--out", tmp_path / "set").status == 0
    assert cli("tvla", tmp_path / "set", "--rtl", rtl, "--out", tmp_path / "a", "--json").json["leaks"] == [
        leak
    ]
    unnamed = cli("tvla", tmp_path / "set", "--out", tmp_path / "b", "--json")
    assert "operation" not in unnamed.json["leaks"][0] and "--rtl" in unnamed.err


def test_rtl_that_recombines_a_chain_value(tmp_path):
    rtl, _ = copy_sources(tmp_path)
    debug = """
  for (genvar i = 0; i < 4; i++) begin : g_debug
    logic [63:0] debug_q;
    always_ff @(posedge clk_i)
      if (load_i && chain_i) debug_q <= state[64*i+:64] ^ state[1600+64*i+:64] ^ state[3200+64*i+:64];
  end
"""
    plant(rtl / "keccak" / "keccak_state.sv", ("  logic unused;\n", debug + "  logic unused;\n"))
    params = "shake:n=32,h=1,d=1,a=1,k=1"
    calls = Recorder("masked", params, "0:5000").hash_calls()
    start = next(call.start for call in calls if call.address and call.address.type == AddressType.WOTS_PRF)
    experiment = Experiment("masked", params, 2500, f"{start}:{start + 110}", rtl=rtl)
    result = tvla(experiment, tmp_path / "out", Execution(1), test=SpecificTest("chain-value"))
    assert result.verdict == "leak"
    chain = {"layer": 0, "keypair": 0, "chain": 0}
    for leak in (each.details for each in result.assessment.leaks):
        step = leak["intermediate"]["step"]
        assert leak["intermediate"] == {"name": "chain-value", "by": "transition", **chain, "step": step}
        assert leak["operation"]["function"] == "F"
        assert leak["operation"]["address"] == {"type": "WOTS_HASH", **chain, "hash": step}
        assert leak["registers"] and all(each["name"].endswith("debug_q") for each in leak["registers"])
