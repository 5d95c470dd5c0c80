"""The timing of a signer on the SoC."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from slhlab.sim.model.build import choose_path
from slhlab.sim.source_lines import SourceLines
from slhlab.slhdsa import Params
from slhlab.targets.inputs import TraceInput
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.program import Program
from slhlab.targets.soc.twins import ModelTwins, RtlTwins
from slhlab.targets.twins import WITHOUT_AVX512, SignerComparator, Twins
from slhlab.targets.window import Window

# Cycles a second of an input with all its twins, by the shares of the Keccak unit.
_MODEL_PACE = {0: 90e6, 1: 13e6, 3: 4e6}
_VERILATOR_PACE = {0: 0.4e6, 1: 0.15e6, 3: 0.1e6}


@dataclass(frozen=True)
class TimedSigner:
    """What a comparator must know of the firmware.

    Attributes:
        boot: Makes a Verilated SoC, if the fast model does not fit the RTL.
        cycles_a_call: Estimates the length of one hash call.
        any_set: Whether this same firmware is known to sign with every parameter set.
    """

    name: str
    program: Program
    params: Params
    keccak_shares: int
    cycles_a_call: Callable[[], int]
    boot: Callable[[], BootedSoc] | None = None
    any_set: bool = False


class SocComparator(SignerComparator):
    def __init__(
        self,
        signer: TimedSigner,
        window: Window,
        span: Callable[[TraceInput], range] | None = None,
        cycles: int = 0,
    ) -> None:
        self._signer, self._name, self._params = signer, signer.name, signer.params
        self._cycles_a_call, self._any_set = signer.cycles_a_call, signer.any_set
        self._lines = SourceLines(signer.program.path)
        self._pace = (_VERILATOR_PACE if signer.boot else _MODEL_PACE)[signer.keccak_shares]
        if not (signer.boot or "avx512f" in choose_path().features):
            self.slowness = WITHOUT_AVX512
        super().__init__(window, span, cycles)

    @cached_property
    def _twins(self) -> Twins:
        signer = self._signer
        return RtlTwins(signer.boot) if signer.boot else ModelTwins(signer.program, signer.keccak_shares)
