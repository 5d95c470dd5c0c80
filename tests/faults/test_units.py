"""Faults in a hash unit, against a model of the example in Python and the reference signer."""

import json
import random
import re
import shlex
from pathlib import Path

import pytest
from faults.fault_support import SMALL
from faults.keccak_model import next_constant, one_round, padded

from slhlab import slhdsa
from slhlab.faults import Request, make_sources
from slhlab.faults.grading import Outcome
from slhlab.faults.host_part import calls_to_strike, completed
from slhlab.faults.releases import ReleaseGrader
from slhlab.faults.seed.affine import solve_affine
from slhlab.faults.sweep import report
from slhlab.slhdsa import reference
from slhlab.slhdsa.hashes import Hashes
from slhlab.slhdsa.sizes import layer_offset

EXAMPLES = Path(__file__).parents[2] / "examples" / "rtl" / "prf"
UNITS = Path(__file__).parents[1] / "targets" / "rtl"
REQUEST = Request.from_seed(slhdsa.get_params(SMALL), 0)


@pytest.fixture
def unit(tmp_path):
    """A target file for the example's RTL, with a small set and perhaps an edited driver."""

    def write(top="prf_unit", edit=("", ""), driver=EXAMPLES / "drive.py", **keys):
        (tmp_path / "drive.py").write_text(driver.read_text().replace(*edit))
        sources = (
            [EXAMPLES / "prf_unit.sv", EXAMPLES / "prf_round.sv"]
            if top == "prf_unit"
            else [EXAMPLES / "prf_*.sv"]
        )
        table = {"top": top, "sources": [*map(str, sources)], "clock": "clk", "driver": "drive.py"}
        table |= {"computes": "prf", "params": SMALL} | keys
        lines = [f"{key} = " + json.dumps(value, separators=(", ", " = ")) for key, value in table.items()]
        (path := tmp_path / "unit.toml").write_text("\n".join(["[rtl]", *lines]))
        return path

    return write


@pytest.fixture
def sweep(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "outcome_map", lambda _: report.Text(""))
    folders = (tmp_path / f"out{i}" for i in range(100))
    return lambda target, *more: cli(
        "faults", "sweep", "--target", target, "--out", next(folders), "--json", *more
    )


def modelled(address, register, bit, cycle):
    """What prf_unit.sv answers if that bit flips just before that edge, and the rounds that it makes."""
    key = REQUEST.key
    state = int.from_bytes(padded(key.pk_seed + address.to_bytes() + key.sk_seed), "little")
    held, rounds = {"state_q": state, "lfsr_q": 1, "round_q": 8}, 0
    while held["round_q"] < 32:
        held[register] ^= (rounds + 1 == cycle) << bit
        if held["round_q"] < 32:
            constant, lfsr = next_constant(held["lfsr_q"])
            state = int.from_bytes(one_round(held["state_q"].to_bytes(200, "little"), constant), "little")
            held, rounds = {"state_q": state, "lfsr_q": lfsr, "round_q": held["round_q"] + 1}, rounds + 1
    return held["state_q"].to_bytes(200, "little")[:16], rounds


def signed_with(monkeypatch, address, answer):
    right = Hashes.prf
    with monkeypatch.context() as patch:
        patch.setattr(Hashes, "prf", lambda fn, at, seed: answer if at == address else right(fn, at, seed))
        return reference.sign(REQUEST.key, REQUEST.message, REQUEST.opt_rand)


@pytest.mark.parametrize("count", [8, pytest.param(1000, marks=pytest.mark.long)])
def test_flips_give_the_signatures_and_the_grades_of_a_model(unit, monkeypatch, count):
    draw, calls, seen = random.Random(0), calls_to_strike(REQUEST), set()
    right = slhdsa.sign_internal(REQUEST.key, REQUEST.message, REQUEST.opt_rand)
    widths = {"state_q": 1600, "lfsr_q": 8, "round_q": 6}
    flips = [("round_q", 5, 1), ("round_q", 5, 2), ("round_q", 5, 3), ("state_q", 900, 0)]
    flips += [
        (name, draw.randrange(widths[name]), draw.randrange(25)) for name in draw.choices([*widths], k=count)
    ]
    with make_sources(None, ["none"], target=unit())[0].open() as injector:
        for name, address in calls.items():
            for register, bit, cycle in flips:
                answer, rounds = modelled(address, register, bit, cycle)
                replay = injector.inject_text([f"flip:cycle={cycle},net={register}[{bit}],call={name}"])
                assert replay.output == signed_with(monkeypatch, address, answer)
                assert reference.verify(REQUEST.key.public_key, REQUEST.message, replay.output)
                assert (answer in replay.output) == (name != "hidden")
                truth = Outcome.HARMLESS if replay.output == right else Outcome.EXPLOITABLE_VALID
                truth = Outcome.SEED_RECOVERED if rounds == 1 and name != "hidden" else truth
                assert replay.injection.grade.outcome == truth, replay.injection.fault
                seen.add(truth)
    assert len(seen) == 3 and list(calls) == ["layer0", "fors", "hidden"]


