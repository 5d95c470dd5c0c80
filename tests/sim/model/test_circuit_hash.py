"""`circuit_hash` follows the circuit, and not how it is laid out, explained or asserted."""

import pytest
from targets.soc.sim_support import altered

from slhlab.targets.soc.model_recorder import CHECKED_RTL, circuit_hash

LINE = "assign busy_o = busy_q;"


def hash_with(folder, text):
    return circuit_hash(altered(folder, "cpu", "rtl", "soc/soc_control.sv", LINE, text))


@pytest.mark.parametrize(
    "text",
    [
        f'{LINE}  // a "comment /* on soc_map::STATUS_OK, by Zoë',
        "assign /* two // \n lines */ busy_o = /**/ busy_q;",
        f"// Synthesis keeps this.\n{LINE}",
        "assign\tbusy_o=busy_q\r\n\n;",
        f"`ifdef SLHLAB_ASSERT\n`ifdef X\n`else\n`endif // `endif\nsoc_map::STATUS_OK\n`endif\n{LINE}",
    ],
)
def test_comments_spaces_and_assertions_do_not_count(tmp_path, text):
    assert hash_with(tmp_path, text) == CHECKED_RTL


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LINE, "assign busy_o = !busy_q;"),
        (LINE, f"// {LINE}"),
        (LINE, "assignbusy_o = busy_q;"),
        (LINE, f'(* keep = "true" *) {LINE}'),
        (LINE, f"`define SLHLAB_ASSERT\n{LINE}"),
        (LINE, f"{LINE}\n`ifndef SLHLAB_ASSERT\nlogic x;\n`endif"),
        (LINE, f"{LINE}\n`ifdef SLHLAB_ASSERT\n`else\nlogic x;\n`endif"),
        (LINE, f"{LINE} // `ifdef SLHLAB_ASSERT\nlogic x; // `endif"),
        ("a && b", "a & &b"),
        ('"a // b"', '"a // c"'),
        ("`define A 1\n+ 2", "`define A 1 + 2"),
    ],
)
def test_any_other_edit_counts(tmp_path, first, second):
    assert hash_with(tmp_path / "first", first) != hash_with(tmp_path / "second", second)
