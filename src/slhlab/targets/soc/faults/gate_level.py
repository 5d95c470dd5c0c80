"""Faults on the gates of the SoC while it signs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab.errors import ToolError
from slhlab.sim.engine import Step, Until
from slhlab.sim.gates.engine import LANES
from slhlab.sim.gates.lower import netlist_of
from slhlab.slhdsa import Params
from slhlab.targets import gate_faults
from slhlab.targets.faulting import FaultSpec, Overhead, Survey
from slhlab.targets.gate_sites import Run
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import hdl
from slhlab.targets.soc.faults.commands import ENDINGS, Signing, measure
from slhlab.targets.soc.faults.places import Places
from slhlab.targets.soc.faults.rtl_level import choose_window
from slhlab.targets.soc.gates import BANKS, boot_gates, post, run_command
from slhlab.targets.soc.regmap import MAP

_CYCLES_AT_ONCE = 1024  # between two looks at which copies have ended


class SocGateInjector(gate_faults.GateInjector):
    """Verilator's fault-free run, `command`, says what happens when."""

    def __init__(
        self, spec: FaultSpec, command: Signing, params: Params, unprotected: Overhead | None
    ) -> None:
        trials, design = command.trials, command.trials.soc.design
        self._command, self._cost = command, measure(command, params)
        self._unprotected = unprotected or self._cost
        trials.prepare()
        self._places = Places(command.events, params, decision := command.decision())
        soc = BootedSoc(design)
        engine = boot_gates(soc, netlist_of(hdl(design)))
        super().__init__(spec, engine, choose_window(spec, range(trials.cycles), decision))
        self._loading = soc.command(command.requests[0])
        if self.play([Run(())])[0][:2] != ("released", command.fault_free):
            raise ToolError(f"even without a fault, the netlist of {design.target} does not sign rightly")

    def survey(self) -> Survey:
        return Survey(
            self.population,
            self._places.places,
            self._cost,
            self._unprotected,
            gate_faults.METHOD,
            spared=gate_faults.SPARED,
            windows=self._places.windows(),
            batch=LANES,
            origins=self.sites.origins(),
        )

    def place(self, cycle: int) -> str:
        return self._places.place(cycle)

    def play(self, runs: Sequence[Run]) -> list[gate_faults.Played]:
        engine, (load, sign), limit = self.engine, self._command.requests, self._command.trials.limit
        self.arm(runs)
        engine.start(len(runs))
        post(engine, [load])
        run_command(engine, self._loading, None)
        post(engine, [sign])
        before = self._mailboxes()[0]
        run_command(engine, 1, 0)
        with progress("Signing on the gates, cycles", None) as advance:
            for first in range(1, limit, _CYCLES_AT_ONCE):
                if not (running := self._port("busy_o") & ~self._port("halt_o")).any():
                    break
                cycles = range(first, min(limit, first + _CYCLES_AT_ONCE))
                until = Until(engine.ports["busy_o"], np.ones((1, 1), np.uint8), np.zeros((1, 1), np.uint8))
                engine.run(Step(running * len(cycles), until, (), np.zeros(0, np.uint64), cycles))
                advance(len(cycles))

        start, size, seen = MAP.MAILBOX_SIGNATURE - MAP.MAILBOX_BASE, len(self._command.fault_free), []
        for busy, halted, words in zip(
            self._port("busy_o"), self._port("halt_o"), self._mailboxes(), strict=True
        ):
            status = int(words[(MAP.MAILBOX_STATUS - MAP.MAILBOX_BASE) // 4])
            ending = "crash" if halted else "hang" if busy else ENDINGS.get(status, "crash")
            changed = words != before
            changed[start // 4 : (start + size) // 4] = False
            seen.append(
                gate_faults.Played(ending, words.tobytes()[start : start + size], words[changed].tobytes())
            )
        return seen

    def _port(self, name: str) -> NDArray[np.bool_]:
        return np.asarray(self.engine.read(self.engine.ports[name], 0).any(axis=1))

    def _mailboxes(self) -> NDArray[np.uint32]:
        """The words of each copy's mailbox. The two banks hold their lower and upper halves."""
        words = range(MAP.MAILBOX_BASE // 4, MAP.RAM_BYTES // 4)
        return np.concatenate([self.engine.peek(bank, words) for bank in BANKS], axis=2).view("<u4")[:, :, 0]
