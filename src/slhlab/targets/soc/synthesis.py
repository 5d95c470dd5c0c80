"""The figures of one synthesized configuration."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from slhlab._settings import choose
from slhlab.sim.hdl import Hdl
from slhlab.sim.synth.depth import LogicPath, longest_paths
from slhlab.sim.synth.netlist import ARTIX7, Netlist, run_yosys
from slhlab.sim.synth.placement import Placement, place
from slhlab.sim.synth.sources import through_yosys
from slhlab.sim.synth.standard_cells import CellFigures, map_to_cells
from slhlab.sim.tools import YOSYS
from slhlab.targets.lookup import find_target, is_file
from slhlab.targets.soc.design import TARGETS, Design, hdl
from slhlab.targets.soc.masking import MaskingCheck, check_masking


def _units(keccak_shares: int, sha256: int, sha512: int) -> dict[str, int]:
    return {"KeccakShares": keccak_shares, "Sha256": sha256, "Sha512": sha512}


CONFIGURATIONS = {
    **{target: Design(target).parameters for target in TARGETS},
    "sha256": _units(0, 1, 0),
    "sha2": _units(0, 1, 1),
    "keccak": _units(1, 0, 0),
    "keccak-sha256": _units(1, 1, 0),
    "masked-keccak": _units(3, 0, 0),
}
"""The targets, and the core with only some of the units."""

_NO_PROBES = "delete -output soc_top/w:probe_*_o; "

# The LUTs that a cell occupies, for those that are not named LUT1 to LUT6.
_LUTS_IN = {"INV": 1, "SRL16E": 1, "SRLC32E": 1, "RAM32M": 4, "RAM64M": 4, "RAM32X1D": 2, "RAM64X1D": 2}


@dataclass(frozen=True)
class Synthesis:
    configuration: str
    luts: int
    """Logic, inverters, shift registers and the register file; not the RAM."""
    flip_flops: int
    ram_luts: int
    block_rams: float
    """In tiles of 36 kbit."""
    depth: int
    """The most LUTs on a path between clock edges, the RAM's included."""
    slowest: LogicPath
    masking: MaskingCheck | None
    yosys: str


def _luts(counts: Counter[str]) -> int:
    return sum(count * _LUTS_IN.get(kind, kind.startswith("LUT")) for kind, count in counts.items())


def summarize(name: str, netlist: Netlist, masked: bool, apart: str | None = "u_ram.") -> Synthesis:
    counts = netlist.counts()
    ram = Counter(cell.type for cell in netlist.cells if apart and apart in cell.name)
    slowest, depth = longest_paths(netlist)
    return Synthesis(
        configuration=name,
        luts=_luts(counts - ram),
        flip_flops=sum(count for kind, count in (counts - ram).items() if kind.startswith(("FD", "LD"))),
        ram_luts=_luts(ram),
        block_rams=counts["RAMB36E1"] + counts["RAMB18E1"] / 2,
        depth=depth,
        slowest=slowest,
        masking=check_masking(netlist) if masked else None,
        yosys=YOSYS.version(),
    )


def _circuit(configuration: str, rtl: Path | None) -> tuple[Hdl, Sequence[Path]]:
    if is_file(configuration):
        return find_target(configuration, rtl).circuit()
    parameters = CONFIGURATIONS[choose("configuration", configuration, CONFIGURATIONS)]
    return replace(hdl(Design("cpu", rtl)), parameters=parameters), ()


def in_cells(configuration: str, liberty: Path, rtl: Path | None = None) -> CellFigures:
    """The SoC's RAM is left out."""
    design, folders = _circuit(configuration, rtl)
    return map_to_cells(
        design, liberty, folders, f"{_NO_PROBES}blackbox *soc_ram*; " * (not is_file(configuration))
    )


def on_ecp5(configuration: str, rtl: Path | None = None) -> Placement:
    return place(*_circuit(configuration, rtl), _NO_PROBES * (not is_file(configuration)))


def synthesize(configuration: str, rtl: Path | None = None) -> Synthesis:
    """Synthesize one of `CONFIGURATIONS`, or an [rtl] target file. The result is cached."""
    if is_file(configuration):
        target = find_target(configuration, rtl)
        design, folders = target.circuit()
        made = through_yosys(design, folders, f"{ARTIX7} -top {design.top}", f"Synthesizing {target.name}")
        found = summarize(target.name, Netlist.read(made.netlist, design.top), False, None)
        return replace(found, yosys=made.yosys)
    design, _ = _circuit(configuration, rtl)
    announce = f"Synthesizing {configuration}, which takes some minutes"
    netlist = run_yosys(design, ARTIX7, "soc_ram", announce)
    return summarize(configuration, netlist, design.parameters["KeccakShares"] == 3)
