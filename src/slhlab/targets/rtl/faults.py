"""Faults on the gates of a user's design: what a sweep of it takes, and which injector serves it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from slhlab._settings import choose
from slhlab.errors import InputError, Unavailable
from slhlab.sim.gates.engine import LANES
from slhlab.targets.faulting import HIDDEN, Draws, Faults, FaultSpec, Injector, Request
from slhlab.targets.gate_sites import Sites
from slhlab.targets.inputs import MESSAGE_BYTES, KeyLoad, TraceInput
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.fault_injector import DrivenInjector
from slhlab.targets.rtl.gates import DrivenGates
from slhlab.targets.rtl.signer_faults import SignerInjector
from slhlab.targets.rtl.simulator import parse_window, samples_of, survey, whole_run
from slhlab.targets.rtl.unit_faults import UnitInjector, affordable
from slhlab.targets.window import Window

_CHECKED_CYCLES = 256  # of a signer, in which its netlist is compared with Verilator
_NETS_A_FLIP_FLOP = 9  # in a usual design, whose arrays of more than `_MOST_ENTRIES` words have none
_MOST_ENTRIES = 512
_NET_SECONDS = 4e-9  # for one net in one cycle of a batch
_FAULT_SECONDS = 1.5e-5  # beside its simulation
_GRADING_SECONDS = 4e-4


@dataclass(frozen=True)
class DrivenFaults(Faults):
    name: str
    design: Callable[[], Design]

    levels = ("gate",)
    at_once = SignerInjector.lanes

    @property
    def is_a_unit(self) -> bool:  # type: ignore[override]
        return self.design().spec.computes == "prf"

    @property
    def message_bytes(self) -> int | None:  # type: ignore[override]
        return MESSAGE_BYTES if self.design().spec.computes == "signature" else None

    def seconds_each(self, spec: FaultSpec) -> float:
        design = self.design()
        if spec.double:
            raise InputError("the setting double does not apply to the gate level: take --after auto")
        if spec.after == "auto" and not design.spec.alarm:
            raise Unavailable(
                f"--after auto needs a fault that is detected, and {self.name} names no `alarm`"
            )
        if not (design.spec.computes or survey(design).expects):
            driver = design.spec.driver.name
            raise Unavailable(f"{driver} has no dut.expect, so nothing would tell a wrong answer")
        window, signs = self._window(spec)[0], design.spec.computes == "signature"
        # A signer's batch starts from a snapshot. The netlist need not be made for an estimate.
        cycles = (
            whole_run(design).cycles - window.start if signs else survey(design).stretches[-1].samples.stop
        )
        stored = (each for each in design.engine.registers.values() if each.entries <= _MOST_ENTRIES)
        nets = _NETS_A_FLIP_FLOP * sum(each.entries * each.bits for each in stored)
        return self._simulating(nets, max(0, cycles)) + (_GRADING_SECONDS if design.spec.computes else 0)

    def own_sweep(self, spec: FaultSpec) -> tuple[float, str] | None:
        if not self.is_a_unit or spec.exhaustive or spec.faults > 1:
            return None
        bench = self._bench(self.design())
        sites, cycles = Sites(bench.netlist), len(samples_of(self._window(spec)[0], bench.plan))
        struck = sites.matching(spec.sites)
        stored = sum(map(sites.is_stored, struck))
        each = self._simulating(bench.netlist.n_nets, len(bench.window)) * cycles * len(spec.models)
        whole = stored * each, (len(struck) - stored) * each
        flip_flops, logic = (part * share for part, share in zip(whole, affordable(*whole), strict=True))
        seconds = 4 * flip_flops + 1.75 * logic if spec.after == "auto" else flip_flops + logic
        return seconds, f"{stored:,} flip-flops and {len(struck) - stored:,} gates in {cycles:,} cycles"

    def settings(self, spec: FaultSpec) -> dict[str, Any]:
        alarms = self.design().spec.alarm
        return super().settings(spec) | {"alarm": alarms if alarms[1:] else "".join(alarms) or None}

    def injector(self, spec: FaultSpec, request: Request) -> Injector:
        design, (window, call) = self.design(), self._window(spec)
        if design.spec.computes == "prf":
            call = call and choose("PRF call of this signature", call, request.calls)
            bench = self._bench(design)
            each = self._simulating(bench.netlist.n_nets, len(bench.window))
            return UnitInjector(spec, bench, request, call, window, each)
        if design.spec.computes:
            return SignerInjector(spec, self._bench(design), request, window)
        bench, draws = DrivenGates(design, window), Draws(spec.seed, "gate inputs")
        load = KeyLoad((), (), b"", b"", draws.take(20), True)
        secret = draws.take(-(-design.spec.secret_bits // 8))
        given = TraceInput(0, 0, secret, b"", b"", b"", draws.take(32), b"", load, 0)
        return DrivenInjector(spec, bench, given, bench.plan, window)

    def _window(self, spec: FaultSpec) -> tuple[Window, str]:
        """The cycles, and the name of a hash unit's call, if the spec gives that instead."""
        name = spec.window.strip().lower()
        if self.is_a_unit and (name in ("fors", HIDDEN) or name.startswith("layer")):
            return Window("all"), name
        if name == "first-prf" and self.design().spec.computes == "signature":
            raise InputError(
                f"a sweep of {self.name} takes the window all, or A:B in cycles from the trigger"
            )
        return parse_window(self.name, spec.window), ""

    def _bench(self, design: Design) -> DrivenGates:
        if design.spec.computes != "signature":
            return DrivenGates(design, Window("all"))
        return DrivenGates(design, Window.parse(f"0:{min(_CHECKED_CYCLES, whole_run(design).cycles)}"))

    def _simulating(self, nets: int, cycles: int) -> float:
        """The seconds of one fault's simulation, as a part of its batch. A unit runs most faults twice."""
        return _FAULT_SECONDS + (2 if self.is_a_unit else 1) * nets * cycles * _NET_SECONDS / LANES
