"""Liberty files: generated cells against a model in Python, and the slips that real libraries have."""

import gzip
import operator
import re
from functools import reduce

import numpy as np
import pytest

from slhlab import InputError
from slhlab.capture import Experiment, Schedule
from slhlab.sim.gates.liberty import loads_and_delays, timed_cells
from slhlab.sim.gates.lower import netlist_of
from slhlab.sim.hdl import Hdl
from slhlab.sim.liberty_cells import cell_models
from slhlab.sim.liberty_file import read_library

SPELLINGS = {"|": ["|", "+"], "&": ["&", "*", " "], "^": ["^"]}


def function(rng, names, depth=3):
    """A random function: in any of Liberty's spellings, and in Python's."""
    if not depth or rng.random() < 0.2:
        ours = theirs = rng.choice(names)
    else:
        sign, (a, b) = rng.choice([*SPELLINGS]), (function(rng, names, depth - 1) for _ in range(2))
        theirs, ours = f"({a[0]}{rng.choice(SPELLINGS[sign])}{b[0]})", f"({a[1]} {sign} {b[1]})"
    return [(theirs, ours), (f"!{theirs}", f"(1 ^ {ours})"), (f"{theirs}'", f"(1 ^ {ours})")][rng.integers(3)]


def cell(name, body, inputs="CK A B C", **outputs):
    pins = [f"pin ({pin}) {{ direction : input; capacitance : 1; }}" for pin in inputs.split()]
    pins += [f"pin ({pin}) {{ direction : output; {text} }}" for pin, text in outputs.items()]
    return "\n".join([f"cell ({name}) {{", "area : 2", "pg_pin (VDD) { }", body, *pins, "}"])


def random_cell(rng, number):
    """A cell whose output is Y, and its next state in Python, before the clock's edge and at it."""
    (f, data), (g, other), name = (function(rng, ["A", "B", "C"]), function(rng, ["A", "B"], 1), f"X{number}")
    state = {"Y": 'function : "S";'}
    rows = ", ".join(
        f"{'LH'[a]} {'LH'[b]} {'LH'[c]} R : - : {'LH'[eval(data, {'A': a, 'B': b, 'C': c})]}"
        for a, b, c in np.ndindex(2, 2, 2)
    )
    kinds = [
        (cell(name, "", Y=f'function : "{f}";'), data, data),
        (cell(name, "", Y=f'function : "{f}"; three_state : "{g}";'), *[f"{data} & (1 ^ {other})"] * 2),
        (cell(name, f'ff (S, SN) {{ clocked_on : CK; next_state : "{f}"; }}', **state), "S", data),
        (
            cell(name, f'ff (SN, S) {{ clocked_on : "CK"; next_state : "{f} ^ S"; }}', Y="function : SN;"),
            "S",
            f"{data} ^ S ^ 1",
        ),
        (
            cell(
                name,
                f'ff (S, SN) {{ clocked_on : CK; next_state : "{f}"; clear : !C ;\npreset : A\n}}',
                **state,
            ),
            "C & (A | S)",
            f"C & (A | {data})",
        ),
        (
            cell(name, f'latch (S, SN) {{ enable : "!CK"; data_in : "{f}"; clear : "{g}"; }}', **state),
            f"{data} & (1 ^ {other})",
            "S",
        ),
        (
            cell(
                name,
                'statetable ("CK A B", "M") { table : "L L L : - : L, \\\n'
                'L H - : - : H, L - H : - : H, H - - : - : N"; }',
                Y='state_function : "M";',
            ),
            "A | B",
            "S",
        ),
        (
            cell(
                name,
                f'statetable ("A B C CK", "Y") {{ table : "{rows}, - - - ~R : - : N"; }}',
                Y='internal_node : "Y";',
            ),
            "S",
            data,
        ),
    ]
    return kinds[number % len(kinds)]


BANK = """type (two) { base_type : array; bit_from : 1; bit_to : 0; }
cell (BANK) { ff_bank (S, SN, 2) { clocked_on : CK; next_state : D; }
  pin (CK) { direction : input; } bundle (D) { members (D0, D1); direction : input; }
  bus (Q) { bus_type : two; direction : output; function : SN; } }"""
ODD = (
    cell("MACRO", "", "CK D[0] D[1] W[3:0]", Y="")
    + "cell (NAMELESS) { pin () { } }"
    + cell("BROKEN", "", Y='function : "A &";')
    + cell("TWICE", "ff (S, SN) { clocked_on : CK; clocked_on_also : A; next_state : B; }", Y="function : S;")
)


