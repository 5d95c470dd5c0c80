"""What the first release stored opens whole, and can be extended."""

import json
from pathlib import Path

import numpy as np
import pytest
from release import stored

from slhlab import slhdsa
from slhlab.campaign.stored import load_stored
from slhlab.paper.stored import condense
from slhlab.targets.soc.design import Design

SETS = stored.read_data("sets.json")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    stored.unpack("stored.tar.xz", tmp_path)
    stored.relocate(tmp_path, packing=False)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", SETS)
def test_a_set_opens(name):
    if name.endswith((".h5", ".ets")):
        pytest.importorskip("h5py")
    assert stored.fingerprint(name) == SETS[name]


@pytest.mark.usefixtures("same_compiler")
@pytest.mark.parametrize("rtl", ["released", pytest.param("today's", marks=pytest.mark.long)])
@pytest.mark.parametrize("name", stored.CAPTURES)
def test_a_set_is_extended(extend, sources, name, rtl):
    extended, _ = extend(name, *stored.CAPTURES[name], *(sources if rtl == "released" else sources[2:]))
    assert extended["n_traces"] == stored.CAPTURES[name][2]
    assert stored.fingerprint(name) == stored.fingerprint("fresh")


@pytest.mark.usefixtures("same_compiler")
@pytest.mark.parametrize("rtl", [pytest.param("released", marks=pytest.mark.long), "today's"])
@pytest.mark.parametrize("name", stored.CAMPAIGNS)
def test_a_campaign_is_extended(extend, sources, name, rtl):
    extended, fresh = extend(name, *stored.CAMPAIGNS[name], *(sources if rtl == "released" else sources[2:]))
    assert extended["n_traces"] == stored.CAMPAIGNS[name][2]
    stored.assert_same_campaign(name, extended, fresh)


def test_a_set_is_tested_again_in_its_folder(cli, no_plots):
    """With no --rtl or --firmware: the traces need neither."""
    t, before = np.load("of-set/t.npy"), json.loads(Path("of-set/result.json").read_text())
    Path("of-set/t.npy").unlink()
    after = cli(*stored.ON_SET.split(), "--json").json
    np.testing.assert_allclose(np.load("of-set/t.npy"), t, atol=1e-9)
    for key in ("verdict", "class_counts", "argmax", "simulated"):
        assert after[key] == before[key]
    assert after["provenance"].items() >= before["provenance"].items() - {("slhlab", "0.1.0")}


@pytest.mark.usefixtures("same_compiler")
def test_a_sets_leaks_are_explained_with_its_sources(cli, sources, no_plots):
    before = json.loads(Path("of-set/result.json").read_text())["leaks"][0]
    after = cli(*stored.ON_SET.split(), *sources, "--json").json["leaks"][0]
    for key in ("peak", "phase", "operation", "firmware"):
        assert after[key] == before[key]


@pytest.mark.parametrize("name", stored.SWEEPS)
def test_a_sweep_is_extended(request, extend, sources, name):
    """The sweeps were made on built-in sources. Where the firmware has changed, a copy must stand in."""
    settings = json.loads(Path(name, "result.json").read_text())["settings"]
    options = (
        () if settings.get("firmware_sha256") in (None, Design("accel").firmware_hash()) else sources[2:]
    )
    if name != "hash-sweep":
        request.getfixturevalue("same_compiler")
    before = Path(name, "injections.csv").read_bytes()
    extended, fresh = extend(name, *stored.SWEEPS[name], *options)
    assert extended["countermeasures"] == fresh["countermeasures"]
    assert extended["countermeasures"][0]["injections"] == stored.SWEEPS[name][2]
    after = Path(name, "injections.csv").read_bytes()
    assert after.startswith(before)
    assert after == Path("fresh/injections.csv").read_bytes()


def test_a_row_of_a_sweep_is_replayed(cli):
    for row in (0, 59):
        assert cli("faults", "inject", "hash-sweep", "--row", row, "--json").json["matches_row"]


@pytest.mark.parametrize("kind", stored.KEY_FORMATS)
def test_key_files_open(kind):
    key = slhdsa.keygen("shake-128f", stored.KEY_SEED)
    params = "shake-128f" if kind in ("raw", "hex") else None
    assert slhdsa.read_secret_key(Path(f"sk.{kind}"), params) == key
    assert slhdsa.read_public_key(Path(f"pk.{kind}"), params) == key.public_key


def test_a_key_of_a_custom_set_verifies_and_signs(cli):
    message = ("--in", "image.bin", "--context", "firmware")
    assert cli("verify", "--pub", "small.pub", *message, "--sig", "image.sig").status == 0
    assert cli("sign", "--key", "small", *message, "--sig", "again.sig", "--deterministic").status == 0
    assert Path("again.sig").read_bytes() == Path("image.sig").read_bytes()


def test_a_result_and_a_stored_run_open():
    result, t = json.loads(Path("tvla/result.json").read_text()), np.load("tvla/t.npy")
    for run in (load_stored("stored-run.json"), condense("tvla", "again.json")):
        assert run.result.items() >= result.items()
        assert run.n_traces == run.growth[-1].n_traces == stored.CAMPAIGNS["tvla"][1]
        np.testing.assert_allclose(run.t, t[run.samples], rtol=1e-4)
        assert "--target accel" in run.command
        assert f"{result['max_abs_t']:.2f}" in run.summary()
        assert run.plot_t().axes
