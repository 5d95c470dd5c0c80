"""The hash of the RTL, and the identity of a bitstream, follow the code and not its comments or layout."""

import re
import shutil

import pytest

from slhlab.capture.instruments.sources import identity
from slhlab.paper.stored import load_stored, outputs, stored_names
from slhlab.targets.soc import regmap
from slhlab.targets.soc.design import TARGETS, Design, hash_code, hdl


@pytest.fixture
def reworded(tmp_path):
    """A copy of the RTL in which every line has moved, is indented anew, and has a comment above it."""
    rtl = shutil.copytree(Design("cpu").rtl_folder, tmp_path / "reworded")
    for path in rtl.rglob("*.*"):
        mark = "//" if path.suffix in (".sv", ".svh") else "#"
        text = re.sub(r"(?<!\\)\n", f"\n\n{mark} Zoë's comment\n\t", f"\n{path.read_text()}")
        path.write_text(text, "utf-8", newline="\r\n")
    return rtl


@pytest.mark.parametrize("countermeasure", ["none", "dual"])
@pytest.mark.parametrize("target", TARGETS)
def test_comments_change_no_identity_but_are_built_anew(reworded, target, countermeasure):
    shipped, copy = (Design(target, rtl, countermeasure=countermeasure) for rtl in (None, reworded))
    assert (copy.hashes(), identity(copy)) == (shipped.hashes(), identity(shipped))
    assert hdl(copy).fingerprint() != hdl(shipped).fingerprint()  # builds hold line numbers


def test_the_stored_results_stay_current(reworded, monkeypatch):
    def current():
        runs = [load_stored(name).current for name in stored_names()]
        return runs + [outputs.load_output(name).current for name in outputs.COMMANDS]

    before, shipped = current(), regmap.source_folder
    monkeypatch.setattr(regmap, "source_folder", lambda name: reworded if name == "rtl" else shipped(name))
    assert Design("masked").rtl_folder == reworded
    assert any(before) and current() == before


@pytest.mark.parametrize(
    ("name", "first", "second", "same"),
    [
        ("a.sv", "a = b; // one", "a=b;\n/* two */", True),
        ("a.sv", "a;", "// Synthesis keeps this, as does Verilator.\na;", True),
        ("a.sv", "a /*verilator split_var*/;", "a /* verilator  split_var */;", True),
        ("a.sv", "a = b;", "a = !b;", False),
        ("a.sv", "a;", "a /*verilator split_var*/;", False),
        ("a.sv", "a;", "// synthesis translate_off\na;", False),
        ("a.sv", "a;", "// SYNOPSYS TRANSLATE_OFF\na;", False),
        ("a.sv", "case (a)", "case (a) // synopsys full_case", False),
        ("a.sv", "a;", '(* dont_touch = "true" *) a;', False),
        ("a.sv", '"a // b"', '"a // c"', False),
        ("a.sv", "`ifdef SLHLAB_ASSERT a; `endif", "`ifdef SLHLAB_ASSERT b; `endif", False),
        ("a.xdc", "set a 1", "# one\n\n  set  a \\\n 1 ;# two", True),
        ("a.xdc", "set a 1", "set a 2", False),
        ("a.xdc", "set a 1\nset b 2", "set a 1 set b 2", False),
        ("a.tcl", "# one\nset a 1", "# one \\\nset a 1", False),
        ("a.tcl", 'puts "a ;# b"', 'puts "a ;# c"', False),
        ("a.tcl", 'puts "a b"', 'puts "a  b"', False),
        ("a.tcl", "set a #1", "set a #2", False),
        ("registers.toml", "[a]\nb = 16", "# one\n[a]\nb=0x10 # two", True),
        ("registers.toml", "[a]\nb = 16", "[a]\nb = 17", False),
    ],
)
def test_what_counts(tmp_path, name, first, second, same):
    def hash_of(text):
        (tmp_path / name).write_text(text)
        return hash_code(tmp_path, [tmp_path / name])

    assert (hash_of(first) == hash_of(second)) == same
