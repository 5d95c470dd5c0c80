"""Injects faults into the instructions of an operation: one by one, or as a sweep of its own choosing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError, ToolError
from slhlab.sim.cores.faults import SENSITIVE, UNCHANGED, Effect, Fault, Worker
from slhlab.slhdsa import encode_message
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.fault_text import split_faults
from slhlab.targets.faulting import (
    Account,
    Counted,
    Disturbed,
    Draws,
    FaultSpec,
    FirmwareLine,
    Graded,
    Judge,
    Request,
    Seen,
    Survey,
    SweepingInjector,
)
from slhlab.targets.instructions.models import Models
from slhlab.targets.instructions.operation import OFFERS, Operation
from slhlab.targets.instructions.study import Item, Study, places_of, study
from slhlab.targets.simulator import Advance

_SECONDS_A_CALL = 4e-7  # of one fault in a run of so many hash calls, which is mostly replayed from records
_PAIRS_AT_ONCE = 256  # instructions
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 16, 4096  # items of a shard, within which outcomes may be inferred
_FEW_ITEMS = 256
_TRIED_FIRST_FAULTS = 7
_WHOLE = ("all", "decision")
_METHOD = (
    "Faults struck single instructions of the program, on a model of the core's instruction set. Each was "
    "run "
    "until the end of its hash call, and counts as executed if it had no effect by then, or was run to the "
    "end. The outcome of one that had only made the hash value wrong was inferred from another fault that "
    "damaged the same words."
)
_CHOICE = (
    " The sweep chose its faults: every instruction in every calling context, in the first, the last and "
    "some other passes of each loop, and in hash calls whose output is published and in those whose "
    "output is not."
)
_ANALOGY = (
    " Other faults were inferred from the same fault in earlier calls of the same kind, if those agreed."
)


class _Pairs(NamedTuple):
    """Some of the instructions that are chosen for a second fault."""

    first: Fault
    chosen: range


def seconds_each(spec: FaultSpec) -> float:
    """Also refuses what this level cannot do."""
    assert spec.params
    if tuple(spec.sites) != ("*",) or spec.faults > 1 or spec.double:
        raise InputError("the instruction level takes no sites, and has pairs of faults only with after")
    if not (
        spec.window in _WHOLE or spec.window[:1].isdigit() or spec.window.lower().startswith("function:")
    ):
        raise InputError(
            f"unknown window {spec.window!r}: choose all, decision, function:NAME, or A:B in instructions"
        )
    if spec.window == "decision" and not spec.after:
        raise InputError("the window decision holds second faults alone, so it needs after, such as auto")
    if spec.after and spec.operation == "load":
        raise InputError("the key load has no comparison for a second fault to strike")
    return signing_hash_calls(spec.params) * _SECONDS_A_CALL


class InstructionInjector(SweepingInjector):
    def __init__(self, operation: Operation, spec: FaultSpec) -> None:
        self._operation, self._spec, self._places = operation, spec, places_of(spec)
        self._offers = OFFERS if spec.operation == "verify" else ("",)
        self._models = Models(spec.models, operation.registers)
        self._judge: Judge | None = None
        self._workers: dict[str, Worker] = {}
        self._grades: dict[Graded, int] = {}
        self._surveyed: dict[str, Fault] = {}
        self._seen = Seen("crash")  # by the last run that was judged

    def _study(self, offer: str) -> Study:
        return study(self._operation, self._spec, offer)

    def _worker(self, offer: str) -> Worker:
        if offer not in self._workers:
            found, spec = self._study(offer), self._spec
            assert len(found.segments)
            seed = Draws(spec.seed, "instructions").below(1 << 64)
            notable = _words(found.repairs() if offer else self._judge.notable if self._judge else ())
            self._workers[offer] = Worker(
                found.golden, self._models.effects, self._grade, notable, seed, spec.exhaustive
            )
        return self._workers[offer]

    def _grade(self, stop: int, returned: int, output: bytes) -> int:
        self._seen = self._operation.seen(stop, returned, output)
        if not self._judge:
            return 0
        grade = self._judge.grade(*self._seen)
        return self._grades.setdefault(grade, len(self._grades)) | (SENSITIVE if grade.secret else 0)

    def _line(self, pc: int) -> FirmwareLine:
        place = self._operation.program.place(pc)
        return FirmwareLine(place["function"], place["file"], place["line"])

    def survey(self) -> Survey:
        operation, spec = self._operation, self._spec
        method = (
            _METHOD + (_ANALOGY if spec.exhaustive else _CHOICE)
            if self._judge
            else _METHOD.split(". ")[0] + "."
        )
        return Survey(
            sum(self._populations),
            self._places,
            method=method,
            spared=operation.spared,
            operation=spec.operation,  # type: ignore[arg-type]
            source_folder=operation.source_folder,
        )

    @cached_property
    def _effects(self) -> list[dict[int, tuple[int, int]]]:
        """For each offer and each instruction of the window, its executions and its faults."""
        return [
            {
                pc: (runs, len(self._worker(offer).effects_at(pc)))
                for pc, runs in self._study(offer).executed().items()
            }
            for offer in self._offers
        ]

    @cached_property
    def _populations(self) -> list[int]:
        if not any(found := [sum(runs * count for runs, count in each.values()) for each in self._effects]):
            raise InputError("these models give no fault in the window")
        for offer in self._offers:
            self._unchanged(offer)
        return found

    def _unchanged(self, offer: str) -> int:
        """The grade of the run without a fault, which must end as it should."""
        found = self._study(offer)
        grade, _ = self._worker(offer).replay(Fault(int(found.segments["start"][-1]) - 1, Effect()))
        if not self._operation.is_right(self._seen, bool(offer)):
            wrong = (
                f"does not refuse a signature with a wrong {offer}"
                if offer
                else f"fails to {self._spec.operation} rightly"
            )
            raise ToolError(f"even without a fault, {self._operation.name} {wrong}")
        return grade

    def inject(self, number: int) -> Disturbed:
        if self._spec.after:
            raise InputError("pairs of faults are not drawn at random: leave out the number of injections")
        draws, ends = Draws(self._spec.seed, "instruction", number), list(accumulate(self._populations))
        which = int(np.searchsorted(ends, draws.below(ends[-1]), "right"))
        offer, most = self._offers[which], max(count for _, count in self._effects[which].values())
        found, worker = self._study(offer), self._worker(offer)
        passed = np.cumsum(found.window[:, 1] - found.window[:, 0])
        while True:  # so that an instruction is drawn as often as it has faults
            row = int(np.searchsorted(passed, at := draws.below(int(passed[-1])), "right"))
            time = int(found.window[row, 1] - (passed[row] - at))
            if (choice := draws.below(most)) < len(effects := worker.effects_at(worker.pc_at(time))):
                return self._exactly(Fault(time, effects[choice]), offer)

    def _exactly(self, fault: Fault, offer: str) -> Disturbed:
        found, (_, blamed) = self._study(offer), self._worker(offer).replay(fault)
        place = found.places[np.searchsorted(found.segments["start"], fault.time, "right") - 1]
        line = self._line(blamed)
        return Disturbed(
            self._models.text(fault, offer), self._places[place], line.function, *self._seen, line
        )

    def inject_text(self, faults: Sequence[str]) -> Disturbed:
        """Every instruction is run, with no record or other shortcut."""
        parsed = sorted(self._models.parse(text, self._offers) for text in split_faults(faults))
        if len({offer for _, offer in parsed}) > 1:
            raise InputError("all faults of one run must have the same offer")
        if any(a.time + max(1, a.effect.skip) > b.time for (a, _), (b, _) in pairwise(parsed)):
            raise InputError("two faults strike the same instruction")
        found, operation = self._study(parsed[0][1]), self._operation
        cpu = operation.begin(found.offered).cpu
        stop, blamed = found.golden.inject(cpu, [fault for fault, _ in parsed])
        if not blamed and len(parsed) == 1:
            raise InputError(
                f"there is no instruction {parsed[0][0].time:,}: the run has about {found.length:,}"
            )
        returned = cpu.registers.r[cpu.image.core.architecture.a0]
        seen = operation.seen(stop, returned, cpu.read(operation.output.start, len(operation.output)))
        text, line = (
            ";".join(self._models.text(*each) for each in parsed),
            self._line(blamed) if blamed else None,
        )
        return Disturbed(text, self._spec.operation, line.function if line else "", *seen, line)

    def offered(self, run: Disturbed) -> tuple[bytes, bytes] | None:
        _, offer = self._models.parse(run.fault.split(";")[0], self._offers)
        if not (found := self._study(offer).offered):
            return None
        return found[0][len(encode_message(b"", params=self._operation.request.key.params)) :], found[1]

    def signed(self) -> tuple[Request, bytes | None]:
        return self._operation.request, self._operation.own_signature

    # The sweep of its own choosing.

    def prepare(self, judge: Judge) -> Account:
        self._judge = judge
        self._items: list[tuple[str, Item | _Pairs]] = []
        after, faults, notes, edges = self._spec.after, 0, list[str](), [0]
        if singles := after in (None, "auto") and self._spec.window != "decision":
            faults = sum(self._populations)
            for offer in self._offers:
                items = self._study(offer).items
                size = _MOST_AT_ONCE if self._spec.exhaustive and len(items) > _FEW_ITEMS else _FEWEST_AT_ONCE
                edges += [len(self._items) + min(at + size, len(items)) for at in range(0, len(items), size)]
                self._items += [(offer, item) for item in items]
        for offer, first in self._first_faults() if after else ():
            found, self._surveyed[offer] = self._worker(offer).survey(first), first
            faults += found.faults
            for at in range(0, found.chosen, _PAIRS_AT_ONCE):
                self._items.append((offer, _Pairs(first, range(at, min(at + _PAIRS_AT_ONCE, found.chosen)))))
                edges.append(len(self._items))
            if found.refused_at and self._spec.window in _WHOLE:
                notes.append(f"The run turns away from a first fault in {self._line(found.refused_at)}.")
        if after and not any(isinstance(item, _Pairs) for _, item in self._items):
            if not singles and after == "auto":
                raise InputError("a single fault gets through, so nothing compares: sweep the window all")
            if after != "auto":
                raise InputError(
                    f"no instruction of the window {self._spec.window} comes after the fault {after}"
                )
            notes.append("No pair of faults was tried, since the first alone gets through: nothing compares.")
        every_single = self._spec.exhaustive and singles
        return Account([*map(range, edges, edges[1:])], faults, every_single, list(dict.fromkeys(notes)))

    def _first_faults(self) -> Iterator[tuple[str, Fault]]:
        """Of the faults amid a hash call, one with the usual outcome, unless that gets through already."""
        if (after := self._spec.after) and after != "auto":
            fault, offer = self._models.parse(after, self._offers)
            if fault.time >= (length := int(self._study(offer).segments["start"][-1])):
                raise InputError(f"there is no instruction {fault.time:,}: the run has {length:,}")
            yield offer, fault
            return
        for offer in self._offers:
            worker = self._worker(offer)
            for span in self._study(offer).computations()[: 1 if offer else None]:
                times = [span[len(span) // 2 + i * len(span) // 40] for i in range(_TRIED_FIRST_FAULTS)]
                tried = [
                    Fault(time, effect)
                    for time in times
                    for effect in worker.effects_at(worker.pc_at(time))[:1]
                ]
                grades = [self._graded(worker.replay(fault)[0]) for fault in tried]
                harmful = [each for each in grades if each.outcome != "harmless"] or grades
                for usual, _ in Counter(harmful).most_common(1):
                    if not usual.gets_through:
                        yield offer, tried[grades.index(usual)]

    def _graded(self, number: int) -> Graded:
        return list(self._grades)[number]

    def sweep(self, numbers: range, advance: Advance) -> list[Counted]:
        offer, first = self._items[numbers.start][0], ""
        worker = self._worker(offer)
        for _, item in self._items[numbers.start : numbers.stop]:
            if isinstance(item, Item):
                worker.sweep(*item)
            else:
                if self._surveyed[offer] != item.first:
                    self._surveyed[offer] = item.first
                    worker.survey(item.first)
                worker.pairs(*item, len(self._places) - 1)
                first = f"{self._models.text(item.first, offer)};"
            advance(1)
        rows, unchanged, grades = worker.rows(), self._unchanged(offer), list(self._grades)
        return [
            Counted(
                first + self._models.text(row.example, offer),
                first + self._models.text(row.sample, offer),
                self._places[row.place],
                self._line(row.pc),
                grades[unchanged if row.grade == UNCHANGED else row.grade],
                row.executed,
                row.inferred,
            )
            for row in rows
        ]

    def repeat(self, fault: str) -> Disturbed:
        return (
            self.inject_text([fault])
            if ";" in fault
            else self._exactly(*self._models.parse(fault, self._offers))
        )


def _words(values: Sequence[bytes]) -> NDArray[np.uint64]:
    """Each two words of each value, and any value of one word. SHA-2 may hold them the other way round."""
    found = [np.zeros(0, np.uint64)]
    for order in ("<u4", ">u4"):
        for size in set(map(len, values)):
            words = np.frombuffer(b"".join(each for each in values if len(each) == size), order)
            words = words.astype(np.uint64).reshape(-1, size // 4)
            found.append((words[:, :-1] | words[:, 1:] << np.uint64(32) if size > 4 else words).ravel())
    return np.unique(np.concatenate(found))
