"""The probing test on the masked target: today's RTL, the first release's, and a broken chi."""

import pytest
from release.stored import unpack

from slhlab.sim import Recorder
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


def test_todays_rtl_passes(probe):
    result = probe()
    assert (result["verdict"], result["controls"]["masks_off"]["passed"]) == ("no-leak-detected", True)
    assert result["decided_by"]["linear"] > 4800 and result["public"]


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
