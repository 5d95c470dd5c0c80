"""What the second release stored opens whole: it is extended, replayed, run again and compared with."""

import io
import json
import os
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from release import second, stored
from release.outputs import describe_json, key_breaks

from slhlab._stored import differences

RECORDED = stored.read_data("second.json")
SLOW = ("firmware-sweep", "recovered")

pytestmark = pytest.mark.usefixtures("same_compiler", "no_plots")


def each_of(names):
    cases = [pytest.param(name, marks=pytest.mark.long) if name in SLOW else name for name in names]
    return pytest.mark.parametrize("name", cases)


def result_in(folder):
    return json.loads(Path(folder, "result.json").read_text())


def assert_no_key_is_lost(before, after):
    assert key_breaks(describe_json(before), describe_json(after)) == []


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    stored.unpack("second.tar.xz", tmp_path)
    stored.relocate(tmp_path, packing=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(cli):
    def run(command):
        outcome = cli(*command.split(), "--json")
        assert outcome.status == 0, outcome.err
        return outcome.json

    return run


@each_of(second.CAPTURES)
def test_a_set_opens_and_is_extended(extend, sources, name):
    assert stored.fingerprint(name) == RECORDED["sets"][name]
    extended, _ = extend(name, *second.CAPTURES[name], *(sources[2:] if name == "masked.zarr" else ()))
    assert extended["n_traces"] == second.CAPTURES[name][2]
    assert stored.fingerprint(name) == stored.fingerprint("fresh")


@each_of(second.CAMPAIGNS)
def test_a_campaign_is_extended(extend, sources, name):
    """`masked` has changed since, so its campaigns need the sources that they were made with."""
    options = ("--rtl", "own/rtl", *sources[2:]) if name == "masked" else ()
    before = result_in(name)
    with np.load(f"{name}/checkpoint.npz") as checkpoint:
        stored_names = checkpoint.files
    extended, fresh = extend(name, *second.CAMPAIGNS[name], *options)
    assert extended.keys() >= before.keys()
    assert extended["n_traces"] == second.CAMPAIGNS[name][2]
    assert [each for each in extended["doubts"] if each["code"] != "unscreened"] == fresh["doubts"]
    stored.assert_same_campaign(name, extended, fresh)
    if name == "jittered":
        assert_same_screening(stored_names)


def assert_same_screening(stored_names):
    with np.load("jittered/checkpoint.npz") as extended, np.load("fresh/checkpoint.npz") as fresh:
        names = [name for name in fresh.files if "screen" in name and name in stored_names]
        assert names
        for name in names:
            if fresh[name].dtype.kind in "iuf":
                np.testing.assert_allclose(extended[name], fresh[name], rtol=1e-5, atol=1e-6, err_msg=name)


@each_of(second.SWEEPS)
def test_a_sweep_is_replayed_and_extended(run, extend, name):
    _, amount, larger = second.SWEEPS[name]
    before, result = Path(name, "injections.csv").read_bytes(), result_in(name)
    assert run(f"faults inject {name} --row {amount - 1}")["matches_row"]
    extended, fresh = extend(name, *second.SWEEPS[name])
    assert extended["injections"] == fresh["injections"] >= larger
    assert_no_key_is_lost(result, extended)
    after = Path(name, "injections.csv").read_bytes()
    assert after.startswith(before)
    assert after == Path("fresh/injections.csv").read_bytes()


@each_of(second.FINISHED)
def test_a_command_runs_again_into_its_folder(run, name):
    command, keys = second.FINISHED[name]
    before = result_in(name)
    os.utime(Path(name, "result.json"), (0, 0))
    run(f"{command} --out {name}")
    after = result_in(name)
    assert Path(name, "result.json").stat().st_mtime > 0
    assert {key: after[key] for key in keys} == {key: before[key] for key in keys}
    assert_no_key_is_lost(before, after)


@each_of(second.EVALUATIONS)
def test_an_evaluation_is_compared_with_and_runs_again(run, name):
    def verdicts(result):
        return {each["name"]: each["verdict"] for each in result["tests"]}

    before = result_in(name)
    decided = {test: verdict for test, verdict in verdicts(before).items() if verdict != "inconclusive"}
    fresh = run(f"{second.EVALUATIONS[name]} --compare {name} --out fresh")
    assert {each["name"] for each in fresh["changes"]}.isdisjoint(decided)
    again = run(f"{second.EVALUATIONS[name]} --out {name}")
    assert verdicts(again) == verdicts(fresh)
    assert verdicts(again).items() >= decided.items()
    for test in before["tests"]:
        if name == "of-set":  # its outliers were a false alarm, which is no longer raised
            test["doubts"] = test["warnings"] = []
    assert_no_key_is_lost(before, again)


def test_the_bitstreams_are_accepted_for_their_own_sources_alone(run):
    today = {command: run(f"{command} --out project")["identity"] for command in second.BITSTREAMS}
    for command, built in RECORDED["bitstreams"].items():
        accepted = [each for each in today if not differences({"id": built}, {"id": today[each]})]
        assert accepted == ([] if command.endswith("masked") else [command])  # its guards now start at random


def test_a_changed_copy_of_the_rtl_is_refused(cli):
    with Path("own/rtl/registers.toml").open("a") as file:
        file.write("[mine]\nvalue = 1\n")
    for name, (command, _, larger) in (second.CAPTURES | second.CAMPAIGNS).items():
        if name in ("own.zarr", "own-tvla"):
            cli(*command.split(), larger, "--out", name).assert_error(2, "rtl_sha256 was")


def test_the_archive_holds_no_absolute_path():
    with tarfile.open(stored.DATA / "second.tar.xz") as archive:
        contents = {entry.name: archive.extractfile(entry).read() for entry in archive}
    for name, content in contents.items():
        if name.endswith(".npz"):
            with zipfile.ZipFile(io.BytesIO(content)) as arrays:
                content = arrays.read("checkpoint.npy").replace(b"\0", b"")
        assert not re.search(rb"""["'\s>]/(tmp|home|root|work|var|usr)/""", content), name
