"""The timing of a user's design: how many cycles each wait of its driver takes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from slhlab.errors import NothingToTest
from slhlab.slhdsa import get_params
from slhlab.targets.inputs import TraceInput
from slhlab.targets.rtl.computing import Signature
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.driver import Wait
from slhlab.targets.rtl.simulator import batches, samples_of, survey, whole_run
from slhlab.targets.timing import SK_PRF, SK_SEED, Comparison, Pair, Parting, Pause, TimingComparator
from slhlab.targets.window import Window

_RETRIES = 16
_STEERED = {"waits that follow the message too": "what the signature publishes may decide them"}


class DrivenComparator(TimingComparator):
    pairs_at_once = 64
    method = (
        "Each trace is run against twins that differ from it in one input alone, and they are compared by "
        "the cycles that each wait of the driver takes. This is simulated. A signal that the driver does not "
        "wait for may vary unseen."
    )
    watched = "the driver's waits, in the window"

    def __init__(self, design: Design, window: Window) -> None:
        found = survey(design, window.stop)
        self._design, self._plan = design, found.stretches
        self._window = samples_of(window, self._plan)
        self.cycles = self._window.stop
        # A wait that takes no cycles may lie at the very end.
        self._last = self._window.stop - (window.stop is not None)
        if not (waits := [wait for wait in found.waits if wait.samples.start <= self._last]):
            raise NothingToTest(
                f"{design.spec.driver.name} has no dut.wait in the window {window}, so nothing is timed"
            )
        self._signs, self._judged = isinstance(design.spec.computation, Signature), dict[int, bool]()
        if self._signs:
            self.left_out = _STEERED
        self._waiting = np.zeros(self._plan[-1].samples.stop, bool)
        for wait in waits:
            self._waiting[wait.samples.start : wait.samples.stop] = True

    def secret_pairs(self, first: TraceInput, second: TraceInput) -> list[Pair]:
        if not self._signs:
            return super().secret_pairs(first, second)
        return [Pair(SK_SEED, first, second), Pair(SK_PRF, first, first._replace(sk_prf=second.sk_seed))]

    def compare(self, pairs: Sequence[Pair], pause: Pause) -> list[Comparison]:
        engine, found = self._design.engine, []
        for batch in batches(self._design, self._plan, len(pairs)):
            pause()
            inputs = [given for pair in pairs[batch] for given in (pair.first, pair.second)]
            toggles = np.zeros((len(inputs), len(self._window)), np.uint16)
            with engine.counting(self._window, toggles):
                waits = self._waits(inputs)
            partings: list[dict[object, Parting]] = [{} for _ in pairs[batch]]
            for number, (line, port, cycles, _) in enumerate(waits):
                for i in np.flatnonzero(cycles[0::2] != cycles[1::2]):
                    if line not in partings[i] and not self._is_steered(number, pairs[batch][i]):
                        first = int(cycles[2 * i : 2 * i + 2].min())
                        partings[i][line] = Parting(f"Wait for {port}", first, line.place())
            waiting = self._waiting[self._window.start : self._window.stop]
            reached = (toggles[0::2] != toggles[1::2])[:, waiting].any(axis=1)
            found += [
                Comparison([*own.values()], bool(each)) for own, each in zip(partings, reached, strict=True)
            ]
        return found

    def _waits(self, inputs: Sequence[TraceInput]) -> list[Wait]:
        waits = self._design.driver.run(self._design.engine, inputs, self._plan, aligned=False).waits
        return [wait for wait in waits if wait.samples.start <= self._last]

    def _is_steered(self, number: int, pair: Pair) -> bool:
        """Whether a signer's wait may differ between two keys only because their signatures do.

        With the same key but another opt_rand, all that is published changes, and so does such a wait.
        """
        if pair.varied not in (SK_SEED, SK_PRF) or (pair.varied == SK_SEED and self._within_fors):
            return False
        if number not in self._judged:
            size = len(pair.first.opt_rand)
            others = [
                given._replace(opt_rand=retry.to_bytes(size))
                for retry in range(_RETRIES)
                for given in (pair.first, pair.second)
            ]
            for at, wait in enumerate(self._waits([pair.first, pair.second, *others])):
                if np.ptp(wait.cycles.reshape(-1, 2), axis=0).any():
                    self._judged[at] = True
                    self._waiting[wait.samples.start : wait.samples.stop] = False
        return self._judged.setdefault(number, False)

    @cached_property
    def _within_fors(self) -> bool:
        """Whether the run ends before SK.seed can have steered it, through the FORS public key."""
        p = get_params(str(self._design.spec.params))
        return whole_run(self._design).answer_bytes <= (1 + p.k * (1 + p.a)) * p.n
