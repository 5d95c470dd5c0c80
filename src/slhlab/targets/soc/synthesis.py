"""Synthesis of the SoC, whole or with only some of its hash units."""

from dataclasses import dataclass, replace
from pathlib import Path

from slhlab._settings import choose
from slhlab.sim.hdl import Hdl
from slhlab.sim.synth.netlist import ARTIX7, run_yosys
from slhlab.sim.synth.placement import Placement, place
from slhlab.sim.synth.standard_cells import CellFigures, map_to_cells
from slhlab.sim.tools import YOSYS
from slhlab.targets.circuit import Circuit, Synthesis, summarize
from slhlab.targets.soc.design import TARGETS, Design, hdl
from slhlab.targets.soc.masking import check_masking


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


@dataclass(frozen=True)
class SocCircuit(Circuit):
    """One of `CONFIGURATIONS`. Its RAM is left out of the area."""

    configuration: str
    rtl: Path | None = None

    def __post_init__(self) -> None:
        choose("configuration", self.configuration, CONFIGURATIONS)

    def _hdl(self) -> Hdl:
        return replace(hdl(Design("cpu", self.rtl)), parameters=CONFIGURATIONS[self.configuration])

    def synthesize(self) -> Synthesis:
        design, announce = self._hdl(), f"Synthesizing {self.configuration}, which takes some minutes"
        netlist = run_yosys(design, ARTIX7, "soc_ram", announce)
        found = summarize(self.configuration, netlist, YOSYS.version(), "u_ram.")
        return (
            replace(found, masking=check_masking(netlist))
            if design.parameters["KeccakShares"] == 3
            else found
        )

    def in_cells(self, liberty: Path) -> CellFigures:
        return map_to_cells(self._hdl(), liberty, (), f"{_NO_PROBES}blackbox *soc_ram*; ")

    def on_ecp5(self) -> Placement:
        return place(self._hdl(), (), _NO_PROBES)