def test_the_plain_example_gives_its_seed_to_one_flip_of_its_round_counter(sweep, cli):
    outcome = sweep(EXAMPLES / "plain.toml", "--site", "flip-flops")
    result, faults = outcome.json, (1600 + 8 + 6) * 26
    assert "1,614 flip-flops and 0 gates in 26 cycles, which takes about" in outcome.err
    assert (result["verdict"], result["injections"], result["coverage"]["faults"]) == (
        "exploitable",
        faults,
        faults,
    )
    assert result["coverage"]["untried"] == 0 and not result["doubts"]
    worst, widest = result["findings"][:2]
    assert (worst["outcome"], worst["count"], worst["rtl"]["register"]) == ("seed-recovered", 1, "round_q")
    lines = (EXAMPLES / worst["rtl"]["file"]).read_text().split("\n")
    assert "round_q <=" in lines[worst["rtl"]["line"]]  # the first line within its always block
    assert (widest["outcome"], widest["site"]) == ("exploitable-valid", "state_q")
    replayed = cli(*shlex.split(widest["command"])[1:], "--json").json
    assert replayed["reuse"]["layer"] == 21 and replayed["reuse"]["log2_work"] == pytest.approx(
        widest["log2_work"], abs=0.01
    )
    assert cli(*shlex.split(worst["command"])[1:], "--json").json["outcome"] == "seed-recovered"
    together = cli(*shlex.split(result["seed_from_several"]["command"])[1:], "--json").json
    assert together["outcome"] == "seed-recovered" and "seed-recovered" not in together["outcomes"]


def test_inferred_grades_are_those_of_a_sweep_that_signs_every_answer(unit, sweep):
    def found(*more):
        result = sweep(unit(), "--site", "round_q", "--site", "lfsr_q", "--model", "flip,stuck0", *more).json
        return result["coverage"], {
            (f["site"], f["outcome"], f["secret"]): f["count"] for f in result["findings"]
        }

    (coverage, inferred), (whole, signed) = found("--workers", 2), found("--injections", "all")
    assert inferred == signed and coverage["inferred"] > 0 == whole["inferred"]
    assert {"seed-recovered", "hang"} <= {outcome for _, outcome, _ in signed}
    coverage, hidden = found("--window", "hidden")
    assert {outcome for _, outcome, _ in hidden} == {"exploitable-valid", "hang"}
    assert "keeps back" in coverage["phases"][0]


def test_a_slow_answer_is_graded_and_only_the_drivers_limit_makes_a_hang(unit, cli):
    def outcome(limit):  # the counter falls from 16 to 0, so the unit makes 40 rounds
        target = unit(edit=("limit=100", f"limit={limit}"))
        return cli(
            "faults", "inject", "--target", target, "--fault", "flip:cycle=9,net=round_q[4]", "--json"
        ).json["outcome"]

    assert (outcome(40), outcome(39)) == ("exploitable-valid", "hang")


@pytest.mark.parametrize("site", ["flip-flops", pytest.param("*", marks=pytest.mark.long)])
def test_the_duplicated_example_withstands_every_single_flip(sweep, site):
    result = sweep(EXAMPLES / "duplicated.toml", "--site", site).json
    assert result["verdict"] == "none-found" and result["withstands"].startswith(
        "The unit withstands every single flip"
    )
    assert result["changed"] == result["coverage"]["untried"] == 0 and result["detected"] > 70_000


def test_pairs_get_through_the_duplicated_example(unit, sweep, cli):
    target = unit("prf_duplicated", alarm="alarm_o")
    result = sweep(target, "--after", "auto", "--site", "*round_q*", "--site", "alarm_o").json
    assert result["withstands"] == "The unit withstands every single flip at the chosen sites, but not two."
    assert result["findings"][0]["outcome"] == "seed-recovered"
    (stuck,) = (each for each in result["findings"] if each["site"] == "alarm_o")
    assert cli(*shlex.split(stuck["command"])[1:], "--json").json["exploitable"]

    first = "flip:cycle=9,net=u_first.lfsr_q[3]"
    result = sweep(target, "--after", first, "--site", "u_second.*_q*", "--window", "9:10").json
    assert [each["faults"] for each in result["findings"]] == [[first, first.replace("first", "second")]]
    assert result["exploitable"] == 1


def test_an_alarm_after_the_drivers_end_is_too_late(unit, sweep):
    target = unit("prf_duplicated", ("dut.tick()  # in which", "#"), alarm="alarm_o")
    result = sweep(target, "--site", "u_first.lfsr_q").json
    assert result["verdict"] == "exploitable"
    assert re.match(
        rf"{result['exploitable']} faults that got through did raise the alarm", result["warnings"][0]
    )


def test_bad_settings_are_refused(unit, sweep, cli):
    sweep(unit(), "--after", "auto").assert_error(2, "names no `alarm`")
    sweep(unit(), "--window", "layer1").assert_error(2, "layer0")
    sweep(unit(), "--window", "20:99").assert_error(2, "reaches past the driver's 26 cycles")
    sweep(unit(), "--params", "shake-128s").assert_error(2, "is built for")
    two = "flip:cycle=1,net=round_q[0],call=fors;flip:cycle=2,net=round_q[0],call=hidden"
    cli("faults", "inject", "--target", unit(), "--fault", two).assert_error(2, "another fault names fors")


