"""The capability of being synthesized, and the figures that come of it."""

from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from slhlab.sim.synth.depth import LogicPath, longest_paths
from slhlab.sim.synth.netlist import Netlist
from slhlab.sim.synth.placement import Placement
from slhlab.sim.synth.standard_cells import CellFigures
from slhlab.targets.target import Capability

# The LUTs that a cell occupies, for those that are not named LUT1 to LUT6.
_LUTS_IN = {"INV": 1, "SRL16E": 1, "SRLC32E": 1, "RAM32M": 4, "RAM64M": 4, "RAM32X1D": 2, "RAM64X1D": 2}


@dataclass(frozen=True)
class MaskingCheck:
    shared_flip_flops: tuple[int, int, int]
    recombining: dict[str, int]
    """The listed recombination points: how many of their bits see all three shares."""
    problems: list[str]

    @property
    def passed(self) -> bool:
        return not self.problems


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


def summarize(name: str, netlist: Netlist, yosys: str, apart: str | None = None) -> Synthesis:
    """The cells whose names hold `apart` are counted as RAM."""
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
        masking=None,
        yosys=yosys,
    )


class Circuit(Capability):
    missing = "brings no circuit: among target files, only [rtl] does"

    @abstractmethod
    def synthesize(self) -> Synthesis:
        """Map it to an Artix-7. The netlist is cached."""

    @abstractmethod
    def in_cells(self, liberty: Path) -> CellFigures: ...

    @abstractmethod
    def on_ecp5(self) -> Placement: ...
