"""A netlist's logic as Verilog with transport delays, so that Icarus can count the same transitions."""

import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.gates.netlist import Netlist

_FORMS = ("~{a}", "{a} & {b}", "{a} | {b}", "{a} ^ {b}", "~({a} ^ {b})", "{s} ? {b} : {a}")
_PERIOD = 1 << 20


def compile_for_icarus(
    netlist: Netlist, sources: NDArray[np.uint8], delays: NDArray[np.uint32], folder: Path
) -> list[str]:
    """`sources` has a row of bits for each step. The command prints the gates' transitions in all but the
    first.

    A gate with a longer delay waits for the other changes of its moment, so that their order makes no pulse.
    """
    n, unit = netlist.n_sources, bool((delays == 1).all())
    lines = ["module timed;", "integer count = 0;"]
    lines += [f"{'wire' if unit and net >= n else 'reg'} n{net};" for net in range(netlist.n_nets)]
    for net, (kind, a, b, s), delay in zip(
        range(n, netlist.n_nets), netlist.gates.tolist(), delays.tolist(), strict=True
    ):
        inputs = " or ".join(f"n{each}" for each in dict.fromkeys((a, b, s)))
        value = _FORMS[kind].format(a=f"n{a}", b=f"n{b}", s=f"n{s}")
        transport = f"always @({inputs}) #1 n{net} <= #{2 * delay - 1} {value};"
        lines.append(f"assign #2 n{net} = {value};" if unit else transport)
        lines.append(f"always @(n{net}) count = count + 1;")
    lines.append("initial begin")
    for step, (before, row) in enumerate(zip([1 - sources[0], *sources], sources, strict=False)):
        lines += ["#2 count = 0;", *(f"n{net} = {row[net]};" for net in np.flatnonzero(before != row))]
        lines.append(f"#{_PERIOD}" + (' $display("%0d", count); $fflush;' if step else ";"))
    (folder / "timed.v").write_text("\n".join([*lines, "end", "endmodule"]))
    subprocess.run(["iverilog", "-o", "timed", "timed.v"], cwd=folder, check=True)
    return ["vvp", str(folder / "timed")]
