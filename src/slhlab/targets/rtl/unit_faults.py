"""Faults in a hash unit, while it makes one PRF call of a signature."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from random import Random

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.engine import Rows
from slhlab.sim.registers import bits_set
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.targets.faulting import (
    HIDDEN,
    Account,
    Counted,
    Disturbed,
    Draws,
    FaultSpec,
    Judge,
    Overhead,
    PrfCall,
    Request,
    Survey,
    SweepingInjector,
)
from slhlab.targets.gate_faults import Block, Played, faults_in, size_of
from slhlab.targets.gate_sites import Run
from slhlab.targets.inputs import MASK_SEED_BYTES, TraceInput
from slhlab.targets.rtl.fault_injector import ComputingInjector, by_group, input_for, spread
from slhlab.targets.rtl.gates import DrivenGates
from slhlab.targets.window import Window

_FLIP_FLOP_SECONDS = 600  # that the unit's own sweep may take. Beyond that it takes a sample of them
_USUAL_SECONDS, _LOGIC_SECONDS = 35, 10  # the gates get what the flip-flops leave of the first, or the second
_FEWEST_NETS = 32  # of a register or a line, in a sample: so none of the control is left out
_BATCHES_IN_A_SHARD = 64
_MORE_CALLS = 7  # in which a fault is repeated that leaves two rounds of Keccak


class UnitInjector(ComputingInjector, SweepingInjector):
    """Strikes the call of this name, or else the request's first.

    Args:
        seconds_each: The rough time that one fault takes to simulate.
    """

    by_site = True  # so that few batches hold a copy that hangs
    method = (
        "A fault is detected if an alarm is raised at any time from the trigger to the driver's end. "
        "Otherwise the unit hangs if a wait passes its limit."
    )

    def __init__(
        self,
        spec: FaultSpec,
        bench: DrivenGates,
        request: Request,
        call: str,
        window: Window,
        seconds_each: float,
    ) -> None:
        self._request, self._seconds_each, self.calls = request, seconds_each, list(request.calls)
        self.call = "" if call == self.calls[0] else call
        given, hashes = input_for(request, spec.seed), Hashes(request.key.params, request.key.pk_seed)
        self._addresses = {"": request.calls[self.calls[0]], **request.calls}
        self._inputs = {name: given._replace(address=at.to_bytes()) for name, at in self._addresses.items()}
        self._right = {name: hashes.prf(at, given.sk_seed) for name, at in self._addresses.items()}
        twin = (int.from_bytes(given.sk_seed) ^ 1).to_bytes(len(given.sk_seed))
        self._twins = {name: each._replace(sk_seed=twin) for name, each in self._inputs.items()}
        super().__init__(spec, bench, self._inputs[self.call], window)

    def survey(self) -> Survey:
        found, at = super().survey(), self._addresses[self.call]
        others = "they run on the same gates, and none is more dangerous than this one"
        spared = {
            "the signature's other PRF calls": "one sweep strikes one" if self.call else others,
            "what a fault leaves behind for a later call": "the unit makes one call after its power-up",
        }
        call = _described(at, self.call == HIDDEN)
        return replace(
            found, cost=Overhead(), spared={**found.spared, **spared}, operation="prf", phases=[call]
        )

    def play(self, runs: Sequence[Run]) -> Sequence[Played]:
        rows, hung, raised = self._answers(runs, [self._inputs[run.call] for run in runs])
        joined, n = rows.tobytes(), rows.shape[1]
        answers = [joined[at : at + n] for at in range(0, len(joined), n)]
        spoiled = [answer != self._right[run.call] for run, answer in zip(runs, answers, strict=True)]
        escaped = np.array(spoiled) & ~hung & ~raised
        late = self.late_alarms(escaped)
        shown = [copy for copy in np.flatnonzero(escaped).tolist() if runs[copy].call != HIDDEN]
        unmixed = {shown[i] for i in self._unmixed([runs[copy] for copy in shown], rows[shown])}
        calls, played = {name: PrfCall(at) for name, at in self._addresses.items()}, []
        for copy, (run, alarm, hangs) in enumerate(zip(runs, raised.tolist(), hung.tolist(), strict=True)):
            if alarm or hangs:
                played.append(Played("detected" if alarm else "hang", spoiled=spoiled[copy]))
                continue
            call = calls[run.call]
            call = call._replace(model=partial(self._model, run)) if copy in unmixed else call
            played.append(Played("released", answers[copy], b"", call, late[copy], spoiled[copy]))
        return played

    def _answers(
        self, runs: Sequence[Run], inputs: Sequence[TraceInput]
    ) -> tuple[Rows, NDArray[np.bool_], NDArray[np.bool_]]:
        """Each copy's answer, whether it hung, and whether it raised the alarm."""
        answers: list[Rows] = []
        hung = self.drive(runs, inputs, answers.append).hung
        return np.broadcast_to(answers[0], (len(runs), len(self.right))), hung, self.engine.alarms()

    def _unmixed(self, runs: Sequence[Run], answers: Rows) -> list[int]:
        """Those of the runs in which one changed bit of SK.seed changes far less than half of the answer."""
        if not runs:
            return []
        changed = bits_set(answers ^ self._answers(runs, [self._twins[run.call] for run in runs])[0])
        by_word = changed.reshape(len(runs), -1, 4).sum(axis=2)
        return list(np.flatnonzero((by_word.mean(axis=1) <= 10) | (by_word.min(axis=1) <= 1)).tolist())

    def _model(self, run: Run, seeds: Sequence[bytes]) -> list[bytes | None]:
        """The attacker does not know the unit's masks, so each seed gets others."""
        given, draws = self._inputs[run.call], Draws(self.spec.seed, "model")
        inputs = [
            given._replace(
                sk_seed=seed, key_load=replace(given.key_load, mask_seed=draws.take(MASK_SEED_BYTES))
            )
            for seed in seeds
        ]
        rows, hung, raised = self._answers([run] * len(seeds), inputs)
        return [
            None if withheld else row.tobytes() for row, withheld in zip(rows, hung | raised, strict=True)
        ]

    # The sweep of its own choosing.

    def signed(self) -> tuple[Request, bytes | None]:
        return self._request, None

    def prepare(self, judge: Judge) -> Account:
        self._judge, self._notable = judge, {value[:8] for value in judge.notable}
        firsts = [(), *self.firsts] if self.spec.after == "auto" else self.firsts
        stored = [net for net in self.struck if self.sites.is_stored(net)]
        logic = [net for net in self.struck if not self.sites.is_stored(net)]
        self._chosen = list[Block](self.aimed)
        each = len(self.window) * len(self.models) * self._seconds_each
        shares = affordable(len(stored) * each, len(logic) * each)
        for first in firsts:
            self._chosen += self.blocks([first], self._sample(stored, shares[0]))
            self._chosen += self.blocks(
                [first], self._sample(logic, shares[1] / (len(firsts) if first else 1))
            )
        singles = [block for block in self._chosen if not block.first]
        every_single = size_of(singles) == size_of(self.blocks([()], self.struck))
        notes = [
            "Every counted fault was simulated. An answer that is wrong as if by chance always leads to the "
            "same outcome, so only some were built into a signature, and the others count as inferred."
        ]
        if singles and not every_single:
            chosen = {net for block in singles for net in block.sites}
            some = [f"{len(chosen.intersection(nets)):,} of {len(nets):,}" for nets in (stored, logic)]
            notes.append(
                f"Single faults struck {some[0]} flip-flops and {some[1]} gates. An exhaustive sweep takes "
                "all."
            )
        total, size = size_of(self._chosen), self.lanes * _BATCHES_IN_A_SHARD
        shards = [range(at, min(at + size, total)) for at in range(0, total, size)]
        faults = size_of([*self.aimed, *self.blocks(firsts, self.struck)])
        return Account(shards, faults, every_single, notes, "faults")

    def _sample(self, nets: Sequence[int], share: float) -> list[int]:
        """That share of each register or line."""
        groups = by_group(nets, self.sites.group).values()
        return [net for own in groups for net in spread(own, max(_FEWEST_NETS, ceil(share * len(own))))]

    def sweep(self, numbers: range, advance: Callable[[int], None]) -> list[Counted]:
        alike: dict[object, list[tuple[Run, Played]]] = defaultdict(list)
        for at in range(0, len(numbers), self.lanes):
            runs = [
                Run(faults_in(self._chosen, number), self.call) for number in numbers[at : at + self.lanes]
            ]
            for run, played in zip(runs, self.play(runs), strict=True):
                _, cycle, net = run.faults[-1]
                where = self.sites.group[net], self.place(cycle), len(run.faults)
                alike[where, played.ending, played.late_alarm, self._telling(played)].append((run, played))
            advance(len(runs))
        random = Random(Draws(self.spec.seed, "samples", numbers.start).take(16))
        return [each for group in alike.values() for each in self._counted(group, random)]

    def _telling(self, played: Played) -> bytes | None:
        """The answer, unless that is wrong as if by chance."""
        if not (played.output and played.call):
            return b""
        tells = not played.spoiled or played.call.model or played.output[:8] in self._notable
        return played.output if tells else None

    def _counted(self, group: Sequence[tuple[Run, Played]], random: Random) -> Iterator[Counted]:
        first, inferred = (
            self.described(*group[0]),
            len(group) - 1 if self._telling(group[0][1]) is None else 0,
        )
        grade, sample = self._judge.in_full(first), self.sites.text(random.choice(group[-inferred:])[0])
        where = first.place, first.group
        yield Counted(first.fault, sample, *where, grade, len(group) - inferred, inferred, first.late_alarm)
        if grade.clues:  # which give SK.seed together with those of other calls. These runs count as none
            calls = [name for name in self.calls if name != HIDDEN][-_MORE_CALLS:]
            for run in self.disturb([group[0][0]._replace(call=name) for name in calls]):
                yield Counted(run.fault, run.fault, *where, self._judge.in_full(run), 0, 0)

    def repeat(self, fault: str) -> Disturbed:
        return self.inject_text([fault])


def affordable(flip_flops: float, logic: float) -> tuple[float, float]:
    """The shares of its flip-flops and gates that a unit's own sweep takes, if all would take these
    seconds.
    """
    left = max(_LOGIC_SECONDS, _USUAL_SECONDS - flip_flops)
    return _FLIP_FLOP_SECONDS / max(_FLIP_FLOP_SECONDS, flip_flops), left / max(left, logic)


def _described(at: Address, hidden: bool) -> str:
    what = "a FORS secret" if at.type == AddressType.FORS_PRF else f"a WOTS+ secret of layer {at.layer}"
    return f"the PRF call for {what} that the signature {'keeps back' if hidden else 'reveals'}"
