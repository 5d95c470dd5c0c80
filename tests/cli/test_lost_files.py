"""No command replaces an input or a user's file, and none ends without a word."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from slhlab.sim.cache import cached
from slhlab.targets.soc.design import Design

SMALL = ("--target", "accel", "--traces", 20)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("z/t.npy", ("tvla", "z/t.npy", "--labels", "l.npy", "--out", "z")),
        ("z/t.npy", ("tvla", "x.npy", "--labels", "l.npy", "--out", "z")),
        ("sk.pem", ("tvla", *SMALL, "--waveform", "sk.pem", "--out", "z")),
        ("sk.pem", ("capture", *SMALL, "--waveform", "sk.pem", "--out", "set")),
        ("z/injections.csv", ("faults", "sweep", "--injections", 2, "--out", "z")),
        ("z/report.html", ("timing", *SMALL, "--out", "z")),
        ("z/sources/soc_top.sv", ("bitstream", "--target", "cpu", "--project-only", "--out", "z")),
        ("z/cw305_cpu.bit", ("bitstream", "--target", "cpu", "--project-only", "--out", "z")),
    ],
)
def test_a_users_file_is_kept(cli, tmp_path, monkeypatch, file, command):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.random.default_rng(0).normal(size=(40, 9)))
    np.save("l.npy", np.arange(40) % 2)
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy("x.npy", file)
    cli(*command).assert_error(2, "choose another")
    assert (tmp_path / file).read_bytes() == (tmp_path / "x.npy").read_bytes()


@pytest.mark.parametrize("damage", ["cut", "deleted"])
def test_a_damaged_cache_entry_is_built_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("SLHLAB_CACHE", str(tmp_path))
    builds = []

    def entry():
        return cached("toy", 1, lambda out: builds.append((out / "a.so").write_text("whole"))) / "a.so"

    path = entry()
    assert entry() == path and len(builds) == 1
    path.write_text("who") if damage == "cut" else path.unlink()
    assert entry().read_text() == "whole" and len(builds) == 2


@pytest.mark.parametrize(("output", "status"), [("pipe", 0), ("closed", 0), ("/dev/full", 3)])
def test_standard_output_that_fails(output, status):
    reader, writer = os.pipe()
    os.close(reader)
    line = {"pipe": '"$@"', "closed": '"$@" >&-'}.get(output, f'"$@" >{output}')
    command = ["sh", "-c", line, "sh", sys.executable, "-m", "slhlab", "plan", "--effect", "0.1"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (
        status,
        "error: standard output: No space left on device\n" * bool(status),
    )


@pytest.mark.skipif(not shutil.which("tclsh"), reason="tclsh is not installed")
def test_tcl_takes_any_file_name(cli, tmp_path):
    rtl = shutil.copytree(Design("cpu").rtl_folder, tmp_path / "rtl")
    name = 'a} [exit] $b {{"\\.sv'
    (rtl / "cpu/cpu_alu.sv").rename(rtl / "cpu" / name)
    assert (
        cli("bitstream", "--target", "cpu", "--rtl", rtl, "--project-only", "--out", tmp_path / "out").status
        == 0
    )
    script = (tmp_path / "out/design.tcl").read_text() + "puts [join $sources \\n]"
    names = subprocess.run(["tclsh"], input=script, capture_output=True, text=True).stdout.splitlines()
    assert f"sources/{name}" in names and all((tmp_path / "out" / each).is_file() for each in names)