def test_the_masked_example_gives_its_seed_after_half_a_round(sweep):
    worst = sweep(EXAMPLES / "masked.toml", "--site", "done_o").json["findings"][0]
    assert (worst["outcome"], worst["method"]) == (
        "seed-recovered",
        "a revealed PRF output was a linear function of it",
    )


@pytest.mark.long
@pytest.mark.parametrize("params, rounds", [("sha2-128f", (9, 10)), ("sha2-256f", (13, 14, 15, 16))])
def test_a_sha256_unit_gives_its_seed_after_the_rounds_that_can_be_solved(
    unit, sweep, tmp_path, params, rounds
):
    target = unit(
        "sha256_unit", driver=UNITS / "sha256_unit.py", sources=str(UNITS / "sha256_unit.sv"), params=params
    )
    assert sweep(target, "--site", "round_q[6]", "--injections", "all").json["verdict"] == "exploitable"
    cycles = re.findall(r"cycle=(\d+),.*seed-recovered", (tmp_path / "out0/injections.csv").read_text())
    assert [int(cycle) - 1 for cycle in cycles] == [*rounds]


FLAWED = """
module flawed (input clk, rst_ni, start_i, input [127:0] sk_seed_i, pk_seed_i, input [255:0] address_i,
               output done_o, output [127:0] prf_o);
  reg [127:0] key_q, mask_q;
  reg [3:0] view_q = 0;
  wire [127:0] prf;
  prf_unit u (.clk, .rst_ni, .start_i, .sk_seed_i, .pk_seed_i, .address_i, .done_o, .prf_o(prf));
  always @(posedge clk) {key_q, mask_q, view_q} <= {sk_seed_i, prf, view_q};
  assign prf_o = view_q[0] ? key_q : view_q[1] ? {key_q[12:0], key_q[127:13]} ^ pk_seed_i
      : view_q[2] ? {key_q[31:0], prf[95:0]} : view_q[3] ? key_q ^ mask_q : prf;
endmodule
"""


@pytest.mark.long
def test_a_key_register_that_reaches_the_output(unit, cli, tmp_path):
    (tmp_path / "flawed.sv").write_text(FLAWED)
    target = unit("flawed", sources=["flawed.sv", str(EXAMPLES / "prf_*.sv")])
    inject = ("faults", "inject", "--target", target, "--json", "--fault")
    found = [cli(*inject, f"flip:cycle=3,net=view_q[{bit}]").json for bit in range(4)]
    assert [(each["outcome"], each["secret"]) for each in found] == [
        *[("seed-recovered", "SK.seed")] * 2,
        ("exploitable-valid", "part of SK.seed"),
        ("exploitable-valid", None),
    ]


@pytest.mark.parametrize("n, rank", [(16, 128), (16, 120), (16, 40), (16, 0), (32, 256)])
def test_the_linear_bits_of_an_answer_are_solved_and_no_others(n, rank):
    draw = random.Random(rank)
    rows = [1 << bit | draw.getrandbits(bit) for bit in range(8 * n - rank, 8 * n)]

    def answer(seed):
        linear = sum((row & int.from_bytes(seed)).bit_count() % 2 << bit for bit, row in enumerate(rows))
        return ((linear | draw.getrandbits(8 * n - rank) << rank) ^ 0xABCDEF).to_bytes(n)

    seed = draw.randbytes(n)
    known, seeds = solve_affine(answer(seed), lambda seeds: [*map(answer, seeds)])
    assert known == rank
    assert (seed in [seeds[at : at + n] for at in range(0, len(seeds), n)]) == (rank > 100)


def test_the_host_completes_a_start_as_the_faulted_signer_would(monkeypatch):
    params, calls = REQUEST.key.params, calls_to_strike(REQUEST)
    grader = ReleaseGrader(REQUEST)
    for name, ends in [("fors", (32, layer_offset(params, 0) + 100)), ("layer0", (layer_offset(params, 1),))]:
        faulty = signed_with(monkeypatch, calls[name], bytes(range(16)))
        for end in (end // 16 * 16 for end in ends):
            assert completed(REQUEST, grader.fault_free, faulty[:end]) == faulty != grader.fault_free
    other = slhdsa.sign_internal(REQUEST.key, REQUEST.message, bytes(16))
    for right in (grader.fault_free, other):
        assert completed(REQUEST, grader.fault_free, right[:48]) == right


def test_one_round_with_any_constant_gives_the_seed(monkeypatch):
    key, address = REQUEST.key, calls_to_strike(REQUEST)["fors"]
    answer = one_round(padded(key.pk_seed + address.to_bytes() + key.sk_seed), 0x800000000000000A)[:16]
    grade = ReleaseGrader(REQUEST).grade(signed_with(monkeypatch, address, answer))
    assert grade.outcome is Outcome.SEED_RECOVERED
