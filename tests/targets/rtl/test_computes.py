"""Designs that compute the PRF or a signature: their inputs, their answers, and their leakage."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from slhlab import slhdsa
from slhlab.campaign import Execution, Plan, evaluate
from slhlab.capture import Experiment, Schedule
from slhlab.slhdsa import reference
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.targets.capabilities import Registers
from slhlab.targets.rtl.values import Bits
from slhlab.traces import open_traces

HERE = Path(__file__).parent
UNITS = HERE.parents[2] / "examples" / "rtl" / "prf"
TOY = "shake:n=16,h=2,d=2,a=2,k=2"
UNIT = """
dut.set(rst_ni=1, sk_seed_i={key}, pk_seed_i={seed}, address_i={address}, start_i=1)
dut.trigger()
dut.tick()
dut.set(start_i=0)
dut.wait("done_o")
out = dut["prf_o"]
{answer}
"""


@pytest.fixture
def unit(target):
    """Writes a target file for the plain unit, whose driver may make a mistake."""

    def write(
        key='x["sk_seed"]', seed='x["pk_seed"]', address='x["address"]', answer="dut.answer(out)", **keys
    ):
        table = {"top": "prf_unit", "sources": [str(UNITS / "prf_unit.sv"), str(UNITS / "prf_round.sv")]}
        table |= {"secret": None, "public": None, "computes": "prf", "params": "shake-128f"}
        return target(UNIT.format(key=key, seed=seed, address=address, answer=answer), **table | keys)

    return write


@pytest.fixture
def signer(target):
    """Writes a target file for the toy signer, whose driver collects so many words."""

    def write(words, **keys):
        body = f"import runpy\nrunpy.run_path({str(HERE / 'toy_signer.py')!r})['drive'](dut, x, {words})"
        table = {"top": "toy_signer", "sources": [str(HERE / "toy_signer.sv"), str(UNITS / "prf_round.sv")]}
        table |= {"secret": None, "public": None, "computes": "signature", "params": TOY}
        return target(body, **table | keys)

    return write


@pytest.mark.parametrize(
    ("name", "verdict"), [("plain", "leak"), ("masked", "no-leak-detected"), ("duplicated", "leak")]
)
def test_the_examples_give_their_verdicts(tvla, name, verdict):
    for test in ([], ["--specific", "all"]):
        result = tvla(UNITS / f"{name}.toml", *test).json
        assert (result["verdict"], result["warnings"]) == (verdict, []), test
        assert "SK.seed" in result["coverage"]["secrets"]
        assert {"SK.prf"} < {each["what"] for each in result["coverage"]["left_out"]}
        assert name != "masked" or result["controls"]["masks_off"]["passed"]


def test_each_trace_is_a_prf_call_of_its_signature_whose_output_stays_secret(cli, unit, tmp_path):
    class Watched(Hashes):
        def prf(self, adrs, sk_seed):
            made[adrs.to_bytes()] = super().prf(adrs, sk_seed)
            return made[adrs.to_bytes()]

    params, stored = slhdsa.get_params(TOY), tmp_path / "set.zarr"
    options = ("--schedule", "profile", "--traces", 24, "--out", stored)
    assert cli("capture", "--target", unit(params=TOY), *options).status == 0
    with open_traces(stored) as traces:
        rows = [{name: traces.field(name)[i].tobytes() for name in traces.fields} for i in range(24)]
    for row in rows:
        made, fn = {}, Watched(params, row["pk_seed"])
        md, tree, leaf = reference.split_digest(
            params, fn.h_msg(row["randomizer"], row["pk_root"], row["message"])
        )
        shown = reference.fors_sign(fn, md, row["sk_seed"], Address(0, tree, AddressType.FORS_TREE, leaf))
        shown += reference.ht_sign(fn, bytes(16), row["sk_seed"], tree, leaf)
        assert made[row["address"]] not in shown
    kinds = {
        (address.type, address.layer) for address in (Address.from_bytes(row["address"]) for row in rows)
    }
    assert kinds == {(AddressType.FORS_PRF, 0), (AddressType.WOTS_PRF, 0), (AddressType.WOTS_PRF, 1)}


@pytest.mark.parametrize(
    "answer",
    ["out.words(32)", "out.words(8)", "out.words(5)", "[out.words(64), x['address']]", "x.join(out, b'1')"],
)
def test_an_answer_may_be_words_and_may_go_on(tvla, unit, answer):
    assert tvla(unit(answer=f"dut.answer({answer})"), "--traces", 60).json["verdict"] == "leak"


@pytest.mark.parametrize(
    ("mistake", "status", "cause"),
    [
        ({"answer": "dut.answer(out.swapped())"}, 3, "its answer has its bytes reversed"),
        ({"answer": "dut.answer(out.swapped(32))"}, 3, ".swapped(32) undoes"),
        ({"answer": "dut.answer(out.words(64)[::-1])"}, 3, "64-bit words in reverse order"),
        ({"answer": "dut.answer([x['pk_seed'], out])"}, 3, "starts at byte 16"),
        ({"address": "x['address'].swapped(32)"}, 3, 'reads x["address"] with the bytes of each 32-bit word'),
        (
            {"key": "x['sk_seed'].swapped()", "answer": "dut.answer(out.swapped())"},
            3,
            "reversed, which .swapped() undoes, and its",
        ),
        ({"params": "sha2-128f"}, 3, 'computes params = "shake-128f"'),
        ({"answer": "dut.answer(out ^ out)"}, 3, "all zeros"),
        ({"answer": "dut.answer(out ^ 1 << 127)"}, 3, ", for sk_seed "),
        ({"answer": "dut.answer(out[0:64])"}, 2, "has 128 bits, and this answer 64"),
        ({"answer": "dut.answer(5)"}, 2, "5 has no width"),
        ({"answer": "dut.answer([])"}, 2, "at least one bit"),
        ({"answer": "dut.answer(out), dut.answer(out)"}, 2, "called twice"),
        ({"answer": "pass"}, 2, "must call dut.answer"),
        ({"key": "x['sk_prf']"}, 2, "choose from sk_seed, pk_seed, address"),
        ({"params": None}, 2, "needs `params`"),
        ({"params": "shake-129"}, 2, "unknown parameter set"),
        ({"computes": "hash"}, 2, "choose from prf, signature"),
        ({"secret": {"key": 8}}, 2, "takes the place of"),
        ({"computes": None}, 2, "needs `secret`, or else `computes`"),
        ({"computes": None, "secret": {"key": 8}}, 2, "`params` needs `computes`"),
    ],
)
def test_mistakes_are_named(tvla, unit, mistake, status, cause):
    tvla(unit(**mistake)).assert_error(status, cause)


def test_an_answer_that_is_rarely_wrong_ends_every_kind_of_run(cli, unit, tmp_path):
    """The lab's own trial inputs miss this PK.seed, which is that of the campaign's trace 5."""
    rare = int.from_bytes(Schedule(Experiment(unit()))[5].pk_seed, "little")
    path = unit(answer=f"dut.answer(out ^ (x['pk_seed'] == {rare}))")
    for number, command in enumerate((["tvla"], ["capture"], ["tvla", "--leakage", "nets"])):
        outcome = cli(*command, "--target", path, "--traces", 40, "--out", tmp_path / f"{number}.zarr")
        outcome.assert_error(3, "answer is wrong for shake-128f in trace 5")


def test_options_that_a_unit_cannot_have_are_refused(tvla, unit):
    tvla(unit(), "--schedule", "held-prf").assert_error(2, "never gets")
    tvla(unit(), "--params", "shake-256f").assert_error(2, "built for shake-128f")


def test_values_are_joined_cut_and_swapped_as_strings_of_bytes_are():
    first, second = (hashlib.shake_128(name).digest(12) for name in (b"a", b"b"))
    value = Bits.strings([first, second])
    assert Bits.joined([value, b"xy"]).rows.tobytes() == first + b"xy" + second + b"xy"
    assert value.swapped().rows[1].tobytes() == second[::-1]
    assert value.swapped(32).rows[0].tobytes() == np.frombuffer(first, "<u4").byteswap().tobytes()
    assert Bits.joined(value.words(7)).integers() == value.integers()
    assert [len(word) for word in value.words(64)] == [64, 64]


def test_a_sha2_unit_gets_its_state_and_short_address_and_leaks_its_rounds(tvla, target):
    for params in ("sha2-128s", "sha2-192f", "sha2-256f"):
        table = {
            "top": "sha256_unit",
            "sources": [str(HERE / "sha256_unit.sv")],
            "secret": None,
            "public": None,
        }
        path = target("pass", **table, computes="prf", params=params, driver=str(HERE / "sha256_unit.py"))
        result = tvla(path, "--specific", "all").json
        assert {leak["intermediate"]["name"] for leak in result["leaks"]} == {"sha2-rounds"}
        assert result["leaks"][0]["registers"][0]["name"] == "work_q"


def test_a_signers_first_calls_are_found_where_the_design_makes_them(signer):
    """A call takes a cycle for each lane and for the padding, 24 for its rounds, and one to end."""
    experiment = Experiment(signer(79), window="0:300")
    calls = experiment.subject.get(Registers).inspector(experiment.setup).timeline.calls
    assert [call.function for call in calls[:6]] == ["PRF_msg", "H_msg", "PRF", "F", "PRF", "F"]
    assert [call.stop - call.start for call in calls[:6]] == [34, 36, 34, 34, 34, 34]
    assert [(call.address.position, call.follows) for call in calls[2:6:2]] == [(0, 3), (1, 3)]


def test_a_signer_is_traced_up_to_its_first_prf_call_and_both_secrets_are_tested(tvla, signer):
    result = tvla(path := signer(79)).json
    assert (result["verdict"], result["n_samples"], result["warnings"]) == ("leak", 104, [])
    assert result["coverage"]["secrets"] == ["SK.seed", "SK.prf"]
    assert [each["verdict"] for each in result["follow_ups"]] == ["leak"]
    found = {leak["intermediate"]["name"] for leak in tvla(path, "--specific", "all").json["leaks"]}
    assert found == {"theta-output", "prf-output"}


def test_sk_prf_is_tested_where_sk_seed_never_comes(tvla, signer):
    result = tvla(signer(1)).json
    assert (result["verdict"], result["max_abs_t"] < result["critical_value"]) == ("leak", True)
    assert [each["secrets"] for each in result["follow_ups"] if each["verdict"] == "leak"] == [["SK.prf"]]


def test_a_signer_is_wrong_even_if_its_traces_end_before_the_mistake(tvla, signer):
    tvla(signer(79, params="shake:n=16,h=2,d=2,a=2,k=1")).assert_error(3, "from byte 64 on, in the hypertree")
    tvla(signer(7, params=f"sphincs+-{TOY}")).assert_error(3, f'write params = "{TOY}"')


@pytest.mark.parametrize("slow", [0, pytest.param(1, marks=pytest.mark.long)])
def test_a_signers_waits_may_follow_what_it_publishes_but_no_secret(cli, signer, tmp_path, slow):
    """The WOTS+ values leave after as many steps as their digits say, and those differ between keys."""
    path = signer(12, parameters={"Slow": 1} if slow else None)
    result = cli("timing", "--target", path, "--traces", 16, "--out", tmp_path / "out", "--json").json
    assert [[*leak["follows"]] for leak in result["leaks"]] == [["SK.prf"]] * slow
    assert result["verdict"] == ("leak" if slow else "no-leak-detected")


def evaluated(out, name, **settings):
    result = evaluate(Plan(target=str(UNITS / f"{name}.toml"), **settings), out, Execution(1)).to_dict()
    return result, {test["name"]: test["verdict"] for test in result["tests"]}


def test_evaluate_says_what_the_host_did(tmp_path, no_plots):
    result, verdicts = evaluated(tmp_path, "plain", traces=1000, skip=["faults"])
    assert verdicts == {
        "timing": "no-leak-detected",
        "run-order-1": "leak",
        "run-order-2": "leak",
        "specific": "leak",
        "key-recovery": "recovered",
    }
    assert "in the design's place" in result["about"]["The host"]
    assert "computed the chains" in (tmp_path / "report.html").read_text()


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "leakage", "recovery", "faults"),
    [
        ("plain", "leak", "recovered", "exploitable"),
        ("masked", "no-leak-detected", "not-recovered", "exploitable"),
        ("duplicated", "leak", "recovered", "none-found"),
    ],
)
def test_whole_evaluations_of_the_examples(tmp_path, name, leakage, recovery, faults):
    _, verdicts = evaluated(tmp_path, name)
    assert {verdicts.get(test, leakage) for test in ("run-order-1", "specific", "probing")} == {leakage}
    assert (verdicts["key-recovery"], verdicts["faults-own"]) == (recovery, faults)
