"""Users' copies of the first release's rtl/ and firmware/ still work, and give the same t."""

import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from release.outputs import SMALL
from release.stored import DATA, SOURCE_RUNS, read_data
from targets.soc.sim_support import random_input

from slhlab._stored import differences
from slhlab.capture.instruments.sources import identity
from slhlab.sim import Recorder, Signer
from slhlab.slhdsa import get_params, keygen, sign_internal
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.model_recorder import fits_the_model


@pytest.mark.parametrize("countermeasure", ["none", "dual"])
@pytest.mark.parametrize("target", ["cpu", "accel", "masked"])
def test_the_released_rtl_is_todays_circuit_but_for_the_masking(sources, target, countermeasure):
    released, today = (Design(target, rtl, countermeasure=countermeasure) for rtl in (sources[1], None))
    changed = differences({"rtl": released.rtl_hash()}, {"rtl": today.rtl_hash()})
    assert bool(changed) == (target == "masked"), "see the docstring of slhlab._stored"
    if countermeasure == "none":
        stale = differences({"identity": identity(released).hex()}, {"identity": identity(today).hex()})
        assert bool(stale) == (target == "masked")


@pytest.mark.usefixtures("same_compiler")
@pytest.mark.parametrize(
    ("target", "params", "window"),
    [
        ("accel", "shake:n=16,h=2,d=2,a=2,k=2", "all"),
        ("accel", "sha2:n=32,h=1,d=1,a=2,k=2", "all"),
        ("cpu", "shake-128f", "key-load"),
        ("cpu", "shake-128f", "0:300000"),
        ("cpu", "sha2-256f", "0:300000"),
    ],
)
def test_without_masks_or_guard_the_released_sources_give_todays_traces(sources, target, params, window):
    released, today = Design(target, sources[1], sources[3]), Design(target)
    assert not differences(released.hashes(), today.hashes()), "see the docstring of slhlab._stored"
    given = random_input(target, get_params(params).n, 1)
    np.testing.assert_array_equal(
        *(Recorder(each, params, window).record(*given) for each in (released, today))
    )


@pytest.mark.parametrize("kept", ["rtl", "firmware"])
@pytest.mark.parametrize(("target", "countermeasure"), [("masked", "none"), ("accel", "shuffled")])
def test_one_released_folder_works_with_todays_other_one(sources, kept, target, countermeasure):
    design = Design(target, countermeasure=countermeasure, **{kept: sources[1 if kept == "rtl" else 3]})
    key = keygen(SMALL, bytes(range(48)))
    assert Signer(design).sign(key, b"m")[0] == sign_internal(key, b"m", key.pk_seed)
    assert not design.sealed


@pytest.mark.parametrize("leaks", [True, False])
def test_the_changelog_tells_the_leaking_rtl_from_the_mended_one(cli, sources, tmp_path, leaks):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    design = Design("masked", sources[1] if leaks else None)
    options = ("--target", "masked", "--rtl", design.rtl_folder)
    built = cli("bitstream", *options, "--project-only", "--out", tmp_path / "project", "--json").json
    (search,) = re.findall(r"^(grep .*) FOLDER$", changelog, re.M)
    for folder in (design.rtl_folder, tmp_path / "project"):
        found = subprocess.run([*shlex.split(search), folder], capture_output=True, text=True)
        assert (len(found.stdout.splitlines()), found.stderr) == (2 if leaks else 0, "")

    cli("capture", *options, "--window", "0:9", "--traces", 2, "--out", tmp_path / "set.zarr")
    (of_set,) = set(re.findall(r'"rtl_sha256": "(\w+)"', cli("info", tmp_path / "set.zarr", "--json").out))
    hashes = [of_set, replace(design, countermeasure="dual").rtl_hash(), built["identity"]]
    listed = re.findall(r"\| `(\w{8})` \|$", changelog, re.M)
    assert [each.startswith(start) for each, start in zip(hashes, listed, strict=True)] == [leaks] * 3
    assert fits_the_model(design) != leaks


@pytest.mark.usefixtures("same_compiler")
@pytest.mark.parametrize("backend", [pytest.param("verilator", marks=pytest.mark.long), "auto"])
@pytest.mark.parametrize("name", SOURCE_RUNS)
def test_the_same_t(cli, tmp_path, sources, name, backend):
    outcome = cli(*SOURCE_RUNS[name].split(), *sources, "--backend", backend, "--out", tmp_path, "--json")
    assert outcome.status == 0, outcome.err
    with np.load(DATA / "t.npz") as released:
        np.testing.assert_allclose(np.load(tmp_path / "t.npy"), released[name], rtol=1e-6, atol=1e-9)
    for kind in ("rtl_sha256", "firmware_sha256"):
        assert outcome.json["provenance"][kind] == read_data("sources.json")["provenance"][kind]


@pytest.mark.parametrize(
    ("target", "countermeasure"),
    [
        pytest.param("cpu", "none", marks=pytest.mark.long),
        ("accel", "none"),
        ("masked", "none"),
        ("accel", "recompute"),
        pytest.param("accel", "dual", marks=pytest.mark.long),
    ],
)
def test_they_sign_like_the_host(cli, tmp_path, monkeypatch, sources, target, countermeasure):
    monkeypatch.chdir(tmp_path)
    cli("keygen", "--params", SMALL, "--key", "sk", "--pub", "pk", "--key-seed", "03" * 48)
    sign = ("sign", "--key", "sk", "--in", "pk", "--deterministic", "--sig")
    assert cli(*sign, "host").status == 0
    outcome = cli(*sign, "target", "--target", target, "--countermeasure", countermeasure, *sources)
    assert outcome.status == 0, outcome.err
    assert (tmp_path / "target").read_bytes() == (tmp_path / "host").read_bytes()
