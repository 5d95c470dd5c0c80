"""`slhlab bitstream`. Vivado itself has never run: a Tcl shell with stubs for its commands stands in."""

import os
import shutil
import sys

import pytest

from slhlab.capture.instruments import sources
from slhlab.sim.tools import VERILATOR
from slhlab.targets.soc.design import Design

# Vivado's commands only log their arguments. Tcl's own, such as set, foreach and source, are real.
STUBS = """
set log [open calls.txt w]
proc unknown {args} { puts $::log $args; flush $::log }
proc read_verilog {flag files} { foreach file $files { close [open $file] } }
proc read_xdc {file} { source $file }
proc get_cells {args} { return lut }
proc get_property {args} { return $::env(SLACK) }
proc write_bitstream {flag file} { close [open $file w] }
source [lindex $argv end]
"""


@pytest.fixture
def vivado(tmp_path, monkeypatch):
    if not (tclsh := shutil.which("tclsh") or shutil.which("tclsh8.6")) or sys.platform == "win32":
        pytest.skip("tclsh is not installed")
    program = tmp_path / "vivado"
    program.write_text(f"#!{tclsh}\n{STUBS}")
    program.chmod(0o755)
    monkeypatch.setenv("SLHLAB_VIVADO", str(program))
    monkeypatch.setenv("SLACK", "0.4")
    return program


def test_missing_vivado_is_named_and_the_project_is_complete(cli, tmp_path, monkeypatch):
    out = tmp_path / "a [project] $here"
    monkeypatch.delenv("SLHLAB_VIVADO", raising=False)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", os.devnull)
        cli("bitstream", "--target", "cpu", "--out", out).assert_error(3, "Vivado is not on PATH")
    result = cli("bitstream", "--target", "cpu", "--out", out, "--project-only", "--json").json
    assert (result["identity"], result["bitstream"]) == (sources.identity(Design("cpu")).hex(), None)
    lines = (out / "design.tcl").read_text().splitlines()
    files = [line.strip(" {}") for line in lines if "sources/" in line]
    VERILATOR.run("--lint-only", "--top-module", sources.TOP, "-GKeccakShares=0", *files, cwd=out)


def test_the_script_builds_the_target_and_keeps_shares_apart(cli, vivado, tmp_path):
    out = tmp_path / "a [project] $here"
    result = cli("bitstream", "--target", "masked", "--out", out, "--json").json
    assert result["bitstream"] == str(out / "cw305_masked.bit")
    calls = (out / "calls.txt").read_text()
    (synthesis,) = [line for line in calls.splitlines() if line.startswith("synth_design")]
    for option in ("-generic KeccakShares=3", "-no_lc", "-resource_sharing off", "-flatten_hierarchy none"):
        assert option in synthesis
    assert "retim" not in calls and "phys_opt" not in calls
    assert calls.count("set_property PACKAGE_PIN") == 44


def test_missed_timing_and_a_silent_vivado_are_failures(cli, vivado, tmp_path, monkeypatch):
    arguments = ("bitstream", "--target", "accel", "--out", tmp_path / "out")
    assert cli(*arguments).status == 0
    monkeypatch.setenv("SLACK", "-1.5")
    cli(*arguments).assert_error(3, "misses its setup timing by 1.5 ns")
    vivado.write_text("#!/bin/sh\n")
    cli(*arguments).assert_error(3, "without writing")  # the earlier file does not pass for a new one


def test_bad_arguments(cli, tmp_path):
    (tmp_path / "build.tcl").write_text("mine")
    cli("bitstream", "--target", "host", "--out", tmp_path / "x").assert_error(2, "unknown target")
    cli("bitstream", "--target", "cpu", "--out", tmp_path / "build.tcl").assert_error(2, "not a folder")
    cli("bitstream", "--target", "cpu", "--out", tmp_path).assert_error(2, "not an earlier output")
    assert (tmp_path / "build.tcl").read_text() == "mine"


@pytest.mark.parametrize("name", ["cw305.xdc", "design.tcl"])
def test_the_files_of_another_project_are_not_replaced(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    cli("bitstream", "--target", "cpu", "--out", tmp_path, "--project-only").assert_error(2, name)
    assert (tmp_path / name).read_text() == "mine"
