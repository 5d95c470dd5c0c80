"""Faults on the gates of a user's design: its alarm, the pairs that reach it, and what its driver sees."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from random import Random

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import counted
from slhlab._settings import choose_near
from slhlab.errors import ToolError, Unavailable
from slhlab.sim.engine import Rows, Step
from slhlab.sim.gates.engine import LANES
from slhlab.targets.faulting import Draws, FaultSpec, Overhead, Request, RtlLine, Survey
from slhlab.targets.gate_faults import METHOD, SPARED, Block, GateInjector, Played, faults_in, size_of
from slhlab.targets.gate_sites import Fault, Run
from slhlab.targets.inputs import MASK_SEED_BYTES, KeyLoad, TraceInput
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.driver import Faulted, Stretch
from slhlab.targets.rtl.gates import DrivenGates
from slhlab.targets.rtl.simulator import samples_of
from slhlab.targets.window import Window

_LATE_CYCLES = 16  # after the driver's end, in which an alarm is still noted
_TRIED_BITS = 32  # of each register, in the search for first faults
_CHECKER_NETS = 32  # the nearest to the alarm, which are held stuck
_AIMED_FIRSTS, _SWEPT_FIRSTS = 8, 2
_PLACES = 32
_NO_ALARM = "the target file names no `alarm`, so no fault can count as detected"
_AUTO = (
    "Each injection had two faults. One was a flip that the design detects, and the other a fault "
    "anywhere, or "
    "a net near the alarm that was stuck from the start and does no harm alone. If such a net let a flip "
    "through, it was also tried with faults everywhere."
)


class DrivenInjector(GateInjector):
    """For a design whose driver tells a wrong answer by `expect`. It is also the base of the others.

    Attributes:
        patience: The cycles that a wait may take beyond twice its usual time, within the driver's limit.
        lanes: So many injections make one batch. `trial_batches` of them look for first faults.
    """

    patience, lanes, trial_batches = 16, LANES, 16
    method = (
        "A fault is detected if an alarm is raised at any time after the trigger. Otherwise it is wrong "
        "if an "
        "expect fails, or a wait takes more than twice its time."
    )

    def __init__(
        self, spec: FaultSpec, bench: DrivenGates, given: TraceInput, plan: Sequence[Stretch], window: Window
    ) -> None:
        super().__init__(spec, bench.open(), samples_of(window, plan))
        self.bench, self.given, self.plan, self.cycles = bench, given, plan, range(plan[-1].samples.stop)
        outputs = [name for name, port in self.engine.ports.items() if not port.is_input]
        self.alarms: tuple[list[int], list[int]] = [], []  # the nets that are active high, and low
        bench.check(self.engine, [given])
        for alarm in bench.design.spec.alarm:
            name, is_low = (
                choose_near("output, for the alarm,", alarm.lstrip("!~ "), outputs),
                alarm[0] in "!~",
            )
            self.alarms[is_low].extend(bench.netlist.ports[name][0])
            self.engine.watch_alarms(*self.alarms)
            bench.play(self.engine, [given])
            if self.engine.alarms().any():
                remedy = "high, write no !" if is_low else "low, write !"
                raise ToolError(f"{alarm} is raised even without a fault. If it is active {remedy} before it")

    def survey(self) -> Survey:
        design, netlist = self.bench.design, self.bench.netlist
        cost = Overhead(cycles=len(self.cycles), flip_flops=len(netlist.storage))
        caveat = (
            "Other inputs may hide or show other faults, and a harmless or detected fault may still tell an "
            "attacker something."
        )
        spared = {**self.bench.left_out, **(SPARED if netlist.memories else {})}
        if (others := len(self.sites) - len(self.struck)) > 0:
            spared[counted(others, "other net")] = "they are not among the chosen sites"
        if others := len(self.cycles) - len(self.window):
            spared[counted(others, "other cycle")] = "they lie outside the window"
        return Survey(
            self.population,
            list(dict.fromkeys(self.places)),
            cost,
            cost,
            " ".join([METHOD, *([_AUTO] if self.spec.after == "auto" else []), self.method, caveat]),
            warnings=[] if any(self.alarms) else [_NO_ALARM],
            spared=spared,
            operation="answer",
            batch=self.lanes,
            source_folder=design.folders[0],
            origins={group: located(design, at) for group, at in self.sites.origins().items()},
        )

    @cached_property
    def places(self) -> Sequence[str]:
        """The window in equal parts: here each cycle, with its line of the driver."""
        lines = (place["driver"] for place in self.bench.locate(range(len(self.window))))
        return [f"{line['file']}:{line['line']}" for line in lines]

    def place(self, cycle: int) -> str:
        part = (cycle - self.window.start) * len(self.places) // len(self.window)
        return self.places[min(max(0, part), len(self.places) - 1)]

    def play(self, runs: Sequence[Run]) -> Sequence[Played]:
        seen = self.drive(runs, [self.given] * len(runs))
        wrong, raised = seen.failed | seen.hung, self.engine.alarms()
        return [
            Played(
                "detected" if alarm else "wrong" if spoiled else "harmless", None, b"", None, late, spoiled
            )
            for alarm, spoiled, late in zip(raised, wrong, self.late_alarms(wrong & ~raised), strict=True)
        ]

    def drive(
        self,
        runs: Sequence[Run],
        inputs: Sequence[TraceInput],
        answered: Callable[[Rows], None] = lambda _: None,
    ) -> Faulted:
        seen = Faulted(np.zeros(len(runs), np.bool_), np.zeros(len(runs), np.bool_), self.patience, answered)
        self.arm(runs)
        self.bench.design.driver.run(self.engine, inputs, self.plan, False, seen)
        return seen

    def late_alarms(self, escaped: NDArray[np.bool_]) -> list[bool]:
        """Which of these copies raise the alarm, if the clock goes on after the driver's end."""
        if any(self.alarms) and escaped.any():
            samples = range(self.cycles.stop, self.cycles.stop + _LATE_CYCLES)
            self.engine.run(Step(escaped * np.int64(_LATE_CYCLES), None, (), np.zeros(1, np.uint64), samples))
        return list((escaped & self.engine.alarms()).tolist())

    @cached_property
    def firsts(self) -> Sequence[tuple[Fault, ...]]:
        if (after := self.spec.after) != "auto":
            return [tuple(self.sites.parse([after], self.cycles, self.calls).faults) if after else ()]
        pairs = [faults_in(self.aimed, number) for number in range(size_of(self.aimed))]
        through = [faults[1:] for faults, played in self._tried(pairs) if _gets_through(played)]
        return [*self._detected[:_SWEPT_FIRSTS], *through[:1]]

    @cached_property
    def aimed(self) -> Sequence[Block]:
        """Each flip that the design detects, with each stuck net near the alarm that does no harm alone."""
        if self.spec.after != "auto":
            return []
        firsts, chosen, start = self._detected, set(self.struck), self.window[:1]
        near = [
            net
            for net in self.sites.nearest([*self.alarms[0], *self.alarms[1]], _CHECKER_NETS)
            if net in chosen
        ]
        latent = defaultdict(list)
        stuck = [(Fault(model, start[0], net),) for model in ("stuck0", "stuck1") for net in near]
        for (fault,), played in self._tried(stuck):
            if played.ending in ("harmless", "released") and not played.spoiled:
                latent[fault.model].append(fault.net)
        return [Block(first, model, nets, start) for first in firsts for model, nets in latent.items()]

    @cached_property
    def _detected(self) -> list[tuple[Fault, ...]]:
        """A flip that raises the alarm, for each of some registers: first the widest that spoil the
        answer.
        """
        registers = by_group(self.sites.flip_flops, self.sites.group)
        blocks = [Block((), "flip", spread(nets, _TRIED_BITS), self.cycles) for nets in registers.values()]
        count = min(size_of(blocks), self.lanes * self.trial_batches)
        numbers = Random(self.spec.seed).sample(range(size_of(blocks)), count)
        found = defaultdict(list)
        for (fault,), played in self._tried(sorted(faults_in(blocks, number) for number in numbers)):
            if played.ending == "detected":
                found[played.spoiled, self.sites.group[fault.net]].append(fault)
        if not found:
            raise Unavailable(f"none of {count:,} flips raised the alarm, so sweep without --after")
        best = sorted(found, key=lambda key: (not key[0], -len(registers[key[1]]), key[1]))[:_AIMED_FIRSTS]
        return [(found[key][len(found[key]) // 2],) for key in best]

    def _tried(self, tries: Sequence[tuple[Fault, ...]]) -> Iterator[tuple[tuple[Fault, ...], Played]]:
        for at in range(0, len(tries), self.lanes):
            batch = tries[at : at + self.lanes]
            yield from zip(batch, self.play([Run(faults, self.call) for faults in batch]), strict=True)


class ComputingInjector(DrivenInjector):
    """The base for a design that `computes` a part of the signature. Its cycles are those of this request."""

    patience = 10_000

    def __init__(self, spec: FaultSpec, bench: DrivenGates, given: TraceInput, window: Window) -> None:
        run, plan, at = bench.design.driver.run(bench.design.engine, [given], None), [], 0
        taken = {wait.samples: int(wait.cycles[0]) for wait in run.waits}
        for stretch in run.stretches:  # without the room that a wait gets in a trace
            span = taken.get(stretch.samples, len(stretch.samples)) if stretch.samples else 0
            plan.append(Stretch(stretch.line, range(at, at := at + span)))
        assert run.answer is not None
        self.right = run.answer[0]
        super().__init__(spec, bench, given, plan, window)

    @cached_property
    def places(self) -> Sequence[str]:
        window, parts = self.window, min(_PLACES, len(self.window))
        edges = [window.start - (-part * len(window) // parts) for part in range(parts + 1)]
        return [f"cycle {a:,}" if b == a + 1 else f"cycles {a}:{b}" for a, b in pairwise(edges)]


def input_for(request: Request, seed: int) -> TraceInput:
    key, load = request.key, KeyLoad((), (), b"", b"", Draws(seed, "gate masks").take(MASK_SEED_BYTES), True)
    return TraceInput(
        0, 0, key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root, request.message, request.opt_rand, load, 0
    )


def located(design: Design, at: RtlLine) -> RtlLine:
    """With the path from the target file. Yosys gives an array no line, so that gets its declaration's."""
    files, name = [*design.circuit.hdl.files, *design.circuit.hdl.found], (at.register or "").rstrip("[*]")
    if at.file:
        alike = [path for path in files if path.name == at.file]
        return at._replace(file=os.path.relpath(alike[0], design.folders[0])) if len(alike) == 1 else at
    for array in design.circuit.stored:
        if array.bounds and re.sub(r"\[\d+\]", "[*]", array.name) == name:
            module, variable = re.escape(array.module), re.escape(name.rpartition(".")[2])
            for path in files:
                text = path.read_text("latin-1")
                if found := re.search(
                    rf"\bmodule\s+{module}\b.*?^[^/\n]*\b{variable}\s*\[", text, re.S | re.M
                ):
                    return RtlLine(
                        at.register,
                        os.path.relpath(path, design.folders[0]),
                        1 + text.count("\n", 0, found.end()),
                    )
    return at


def by_group(nets: Sequence[int], groups: Mapping[int, str]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for net in nets:
        found[groups[net]].append(net)
    return found


def spread(nets: Sequence[int], count: int) -> list[int]:
    """At most so many of them, at even distances."""
    count = min(count, len(nets))
    return [nets[i * len(nets) // count] for i in range(count)]


def _gets_through(played: Played) -> bool:
    return played.spoiled and played.ending in ("wrong", "released")
