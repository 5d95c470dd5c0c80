"""Faults in the flip-flops, RAM and instructions of the Verilated SoC."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar

from slhlab._settings import choose, parse_span
from slhlab.catalog.countermeasures import countermeasures_at
from slhlab.errors import InputError
from slhlab.faults.countermeasures import check_double, memory_bytes
from slhlab.faults.source import Cost, Draws, Injection, Replay, Request, Survey
from slhlab.faults.sources._spec import split_faults
from slhlab.faults.sources.soc_census import ExhaustiveList
from slhlab.faults.sources.soc_commands import BadBoot, Command, Signing
from slhlab.faults.sources.soc_faults import INSTANCES, MODELS, SocFault, SocSites
from slhlab.faults.sources.soc_own import OwnSigning
from slhlab.faults.sources.soc_timeline import DECISION, Timeline
from slhlab.slhdsa import Params, get_params
from slhlab.targets.firmware.target import FirmwareTarget
from slhlab.targets.lookup import find_target, is_file
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.soc.upsets import Answer


@dataclass(frozen=True)
class RtlSource:
    """The faults of a sweep over the SoC while it signs. Key, message and faults follow from `seed`.

    `sites` are shell patterns of register names, or `ram`. `window` is `all`, `decision` or `A:B` in cycles.
    Every injection also has the flip `after`, so that the comparison has something to catch: `auto` chooses
    one that is exploitable without a countermeasure. `target` may be a [firmware] target file.
    `params` is by default that file's, or else shake-128f.
    """

    params: Params | str = ""
    countermeasure: str = "none"
    seed: int = 0
    exhaustive: bool = False
    sites: Sequence[str] = ("*",)
    models: Sequence[str] = ("flip",)
    faults: int = 1
    double: str | None = None
    target: str = "accel"
    window: str = "all"
    after: str | None = None
    rtl: Path | None = None
    firmware: Path | None = None
    simulated: ClassVar = True
    level: ClassVar[str] = "rtl"
    countermeasures: ClassVar[Sequence[str]] = tuple(countermeasures_at("rtl"))

    def __post_init__(self) -> None:
        choose(f"{self.level}-level countermeasure", self.countermeasure, self.countermeasures)
        own = self._own
        object.__setattr__(self, "params", self.params or (own.params if own else "shake-128f"))
        if not own:
            self.design().check_supports(get_params(self.params), signing=self.level == "rtl")
        elif get_params(self.params) != own.params:
            raise InputError(f"{own.name} is built for {own.params.label}: leave --params out")
        check_double(self.countermeasure, self.double, self.faults)
        if self.double == "same-site" and self.countermeasure == "shuffled":
            raise InputError("in the SoC, shuffled hides when a site comes round again: use same-time")
        if not self.models or not self.sites:
            raise InputError("a sweep needs a fault model and a site")
        for model in self.models:
            choose(f"{self.level}-level fault model", model, MODELS)
        if self.window not in ("all", "decision"):
            if ":" not in self.window:
                raise InputError(f"unknown window {self.window!r}: choose all, decision, or A:B in cycles")
            parse_span(self.window, "the window")

    @cached_property
    def _own(self) -> FirmwareTarget | None:
        """It is pickled along, so a worker needs no sources."""
        if not is_file(self.target):
            return None
        if self.level != "rtl":
            raise InputError(f"--level {self.level} tests the built-in loaders, and takes no target file")
        if self.countermeasure != "none":
            raise InputError("--countermeasure changes the built-in signers: put yours in your sources")
        if self.after == "auto":
            raise InputError("--after auto knows only the built-in signers: name a fault of an earlier sweep")
        if not isinstance(found := find_target(self.target, self.rtl, self.firmware), FirmwareTarget):
            raise InputError(f"{found.name} makes no signatures: among target files, only [firmware] does")
        return found

    def design(self) -> Design:
        return Design(self.target, self.rtl, self.firmware, self.countermeasure)

    def command(self, request: Request) -> Command:
        if self._own:
            return OwnSigning(self._own, request, self.seed)
        return Signing(self.design(), request, self.seed)

    def settings(self) -> dict[str, Any]:
        settings = {"level": self.level, **asdict(self), "params": get_params(self.params).name}
        del settings["countermeasure"]
        if own := self._own:
            return {
                **settings,
                "target": own.name,
                "target_file": str(Path(self.target).absolute()),
                **own.identity(),
            }
        design = Design(self.target, self.rtl, self.firmware)
        hashes = replace(design, countermeasure="dual").hashes()
        return {**settings, "rtl": design.rtl, "firmware": design.firmware, **hashes}

    @contextmanager
    def open(self) -> Iterator["RtlInjector"]:
        yield RtlInjector(self)


@dataclass(frozen=True)
class BootSource(RtlSource):
    """The same faults while a boot loader, plain or `hardened`, checks an image that it must refuse."""

    level: ClassVar[str] = "boot"
    countermeasures: ClassVar[Sequence[str]] = ("none", "hardened")

    def design(self) -> Design:
        return Design(self.target, self.rtl, self.firmware)

    def command(self, request: Request) -> Command:
        return BadBoot(self.design(), request, self.countermeasure == "hardened")


# What takes long to find out, and is the same for every worker.
_shared_lock = Lock()
_censuses: dict[str, ExhaustiveList] = {}
_unprotected: dict[str, Cost] = {}


class RtlInjector:
    def __init__(self, source: RtlSource) -> None:
        self._source = source
        request = Request.from_seed(get_params(source.params), source.seed)
        self._command = source.command(request)
        self.trials = trials = self._command.trials
        self.sites = SocSites(trials.soc)
        self._cost = self._measure()
        self._standing = self._standing_fault(Timeline(self._command.events, request, None))
        trials.prepare(self.sites.upset(self._standing[0]) if self._standing else None)
        decision = self._command.decision()
        self._timeline = Timeline(self._command.events, request, decision)
        self.cycles = range(trials.first_cycle, trials.cycles)
        self.window = self._window(decision)
        if self.window != self.cycles:
            trials.snapshot(self.window)
        self._bits = self.sites.select(source.sites, self._command.ram_in_use)
        self._models = list(dict.fromkeys(source.models))
        self._census = ExhaustiveList(self.sites, self._bits, self._models, self.window, None)
        if source.exhaustive:
            with _shared_lock:
                if (name := repr((source, source.settings()))) not in _censuses:
                    _censuses[name] = ExhaustiveList(
                        self.sites, self._bits, self._models, self.window, trials
                    )
                self._census = _censuses[name]

    def _measure(self) -> Cost:
        source, trials = self._source, self.trials
        calls = int((self._command.events["begins"] != 0).sum()) * len(self.sites.prefixes)
        memory = (
            MAP.RAM_BYTES
            if source.countermeasure == "dual"
            else memory_bytes(get_params(source.params), source.countermeasure)
        )
        return Cost(calls, trials.command_cycles, sum(self.sites.bits.values()), memory)

    def _standing_fault(self, timeline: Timeline) -> list[SocFault]:
        text = self._source.after
        if text == "auto":
            # The first FORS leaves get a wrong index, so the key in layer 0 signs a wrong value.
            cycle, address = timeline.first_fors_call
            index = f"register={self.sites.prefixes[0]}g_hash.u_hash.u_address.index_q,bit=30"
            if address:  # software hashes, and its slh_adrs ends with the index
                index = f"address={address + 27},bit=6"
            text = f"flip:cycle={cycle + 1},{index}"
        faults = [] if text is None else [self.sites.parse(text, range(self.trials.command_cycles - 2))]
        if faults and faults[0].model.startswith("stuck"):
            raise InputError("the fault that every injection has must be a flip or a skip")
        return faults

    def _window(self, decision: int | None) -> range:
        text, cycles = self._source.window, self.cycles
        if text == DECISION and decision is None:
            when = ", once the fault of --after has struck" if self._source.after else ""
            raise InputError(
                f"under {self._source.countermeasure} this command makes no comparison to aim at{when}"
            )
        if text in ("all", DECISION):
            start = decision if decision and text == DECISION else 0
            return range(max(start, cycles.start), cycles.stop)  # a standing fault may lie within it
        window = parse_span(text, "the window")
        if window[0] not in cycles or window[-1] not in cycles:
            raise InputError(
                f"there is no window {text}: this command has the cycles {cycles.start}:{cycles.stop}"
            )
        return window

    def survey(self) -> Survey:
        notes, census = [], self._census
        if len(census) < census.covered:
            notes.append(
                f"Under {self._source.countermeasure}, these stand for all {census.covered:,} faults in "
                f"{len(self.window):,} cycles: a flip-flop is flipped only once while nothing touches it."
            )
        if self._standing:
            notes.append(
                f"Under {self._source.countermeasure}, every injection followed "
                f"{self.sites.text(self._standing[0])}."
            )
        return Survey(len(census), self._timeline.places, self._cost, self._unprotected_cost(), notes)

    def _unprotected_cost(self) -> Cost:
        source = self._source
        if is_file(source.target):
            return self._cost
        with _shared_lock:
            plain = type(source)(
                source.params,
                seed=source.seed,
                target=source.target,
                rtl=source.rtl,
                firmware=source.firmware,
            )
            if (name := repr(plain.settings())) not in _unprotected:
                _unprotected[name] = (
                    self._cost if source.countermeasure == "none" else RtlInjector(plain)._cost
                )
            return _unprotected[name]

    def inject(self, number: int) -> Injection:
        return self._run(self.faults(number))[0]

    def replay(self, number: int, in_full: bool = False) -> Replay:
        """`in_full` uses no snapshot, and simulates to the end."""
        return self._command.replay(*self._run(self.faults(number), in_full))

    def inject_text(self, faults: Sequence[str]) -> Replay:
        parsed = [self.sites.parse(text, self.cycles) for text in split_faults(faults)]
        if not parsed:
            raise InputError("no fault is given")
        return self._command.replay(*self._run(parsed))

    def faults(self, number: int) -> list[SocFault]:
        source = self._source
        faults = [self._census[number]] if source.exhaustive else []
        if len(faults) < source.faults:
            draws = Draws(source.seed, "rtl", number)
            faults += [self._drawn(draws) for _ in range(source.faults - len(faults))]
        return faults + [self._repeat(fault) for fault in faults if source.double]

    def _run(self, faults: Sequence[SocFault], in_full: bool = False) -> tuple[Injection, Answer]:
        answer = self.trials.run(list(map(self.sites.upset, faults)), not in_full)
        text = ";".join(map(self.sites.text, (*self._standing, *faults)))
        place, group = self._timeline.place(faults[0].cycle), self.sites.group(faults[0])
        return Injection(text, place, group, self._command.grade(answer)), answer

    def _drawn(self, draws: Draws) -> SocFault:
        model, window, starts = draws.choice(self._models), self.window, self._timeline.pass_starts
        if self._source.double and len(starts) > 1 and window.start < starts[1]:
            window = range(window.start, min(window.stop, starts[1]))  # the first pass
        cycle = draws.choice(window)
        if model == "skip":
            return SocFault(model, cycle, draws.choice(self.sites.cores))
        return SocFault(model, cycle, *self._bits[draws.below(len(self._bits))])

    def _repeat(self, fault: SocFault) -> SocFault:
        if self._source.countermeasure != "dual":
            first, second = self._timeline.pass_starts[:2]
            return fault._replace(cycle=fault.cycle + second - first)
        lag = MAP.DUAL_OFFSET if self._source.double == "same-site" else 0
        for here, there, later in ((*INSTANCES, lag), (*INSTANCES[::-1], -lag)):
            if fault.site.startswith(here):
                cycle = max(self.cycles.start, fault.cycle + later)
                return fault._replace(cycle=cycle, site=there + fault.site.removeprefix(here))
        # The comparator is there only once, and a second flip in the same cycle would undo the first.
        return fault._replace(cycle=fault.cycle + MAP.DUAL_OFFSET)
