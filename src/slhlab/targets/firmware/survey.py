"""Learns a window's layout from a few fixed inputs, and then runs any input into it."""

import hashlib
from dataclasses import dataclass
from threading import Lock

import numpy as np

from slhlab._progress import progress
from slhlab.slhdsa import Params
from slhlab.targets.firmware.layout import Key, Layout, keyed
from slhlab.targets.firmware.machine import Tape
from slhlab.targets.firmware.tracer import Lost, Run, Tracer
from slhlab.targets.inputs import MASK_SEED_BYTES, KeyLoad, TraceInput
from slhlab.targets.signing import Signing
from slhlab.targets.window import FIRST_CHAINS

_SURVEYED = 24  # runs. A bit of an address passes for following the message once in 2^23
_COUNTS = (512, 1 << 13, 1 << 18)  # of outputs to look out for
_FEWEST_CYCLES_A_CALL = 2000

_lock = Lock()
_surveys: dict[object, "Survey"] = {}
_KEPT = 4


def own_input(params: Params, number: int, message_bytes: int) -> TraceInput:
    """The lab's own, so that a layout depends on no experiment. The second has the usual fixed key."""
    n = params.n
    drawn = hashlib.shake_128(b"slhlab survey 1/%d" % number).digest(5 * n + MASK_SEED_BYTES + message_bytes)
    sk_seed, sk_prf, pk_seed, pk_root, opt_rand = (drawn[at : at + n] for at in range(0, 5 * n, n))
    sk_seed = bytes(n) if number == 1 else sk_seed
    load = KeyLoad((sk_seed,), (sk_prf,), pk_seed, pk_root, drawn[5 * n :][:MASK_SEED_BYTES], True)
    message = drawn[5 * n + MASK_SEED_BYTES :]
    return TraceInput(number, 0, sk_seed, sk_prf, pk_seed, pk_root, message, opt_rand, load, 0)


@dataclass
class _Usual:
    """The shortest way to a call: its cycles, and how often it passed the store that ends the call."""

    gap: int
    stores: int


class Survey:
    def __init__(self, tracer: Tracer, message_bytes: int) -> None:
        self.layout = Layout(cut=tracer.window.stop is None)
        self.tail, self._fewest_calls, self._count = 0, 1 << 62, _COUNTS[0]
        self._usual: dict[Key, _Usual] = {}
        inputs = [own_input(tracer.params, number, message_bytes) for number in range(_SURVEYED)]
        self._wide = _COUNTS[1]
        self._skipped = 0
        if chains := tracer.window == FIRST_CHAINS:
            self._skipped = tracer.params.len if self._signs_first(tracer, inputs) else 0
        first = self._widening(tracer, inputs[0], self._wide)
        self.start = first.begin - first.sign_at if chains else tracer.window.start
        self._wide = max(self._wide, (first.end - first.sign_at) // _FEWEST_CYCLES_A_CALL)
        if tracer.prfs or chains:
            last = next(call for call in first.calls if call.end == first.end)
            self.tail = max(1, last.settled - last.end)
        self.cycles = first.end
        """About how long a run is."""
        self.cycles_a_call = first.shortest
        ranks, gaps = [2], []
        with progress("Finding the hash calls, runs", len(inputs)) as advance:
            for given in inputs:
                run = self._widening(tracer, given, self._wide)
                self.layout.add(run, tracer.tape.pcs)
                inside = [call for call in run.calls if call.end <= run.end]
                ranks += [call.rank for call in inside]
                self._fewest_calls = min(self._fewest_calls, len(inside))
                gaps.append((given, run.shortest, dict(self._gaps(tracer.tape, run))))
                for key, found in gaps[-1][2].items():
                    self._usual[key] = min(self._usual.get(key, found), found, key=lambda each: each.gap)
                advance(1)
        for given, shortest, found_gaps in gaps:
            self._check(tracer, f"one of the lab's own inputs, number {given.number},", shortest, found_gaps)
        self._count = 2 * max(ranks) + 2
        self.layout.finish()

    def run(self, tracer: Tracer, given: TraceInput, tape: Tape | None = None) -> Run:
        """The window's cycles are then on the tape."""
        tape = tape or tracer.tape
        try:
            run = tracer.run(given, self._count, self.tail, False, tape, self._skipped)
            if len(run.calls) >= self._fewest_calls:
                self._check(tracer, "", run.shortest, dict(self._gaps(tape, run)))
                return run
        except Lost:
            pass
        run = self._widening(tracer, given, self._wide, tape)
        self._check(tracer, f"trace {given.number}", run.shortest, dict(self._gaps(tape, run)))
        return run

    def _signs_first(self, tracer: Tracer, inputs: list[TraceInput]) -> bool:
        """Whether layer 0 begins with the key pair that signs, most of whose values are published."""
        given = next(each for each in inputs if Signing(tracer.params, each).position(0)[1])
        run = self._widening(tracer, given, self._wide)
        address = run.calls[0].address
        return bool(address and address.keypair == run.expected.selected(address))

    def _widening(self, tracer: Tracer, given: TraceInput, count: int, tape: Tape | None = None) -> Run:
        try:
            return tracer.run(given, count, self.tail, True, tape, self._skipped)
        except Lost:
            if count >= _COUNTS[-1]:
                raise
        return self._widening(tracer, given, _COUNTS[-1], tape)

    @staticmethod
    def _gaps(tape: Tape, run: Run) -> list[tuple[Key, _Usual]]:
        pcs = tape.pcs[: run.end - run.begin]
        return [
            (key, _Usual(call.end - before.end, int(np.count_nonzero(way == call.pc))))
            for key, call, before in keyed(run)
            if call.function == "PRF" and call.pc and before.end < run.end and call.end > run.begin
            for way in [pcs[max(0, before.end - run.begin) : call.end - run.begin]]
        ]

    def _check(self, tracer: Tracer, which: str, shortest: int, gaps: dict[Key, _Usual]) -> None:
        """A wrong PRF call is not seen, so the next right one comes a whole hash late."""
        for key, found in gaps.items():
            usual = self._usual.get(key, found)
            if 2 * (found.gap - usual.gap) > shortest and found.stores > usual.stores:
                raise Lost(
                    f"{tracer.name} gets no verdict, since in {which} a hash before PRF call {key[0] + 1} "
                    "gives none of the reference's values. If it is a dummy, name the PRF with `prf`"
                )


def survey(tracer: Tracer, message_bytes: int) -> Survey:
    """Workers share it."""
    key = (tracer.machine.identity, tracer.params, tracer.window, tracer.prf, tracer.standard, message_bytes)
    with _lock:
        if key not in _surveys:
            _surveys[key] = Survey(tracer, message_bytes)
            for old in list(_surveys)[:-_KEPT]:
                del _surveys[old]
        return _surveys[key]
