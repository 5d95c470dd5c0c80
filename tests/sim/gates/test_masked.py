"""The probing test on the masked target: today's RTL, the first release's, and a broken chi."""

import pytest
from release.stored import unpack

from slhlab.capture import Experiment
from slhlab.evaluate.probing.check import _open_tools
from slhlab.sim import Recorder
from slhlab.targets.soc.gates import PROBED
from slhlab.targets.templates import copy_sources


@pytest.fixture(params=["around a load", pytest.param("default", marks=pytest.mark.long)])
def probe(request, run):
    """The short window has the last round of a PRF call, the next step's load, and its first two rounds."""
    end = Recorder("masked", "shake-128f", "first-prf").n_samples
    options = (
        ()
        if request.param == "default"
        else ("--window", f"{end - 1}:{end + 3}", "--traces", 8192, "--workers", 1)
    )
    return lambda *more: run("probe", "masked", *options, *more)


def shares(leak):
    """Those of the state that combine, and whether from before the clock edge."""
    return {(bit["name"].partition("g_share[")[2][0], bit["cycle"] < leak["cycle"]) for bit in leak["bits"]}


@pytest.mark.long
def test_todays_rtl_passes(probe):
    result = probe()
    assert (result["verdict"], result["controls"]["masks_off"]["passed"]) == ("no-leak-detected", True)
    assert result["decided_by"]["linear"] > 4800 and result["n_uniform_edges"] >= 24
    assert result["n_tested"] < result["n_proved"] / 10
    assert result["public"] and len(result["ideal_generator"]) == 2


def test_a_set_that_hands_its_secrets_to_sha2_makes_them_public():
    exposures = _open_tools(Experiment("masked", params="sha2-128f-keccak-prf"), PROBED).exposures()
    found = {(each.register.rpartition(".")[2], each.what.partition(" that")[0]) for each in exposures}
    assert found == {("result_q", "a FORS secret"), ("result_q", "a WOTS+ chain value")}


def patched(folder, file, old, new):
    """The options for a copy of the sources with one change."""
    rtl, firmware = copy_sources(folder)
    text = (path := folder / file).read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    return "--rtl", rtl, "--firmware", firmware


@pytest.mark.long
def test_a_tap_of_every_secret_is_a_leak(run, tmp_path):
    change = ("tap_enable_q <= data_q[soc_map::FIELD_TAP_ENABLE]", "tap_enable_q <= 1'b1")
    end, options = Recorder("masked", "shake-128f", "first-prf").n_samples, ("--traces", 8192)
    result = run(
        "probe",
        "masked",
        *patched(tmp_path, "rtl/soc/hash_unit.sv", *change),
        "--window",
        f"{end}:{end + 2}",
        *options,
    )
    assert result["verdict"] == "leak"
    assert [leak["net"][-5:] for leak in result["leaks"] if "FORS secret" in leak.get("takes", "")] == [
        "tap_q"
    ]


@pytest.mark.long
def test_firmware_that_taps_the_chains_of_every_key_pair_is_found(tmp_path):
    change = ("(publish & 1 << FIELD_TAP_ENABLE)", "1 << FIELD_TAP_ENABLE")
    firmware = patched(tmp_path, "firmware/unit/unit_backend.c", *change)[3]
    (found, *_) = _open_tools(Experiment("masked", firmware=firmware), PROBED).exposures()
    assert found.register.endswith("tap_q") and "chain value" in found.what


@pytest.mark.long
def test_a_round_that_is_no_permutation_does_not_pass(run, tmp_path):
    options = patched(
        tmp_path, "rtl/keccak/keccak_round.sv", "_i(guard_b[128*y+", "_i(guard_b[128*(y == 3 ? 2 : y)+"
    )
    end = Recorder("masked", "shake-128f", "first-prf").n_samples
    result = run("probe", "masked", *options, "--window", f"{end - 2}:{end}", "--traces", 8192)
    assert result["verdict"] == "inconclusive" and "uniform" in result["doubts"][0]["seen"]


@pytest.mark.long
@pytest.mark.parametrize("params", ["shake-192f", "shake-256f"])
def test_it_passes_with_the_larger_keys(run, params):
    assert run("probe", "masked", "--params", params)["verdict"] == "no-leak-detected"


@pytest.mark.long
def test_the_first_release_leaks_in_loads_and_from_round_to_round(probe, tmp_path):
    unpack("sources.tar.xz", tmp_path)
    leaks = {leak["method"]: leak for leak in probe("--rtl", tmp_path / "rtl")["leaks"][::-1]}
    assert len(leaks["linear"]["bits"]) == 2 and {before for _, before in shares(leaks["linear"])} == {
        True,
        False,
    }
    assert leaks["cut"]["operation"]["keccak_round"] and leaks["cut"]["lines"][0].startswith("keccak_")
    assert len(leaks["linear"]["cycles"]) == 1 < len(leaks["cut"]["cycles"])  # one load, and every round
    assert [bit["cycle"] for bit in leaks["cut"]["bits"]].count(leaks["cut"]["cycle"]) == 1


@pytest.mark.long
def test_a_chi_that_sees_all_shares_leaks_under_glitches_alone(probe, tmp_path):
    rtl, _ = copy_sources(tmp_path)
    chi, term = rtl / "keccak/keccak_chi.sv", "^ (c_i[P1+:Width] & b_i[P2+:Width])"
    last = "^ (b_i[P1+:Width] & a_i[P2+:Width])"
    chi.write_text(chi.read_text().replace(term, "").replace(last, f"{last} {term}"))
    leak = probe("--rtl", rtl, "--model", "glitches")["leaks"][0]
    assert {share for share, _ in shares(leak)} == {"0", "1", "2"} and "g_share[0]" in leak["feeds"]
    assert leak["lines"][0].startswith("keccak_chi.sv")
