"""The timing of a user's design: how many cycles each wait of its driver takes."""

from collections.abc import Sequence

import numpy as np

from slhlab.errors import NothingToTest
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.simulator import batches, samples_of, survey
from slhlab.targets.timing import Comparison, Pair, Parting, Pause, TimingComparator
from slhlab.targets.window import Window


class DrivenComparator(TimingComparator):
    pairs_at_once = 64
    method = (
        "Each trace is run against twins that differ from it in one input alone, and they are compared by "
        "the cycles that each wait of the driver takes. This is simulated. A signal that the driver does not "
        "wait for may vary unseen."
    )
    watched = "the driver's waits, in the window"

    def __init__(self, design: Design, window: Window) -> None:
        found = survey(design)
        self._design, self._plan = design, found.stretches
        self._window = samples_of(window, self._plan)
        self.cycles = self._window.stop
        # A wait that takes no cycles may lie at the very end.
        self._last = self._window.stop - (window.stop is not None)
        if not (waits := [wait for wait in found.waits if wait.samples.start <= self._last]):
            raise NothingToTest(
                f"{design.spec.driver.name} has no dut.wait in the window {window}, so nothing is timed"
            )
        self._waiting = np.zeros(self._plan[-1].samples.stop, bool)
        for wait in waits:
            self._waiting[wait.samples.start : wait.samples.stop] = True

    def compare(self, pairs: Sequence[Pair], pause: Pause) -> list[Comparison]:
        engine, found = self._design.engine, []
        waiting = self._waiting[self._window.start : self._window.stop]
        for batch in batches(self._design, len(pairs)):
            pause()
            inputs = [given for pair in pairs[batch] for given in (pair.first, pair.second)]
            toggles = np.zeros((len(inputs), len(self._window)), np.uint16)
            with engine.counting(self._window, toggles):
                waits = self._design.driver.run(engine, inputs, self._plan, aligned=False).waits
            reached = (toggles[0::2] != toggles[1::2])[:, waiting].any(axis=1)
            partings: list[dict[object, Parting]] = [{} for _ in reached]
            for line, port, cycles, _ in (wait for wait in waits if wait.samples.start <= self._last):
                for i in np.flatnonzero(cycles[0::2] != cycles[1::2]):
                    first = int(cycles[2 * i : 2 * i + 2].min())
                    partings[i].setdefault(line, Parting(f"Wait for {port}", first, line.place()))
            found += [
                Comparison([*own.values()], bool(each)) for own, each in zip(partings, reached, strict=True)
            ]
        return found
