"""The list of an exhaustive sweep in the SoC: every site in every cycle, but equivalent flips only once."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from slhlab._progress import progress
from slhlab.targets.soc.faults.sites import MODELS, BitSet, SocFault, SocSites
from slhlab.targets.soc.faults.upsets import Trials

_MOST_SCANNED_CYCLES = 20_000  # the search keeps the state of each cycle
_STRETCHES = (32, 4, 1)  # cycles: most bits are ruled out in long stretches, which is cheaper
_BATCH = 256  # bits, between which Ctrl-C is heard


class _Span(NamedTuple):
    model: str
    cycles: range
    choices: Sequence[int]
    """Indices of bits, or for a skip of cores."""


class ExhaustiveList:
    """Numbers the faults of a window.

    While nothing reads or writes a flip-flop it is dormant, and a flip has the same effect as one in the next
    cycle. Given `trials`, such flips are found by simulation and left out.
    """

    def __init__(
        self, sites: SocSites, bits: BitSet, models: Sequence[str], window: range, trials: Trials | None
    ) -> None:
        self._cores, self._bits = sites.cores, bits
        self._spans: list[_Span] = []
        choices = {model: range(len(bits if MODELS[model].bit else sites.cores)) for model in models}
        self.covered = len(window) * sum(map(len, choices.values()))
        """The pairs of site and cycle that the list stands for."""
        for model, every in choices.items():
            if model == "flip" and trials and 1 < len(window) <= _MOST_SCANNED_CYCLES:
                self._spans += _Search(sites, bits, trials).flips(window[:-1])
                self._spans.append(_Span(model, window[-1:], every))
            else:
                self._spans.append(_Span(model, window, every))
        self._starts = list(accumulate((len(s.cycles) * len(s.choices) for s in self._spans), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: int) -> SocFault:
        """Cycle by cycle, so that neighbours start from the same snapshot."""
        span = bisect_right(self._starts, number) - 1
        model, cycles, choices = self._spans[span]
        cycle, choice = divmod(number - self._starts[span], len(choices))
        if not MODELS[model].bit:
            return SocFault(model, cycles[cycle], self._cores[choices[choice]])
        return SocFault(model, cycles[cycle], *self._bits[choices[choice]])


class _Search:
    def __init__(self, sites: SocSites, bits: BitSet, trials: Trials) -> None:
        self._trials = trials
        self._upsets = [sites.upset(SocFault("flip", 0, *bits[number])) for number in range(len(bits))]
        # The search compares only flip-flops in each cycle, and could miss a write to a bit of RAM.
        self._in_ram = [bits[number][0] in sites.rams for number in range(len(bits))]

    def flips(self, cycles: range) -> Iterator[_Span]:
        """The flips in `cycles` that no flip in a later cycle stands for."""
        awake, every = [], range(len(self._upsets))
        with progress("bits searched for dormant ones", len(every)) as advance:
            for first in range(0, len(every), _BATCH):
                awake += self._awake(cycles, every[first : first + _BATCH])
                advance(len(every[first : first + _BATCH]))
        with progress("cycles searched for dormant bits", len(cycles)) as advance:
            for span in self._narrow(cycles, awake, _STRETCHES):
                yield span
                advance(len(span.cycles))

    def _narrow(self, cycles: range, numbers: list[int], stretches: Sequence[int]) -> Iterator[_Span]:
        if not stretches or not numbers:
            yield _Span("flip", cycles, numbers)
            return
        for first in range(0, len(cycles), stretches[0]):
            stretch = cycles[first : first + stretches[0]]
            yield from self._narrow(stretch, self._awake(stretch, numbers), stretches[1:])

    def _awake(self, cycles: range, numbers: Sequence[int]) -> list[int]:
        """Those bits that are not dormant from the first of `cycles` to the one after them."""
        dormant = self._trials.dormant(
            [self._upsets[number] for number in numbers], cycles.start, cycles.stop
        )
        return [
            number
            for number, still in zip(numbers, dormant, strict=True)
            if not still or self._in_ram[number]
        ]