def test_random_cells_do_what_their_library_says_under_both_engines(gadget, tmp_path):
    rng = np.random.default_rng(0)
    cells, inputs = [random_cell(rng, number) for number in range(40)], rng.integers(0, 8, 40).tolist()
    texts = [text for text, _, _ in cells]
    (tmp_path / "one.lib").write_text(f"/* a; comment */ library (one) {{ {''.join(texts[:20])} {ODD} }}")
    (tmp_path / "two.lib.gz").write_bytes(
        gzip.compress(f"library (two) {{ {''.join(texts[20:])} {BANK} }}".encode())
    )
    placed = (
        f"X{i} u{i} (.CK(clk), .A(d[0]), .B(d[1]), .C(d[2]), .Y(y[{i}]), .VDD(vdd));" for i in range(40)
    )
    (tmp_path / "gates.v").write_text(
        f"""module gates (input clk, input [2:0] d, inout vdd, output [41:0] y); {" ".join(placed)}
        BANK bank (.CK(clk), .D0(d[0]), .D1(d[1]), .Q(y[41:40])); endmodule"""
    )
    states, steps = [0] * 40, []
    for d in inputs:
        for phase in (1, 2):
            given = {"A": d & 1, "B": d >> 1 & 1, "C": d >> 2}
            states = [
                eval(each[phase], given | {"S": state}) for each, state in zip(cells, states, strict=True)
            ]
        steps.append((d, reduce(operator.or_, (bit << i for i, bit in enumerate(states))) | (~d & 3) << 40))
    body = f'for d, y in {steps}:\n    dut.set(d=d)\n    dut.tick()\n    dut.expect(dut["y"], y)'
    experiment = Experiment(gadget(body, top="gates", sources="gates.v", liberty=["one.lib", "*.gz"]))
    bench, given = experiment.subject.gates(experiment.setup), [Schedule(experiment)[0]]
    bench.check(engine := bench.open(), given)
    bench.play(engine, given)
    assert {"u2", "u5", "u6", "bank.S_0", "bank.S_1"} <= bench.netlist.registers.keys()


@pytest.mark.parametrize(
    ("name", "why"),
    [("MACRO", "states no function"), ("BROKEN", "lacks an operand"), ("TWICE", "second clock")],
)
def test_a_cell_that_is_not_understood_is_refused_where_it_is_used(gadget, cli, tmp_path, name, why):
    (tmp_path / "cells.lib").write_text(f"library (odd) {{ {ODD} }}")
    (tmp_path / "gates.v").write_text(
        f"module gates (input clk, output y); {name} u (.CK(clk), .Y(y)); endmodule"
    )
    target = gadget("dut.tick()", top="gates", sources="gates.v", liberty="cells.lib")
    outcome = cli("tvla", "--target", target, "--out", tmp_path / "out")
    outcome.assert_error(2, f"u is a {name}")
    outcome.assert_error(2, why)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("library (a) {\ncell (b) {\narea : 1 width : 2; } }", "line 3"),
        ("library (a) { cell (b) {", r"ends within cell \(b\)"),
        ("library (a) { } }", "line 1"),
        ("", "no library"),
    ],
)
def test_a_damaged_library_is_refused_with_the_place(tmp_path, text, cause):
    (tmp_path / "cells.lib").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_library([tmp_path / "cells.lib"])


def test_the_layout_of_a_library_changes_nothing(test_data, tmp_path):
    (path,) = (test_data / "cells").glob("*.lib")
    text = re.sub(r"(: [^\n]*);\n", r"\1\n", path.read_text()).replace("\n", "\r\n")
    (tmp_path / "loose.lib").write_bytes(text.encode("utf-8-sig"))
    (tmp_path / "written.lib").write_text(read_library([path]).written())
    first, *others = (timed_cells(read_library([each])) for each in (path, *tmp_path.glob("*.lib")))
    assert len(first) == 84 and first["sg13g2_nand2_1"].area == 7.2576
    for other in others:
        assert [(c.area, c.pin_load, c.table) for c in other.values()] == [
            (c.area, c.pin_load, c.table) for c in first.values()
        ]
    assert not cell_models([path]).unknown


def test_an_antenna_diode_does_not_set_the_unit_of_the_loads(examples, test_data, tmp_path):
    (path,) = (test_data / "cells").glob("*.lib")
    diode = "cell (DIODE) { area : 1; pin (A) { direction : input; capacitance : 0.00002; } }"
    (tmp_path / "diode.lib").write_text(path.read_text().rstrip().removesuffix("}") + diode + "}")
    netlist = netlist_of(Hdl("multiplier", [examples / "multiplier.v"]))
    plain, with_it = (loads_and_delays(netlist, [each])[0] for each in (path, tmp_path / "diode.lib"))
    assert plain.tolist() == with_it.tolist() and np.mean(plain == 255) < 0.01
