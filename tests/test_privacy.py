"""A key that the user gave stays out of reports, and in files that only its owner can read."""

import hashlib
import os

import pytest

KEY = "00c0ffee" * 3 + "1badd00d"
RUN = ("--target", "accel", "--traces", 40)


@pytest.fixture(autouse=True)
def usual_umask(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def shared(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_mode & 0o077]


@pytest.mark.parametrize(
    "commands",
    [
        [("tvla", *RUN, "--fixed-key", KEY, "--window", "key-load", "--waveform", "w.vcd", "--out", "out")],
        [("tvla", *RUN, "--fixed-keys", f"random,{KEY}", "--out", "out")],
        [("tvla", "--target", "masked", "--traces", 40, "--fixed-key", KEY, "--out", "out")],
        [
            (
                "probe",
                "--target",
                "accel",
                "--window",
                "0:2",
                "--traces",
                256,
                "--fixed-key",
                KEY,
                "--out",
                "out",
            )
        ],
        [
            ("capture", *RUN, "--fixed-key", KEY, "--out", "set"),
            ("convert", "set", "copy.npz"),
            ("tvla", "set", "--out", "out"),
        ],
    ],
    ids=["waveform", "several keys", "follow-ups", "probe", "stored"],
)
def test_a_given_key_is_private(cli, tmp_path, no_plots, commands):
    for command in commands:
        assert (outcome := cli(*command)).status == 0, outcome.err
    assert KEY not in outcome.out + outcome.err
    for path in shared(tmp_path):
        assert path.relative_to(tmp_path).parts[0] == "out"
        assert KEY.encode() not in path.read_bytes() and bytes.fromhex(KEY) not in path.read_bytes()
    pages = "".join(path.read_text() for path in tmp_path.rglob("report.html"))
    assert f"fingerprint {hashlib.sha256(KEY.encode()).hexdigest()[:8]}" in pages


@pytest.mark.parametrize("key", [(), ("--fixed-key", "random")])
def test_a_key_that_is_no_secret_is_shown(cli, tmp_path, no_plots, key):
    used = cli("tvla", *RUN, *key, "--out", "out", "--json").json["settings"]["fixed_key"]
    assert used in (tmp_path / "out/report.html").read_text()
    assert tmp_path / "out/result.json" in shared(tmp_path)
