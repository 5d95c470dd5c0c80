"""The CW305 top under the tools that are here: Verilator's lint, and Yosys."""

import re
from dataclasses import replace

import pytest

from slhlab.capture.instruments import sources
from slhlab.sim.synth.netlist import ARTIX7, run_yosys
from slhlab.targets.circuit import summarize
from slhlab.targets.soc.design import Design, hdl

# AMD's figures for the XC7A100T.
LUTS, FLIP_FLOPS, BLOCK_RAMS = 63_400, 126_800, 135


def netlist_of(target, folder, flow=ARTIX7, countermeasure="none"):
    design = Design(target, countermeasure=countermeasure)
    top = hdl(design, sources.TOP, sources.top_files(design, folder))
    return run_yosys(replace(top, parameters=sources.parameters(design)), flow, "soc_ram")


def test_yosys_reads_the_top_and_every_port_has_a_pin(tmp_path):
    netlist = netlist_of("cpu", tmp_path, "synth_xilinx -family xc7 -flatten -run begin:map_dsp")
    counts = netlist.counts()
    assert (counts["BUFGCTRL"], counts["ODDR"]) == (1, 1)

    folder = sources.folder(Design("cpu"))
    header = re.sub(r"//.*", "", (folder / "cw305_top.sv").read_text()).partition(");")[0]
    ports = set()
    for name in re.findall(r"\b(\w+_(?:i|ni|o|io))\b,?\s*$", header, re.MULTILINE):
        width = len(netlist.wires[name])
        ports |= {f"{name}[{bit}]" for bit in range(width)} if width > 1 else {name}
    pins = re.findall(r"PACKAGE_PIN (\w+) +\[get_ports \{(.+)\}\]", (folder / "cw305.xdc").read_text())
    assert {port for _, port in pins} == ports
    assert len({pin for pin, _ in pins}) == len(pins) == 44


@pytest.mark.long
@pytest.mark.parametrize(("target", "countermeasure"), [("masked", "none"), ("accel", "dual")])
def test_the_largest_tops_fit_an_xc7a100t(tmp_path, target, countermeasure):
    # Cells are counted in the top module alone, so the halves of dual must be flattened too.
    flow = f"setattr -unset keep_hierarchy; setattr -mod -unset keep_hierarchy; {ARTIX7}"
    netlist = netlist_of(target, tmp_path, flow, countermeasure)
    used = summarize(target, netlist, "", "u_ram.")
    print(
        f"{used.luts + used.ram_luts:,} LUTs, {used.flip_flops:,} flip-flops, {used.block_rams:g} block RAMs"
    )
    assert 10_000 < used.luts + used.ram_luts < LUTS
    assert 3 * 1600 < used.flip_flops < FLIP_FLOPS
    assert 64 + 16 <= used.block_rams < BLOCK_RAMS  # the SoC's RAM and the two buffers
    assert netlist.counts()["IOBUF"] == 8
    assert not any(kind.startswith("$") for kind in netlist.counts())
