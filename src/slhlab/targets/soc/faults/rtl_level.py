"""Faults in the flip-flops, RAM and instructions of the Verilated SoC."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock

from slhlab._settings import parse_span
from slhlab.errors import InputError
from slhlab.sim.source_lines import SourceLines
from slhlab.slhdsa import Params
from slhlab.targets.fault_text import split_faults
from slhlab.targets.faulting import Disturbed, Draws, FaultSpec, FirmwareLine, Injector, Overhead, Survey
from slhlab.targets.soc.faults.commands import Command, measure
from slhlab.targets.soc.faults.exhaustive import ExhaustiveList
from slhlab.targets.soc.faults.places import DECISION, Places
from slhlab.targets.soc.faults.sites import INSTANCES, MODELS, SocFault, SocSites
from slhlab.targets.soc.regmap import MAP

_METHOD = (
    "Faults were injected into the flip-flops, RAM or instructions of the Verilated SoC, between clock edges."
)
_SPARED = {"combinational logic": "only the gate level injects faults there"}

# An exhaustive list takes long to make, and is the same for every worker.
_lists_lock = Lock()
_lists: dict[str, ExhaustiveList] = {}

_lines_lock = Lock()
_lines_of = lru_cache(4)(SourceLines)
_MOST_BUBBLES = 4  # cycles without an instruction to execute, as after a jump


@lru_cache(1 << 14)
def _line_at(program: Path, pc: int) -> FirmwareLine:
    with _lines_lock:
        found = _lines_of(program).at(pc)
    return FirmwareLine(found.function, found.file, found.line)


def check_soc_spec(spec: FaultSpec) -> None:
    if spec.window not in ("all", DECISION):
        if ":" not in spec.window:
            raise InputError(f"unknown window {spec.window!r}: choose all, decision, or A:B in cycles")
        parse_span(spec.window, "the window")


def choose_window(spec: FaultSpec, cycles: range, decision: int | None) -> range:
    """The cycles to strike in, among those of the command. Its comparison begins at `decision`."""
    if spec.window == DECISION and decision is None:
        when = ", once the fault that every injection has (after) has struck" if spec.after else ""
        raise InputError(f"under {spec.countermeasure} this command makes no comparison to aim at{when}")
    if spec.window in ("all", DECISION):
        start = decision if decision and spec.window == DECISION else 0
        return range(max(start, cycles.start), cycles.stop)  # a standing fault may lie within it
    window = parse_span(spec.window, "the window")
    if window[0] not in cycles or window[-1] not in cycles:
        raise InputError(
            f"there is no window {spec.window}: this command has the cycles {cycles.start}:{cycles.stop}"
        )
    return window


class RtlInjector(Injector):
    """A site is a pattern of register names, or `ram`. `sources` tells one design from another.

    With `after` set to auto, the lab chooses a flip that is exploitable without a countermeasure.
    """

    def __init__(
        self,
        spec: FaultSpec,
        command: Command,
        params: Params,
        sources: object,
        unprotected: Overhead | None = None,
        source_folder: Path | None = None,
    ) -> None:
        self._spec, self._command, self._source_folder = spec, command, source_folder
        self._last_line: tuple[object, FirmwareLine | None] = None, None
        self.trials = trials = command.trials
        self.sites = SocSites(trials.soc)
        self._cost = measure(command, params)
        self._unprotected = unprotected or self._cost
        self._standing = self._standing_fault(Places(command.events, params, None))
        trials.prepare(self.sites.upset(self._standing[0]) if self._standing else None)
        decision = command.decision()
        self._places = Places(command.events, params, decision)
        self.cycles = range(trials.first_cycle, trials.cycles)
        self.window = choose_window(spec, self.cycles, decision)
        if self.window != self.cycles:
            trials.snapshot(self.window)
        self._bits = self.sites.select(spec.sites, command.ram_in_use)
        self._models = list(dict.fromkeys(spec.models))
        self._list = ExhaustiveList(self.sites, self._bits, self._models, self.window, None)
        if spec.exhaustive:
            with _lists_lock:
                if (name := repr((spec, sources))) not in _lists:
                    _lists[name] = ExhaustiveList(self.sites, self._bits, self._models, self.window, trials)
                self._list = _lists[name]

    def _standing_fault(self, places: Places) -> list[SocFault]:
        text = self._spec.after
        if text == "auto":
            # The first FORS leaves get a wrong index, so the key in layer 0 signs a wrong value.
            cycle, address = places.first_fors_call
            index = f"register={self.sites.prefixes[0]}g_hash.u_hash.u_address.index_q,bit=30"
            if address:  # software hashes, and its slh_adrs ends with the index
                index = f"address={address + 27},bit=6"
            text = f"flip:cycle={cycle + 1},{index}"
        faults = [] if text is None else [self.sites.parse(text, range(self.trials.command_cycles - 2))]
        if faults and MODELS[faults[0].model].lasts:
            raise InputError("the fault that every injection has must be a flip or a skip")
        return faults

    def survey(self) -> Survey:
        notes, listed = [], self._list
        if len(listed) < listed.covered:
            notes.append(
                f"Under {self._spec.countermeasure}, these stand for all {listed.covered:,} faults in "
                f"{len(self.window):,} cycles: a flip-flop is flipped only once while nothing touches it."
            )
        if self._standing:
            notes.append(
                f"Under {self._spec.countermeasure}, every injection followed "
                f"{self.sites.text(self._standing[0])}."
            )
        return Survey(
            len(listed),
            self._places.places,
            self._cost,
            self._unprotected,
            _METHOD,
            notes,
            spared=_SPARED,
            windows=self._places.windows(),
            operation="boot" if self._command.offered else "sign",
            offered=self._command.offered,
            equivalent=listed.covered - len(listed),
            source_folder=self._source_folder,
        )

    def inject(self, number: int, in_full: bool = False) -> Disturbed:
        """`in_full` uses no snapshot, and simulates to the end."""
        return self._run(self.faults(number), in_full)

    def inject_text(self, faults: Sequence[str]) -> Disturbed:
        return self._run([self.sites.parse(text, self.cycles) for text in split_faults(faults)])

    def faults(self, number: int) -> list[SocFault]:
        spec = self._spec
        faults = [self._list[number]] if spec.exhaustive else []
        if len(faults) < spec.faults:
            draws = Draws(spec.seed, "rtl", number)
            faults += [self._drawn(draws) for _ in range(spec.faults - len(faults))]
        return faults + [self._repeat(fault) for fault in faults if spec.double]

    def _run(self, faults: Sequence[SocFault], in_full: bool = False) -> Disturbed:
        answer = self.trials.run(list(map(self.sites.upset, faults)), not in_full)
        text = ";".join(map(self.sites.text, (*self._standing, *faults)))
        place, group = self._places.place(faults[0].cycle), self.sites.group(faults[0])
        seen = self._command.observe(answer)
        line = None if seen == self._command.observe(self.trials.undisturbed) else self._line(faults)
        return Disturbed(text, place, group, *seen, line)

    def _line(self, faults: Sequence[SocFault]) -> FirmwareLine | None:
        """The line that executes when the last fault strikes, unless that is in the hash unit or in dual."""
        *earlier, last = sorted(faults, key=lambda fault: fault.cycle)
        if self.trials.soc.design.is_dual or last.site.startswith("g_hash."):
            return None
        if self._last_line[0] != (key := (last.cycle, *earlier)):  # an exhaustive list goes cycle by cycle
            self._last_line = key, self._executing(last.cycle, earlier)
        return self._last_line[1]

    def _executing(self, first: int, earlier: Sequence[SocFault]) -> FirmwareLine | None:
        soc, upsets = self.trials.soc, list(map(self.sites.upset, earlier))
        for cycle in range(first, first + _MOST_BUBBLES):
            if self.trials.stop_at(cycle, upsets) and self.sites.executes():
                return _line_at(soc.firmware.path, soc.pc)
        return None

    def _drawn(self, draws: Draws) -> SocFault:
        model, window, starts = draws.choice(self._models), self.window, self._places.pass_starts
        if self._spec.double and len(starts) > 1 and window.start < starts[1]:
            window = range(window.start, min(window.stop, starts[1]))  # the first pass
        cycle = draws.choice(window)
        if not MODELS[model].bit:
            return SocFault(model, cycle, draws.choice(self.sites.cores))
        return SocFault(model, cycle, *self._bits[draws.below(len(self._bits))])

    def _repeat(self, fault: SocFault) -> SocFault:
        if not self.trials.soc.design.is_dual:
            first, second = self._places.pass_starts[:2]
            return fault._replace(cycle=fault.cycle + second - first)
        lag = MAP.DUAL_OFFSET if self._spec.double == "same-site" else 0
        for here, there, later in ((*INSTANCES, lag), (*INSTANCES[::-1], -lag)):
            if fault.site.startswith(here):
                cycle = max(self.cycles.start, fault.cycle + later)
                return fault._replace(cycle=cycle, site=there + fault.site.removeprefix(here))
        # The comparator is there only once, and a second flip in the same cycle would undo the first.
        return fault._replace(cycle=fault.cycle + MAP.DUAL_OFFSET)
