"""No command replaces another command's results, or a user's edits."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from slhlab import slhdsa

TVLA = ("tvla", "--target", "accel", "--traces", 20)
SWEEP = ("faults", "sweep", "--params", "shake:n=16,h=2,d=2,a=2,k=2", "--injections", 2)
SMALL = SWEEP[3]
RECOVERED = '{"format_version": 1, "sk_seed": "00", "confirmed": true}'


@pytest.mark.parametrize("command", [TVLA, (*TVLA, "--fixed-keys", 2), SWEEP, ("reproduce",), ("demo",)])
@pytest.mark.parametrize("earlier", [RECOVERED, '["verdict"]', "no JSON"])
def test_another_commands_result_is_left_alone(cli, tmp_path, command, earlier):
    (tmp_path / "result.json").write_text(earlier)
    cli(*command, "--out", tmp_path).assert_error(2, "choose another")
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["result.json"]
    assert (tmp_path / "result.json").read_text() == earlier


def test_the_page_of_the_demo_is_left_alone(cli, tmp_path):
    (tmp_path / "report.html").write_text("Made by slhlab 0.1.0")
    cli(*TVLA, "--out", tmp_path).assert_error(2, "another command")


def test_an_unfinished_campaign_keeps_its_folder(cli, tmp_path):
    (tmp_path / "checkpoint.npz").touch()
    cli("demo", "--out", tmp_path).assert_error(2, "is damaged")


@pytest.mark.parametrize("command", [TVLA, SWEEP])
def test_a_campaign_starts_again_once_its_checkpoint_is_deleted(cli, tmp_path, no_plots, command):
    first = cli(*command, "--out", tmp_path, "--json").json
    (tmp_path / "checkpoint.npz").unlink()
    assert cli(*command, "--out", tmp_path, "--json").json == first


def test_edited_rows_are_never_cut_back(cli, tmp_path):
    assert cli(*SWEEP, "--out", tmp_path).status == 0
    path = tmp_path / "injections.csv"
    path.write_bytes(edited := path.read_bytes().replace(b"\n", b",my remark\r\n"))
    cli(*SWEEP, "--out", tmp_path).assert_error(2, "has been edited")
    assert path.read_bytes() == edited


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def inputs(cli, tmp_path, monkeypatch, no_plots):
    """Two of each: keys, sets of one key, folders of signatures, and sets with labels."""
    monkeypatch.chdir(tmp_path)
    for i in (0, 1):
        slhdsa.write_key_pair(key := slhdsa.keygen(SMALL, bytes([i]) * 48), f"sk{i}", f"pk{i}")
        (tmp_path / f"signed{i}").mkdir()
        (tmp_path / f"signed{i}/a.msg").write_bytes(b"a")
        (tmp_path / f"signed{i}/a.sig").write_bytes(slhdsa.sign(key, b"a"))
        random = np.random.default_rng(i)
        np.savez(f"set{i}", traces=random.normal(size=(200, 8)), labels=random.integers(0, 2, 200))
        victim = ("--schedule", "one-key", "--key", f"sk{i}", "--window", "0:40", "--traces", 100)
        cli("capture", "--target", "accel", *victim, "--out", f"victim{i}")
    return lambda i: {
        "analyse": ("faults", "analyse", f"signed{i}", "--pub", f"pk{i}"),
        "recover": ("recover", f"victim{i}", "--no-profile"),
        "evaluate": ("evaluate", f"set{i}.npz"),
        "tvla": ("tvla", f"set{i}.npz"),
        "sweep": (*SWEEP, "--seed", i),
    }


@pytest.mark.parametrize("checkpoint", ["kept", "lost"])
def test_a_folder_takes_only_its_own_run_again(cli, inputs, checkpoint):
    for name, command in inputs(0).items():
        assert cli(*command, "--out", name).status == 0
        if checkpoint == "lost":
            Path(name, "checkpoint.npz").unlink()
        before = contents(Path(name))
        for other in [inputs(1)[name], *(each for each in inputs(0).values() if each != command)]:
            cli(*other, "--out", name).assert_error(2, "choose another")
        assert contents(Path(name)) == before
        assert cli(*command, "--out", name).status == 0


def test_signatures_may_be_added_but_not_exchanged(cli, inputs):
    command = (*inputs(0)["analyse"], "--out", "out", "--json")
    cli(*command)
    Path("signed0/b.msg").write_bytes(b"b")
    Path("signed0/b.sig").write_bytes(slhdsa.sign(slhdsa.read_secret_key(Path("sk0")), b"b"))
    assert cli(*command).json["signatures"] == 2
    Path("signed0/a.sig").unlink()
    cli(*command).assert_error(2, "other signatures")


def test_a_failed_attack_never_replaces_a_recovered_key(cli, inputs):
    cli(*inputs(0)["recover"], "--out", "out")
    path = Path("out/result.json")
    path.write_text(path.read_text().replace('"sk_seed": null', '"sk_seed": "00"'))
    cli(*inputs(0)["recover"], "--out", "out").assert_error(2, "holds a recovered key")


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("command", [TVLA, SWEEP, ("capture", *TVLA[1:])])
def test_extending_a_linked_copy_leaves_the_original(cli, tmp_path, no_plots, command, link):
    cli(*command, "--out", tmp_path / "first")
    before = contents(tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=link)
    outcome = cli(*command[:-1], 40, "--out", tmp_path / "copy")
    assert outcome.status == (0 if link is os.link else 2), outcome.err
    assert contents(tmp_path / "first") == before
