"""Specific tests: the traces are split by the Hamming weight of a named intermediate, not by their key."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from slhlab._settings import choose, parse_span
from slhlab.analysis.statistics.halves import half_of
from slhlab.analysis.statistics.planning import Effect, effect_sizes
from slhlab.analysis.statistics.snr import SNR, Spread, welch
from slhlab.analysis.statistics.verdict import LEAK, Assessment, Leak, Scores
from slhlab.capture import Batch, Experiment, Schedule, TraceInput
from slhlab.errors import InputError, Unavailable
from slhlab.evaluate.leakage.findings import Control
from slhlab.evaluate.leakage.intermediates import (
    GIVEN,
    OF_THE_KEY,
    PUBLIC,
    SECRET,
    SHA2_ROUNDS,
    VIEWS,
    Intermediate,
    Values,
    first_values,
    intermediates,
)
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method, Partition, Statistic, keep_stronger
from slhlab.report.page import Badge, Section, Table
from slhlab.report.result import LEAKS, Finding
from slhlab.runner.folder import State, nest
from slhlab.slhdsa import Params
from slhlab.targets.capabilities import HashCalls, require_standard

# Weights fall into nine classes. The middle one is exactly half of the bits, and is left out of the t-test.
_CLASSES, _MIDDLE = 9, 4
_LOW, _HIGH = range(_MIDDLE), range(_MIDDLE + 1, _CLASSES)
_FEWEST_IN_A_CLASS = 10
_TRIED = 64  # inputs
_WITHOUT_A_TIMELINE = (
    "This set does not say when each hash call runs. So every sample was tested, but only for the first FORS "
    "leaves: numbers 0 and 1, the one that the message selects, and its neighbour."
)
_NAMES = (*SECRET, SHA2_ROUNDS)
_RANDOM_KEYS = ("profile", "random-vs-random")


@dataclass(frozen=True)
class _Split:
    """One t-test at each of `samples`."""

    params: Params
    value: Intermediate
    view: str
    bits: range | None
    samples: range

    @property
    def secret(self) -> bool:
        return self.value.name not in PUBLIC

    def classes(self, values: Values) -> NDArray[np.intp]:
        """Each trace's class of weights, or -1."""
        bits = np.unpackbits(values.of(self.value, self.view), axis=1, bitorder="little")
        if self.bits:
            bits = bits[:, self.bits.start : self.bits.stop]
        width = bits.shape[1]
        # Theta adds the same column parities to five lanes, which widens the spread of their weight.
        copies = (
            min(5, math.ceil(width / 64)) if (self.value.name, self.view) == ("theta-output", "value") else 1
        )
        excess = bits.sum(axis=1) - width / 2
        steps = np.ceil(np.abs(excess) / max(1, 0.28 * math.sqrt(width * copies)))
        classes = _MIDDLE + np.sign(excess) * np.minimum(steps, _MIDDLE)
        return np.where(values.counted(self.value), classes, -1).astype(np.intp)


def _high_or_low(
    splits: Sequence[_Split], inputs: Sequence[TraceInput], leaks: Iterable[int]
) -> list[NDArray[np.intp]]:
    values = Values(splits[0].params, inputs)
    found = (splits[number].classes(values) for number in leaks)
    return [np.where((each < 0) | (each == _MIDDLE), -1, each < _MIDDLE).astype(np.intp) for each in found]


class SpecificTest(Method):
    """A test of the secrets that are derived from the key. Pass it to `tvla` as `test`.

    It makes a t-test and computes the SNR for each such value in the window.

    Args:
        names: "all", or some of "prf-output", "chain-value", "theta-output" and "sha2-rounds".
        by: "all", or some of "value", "transition" (from the value before it) and "overwrite" (by PK.seed).
        bits: "A:B", or one bit's number, to split by these bits alone. Bit 0 is the lowest of the first byte.
    """

    title = "Specific tests"
    needs_inputs = True
    fewest_in_a_class = _FEWEST_IN_A_CLASS
    t_caption = "The strongest t of all secret intermediates; 0 where none is tested."

    def __init__(
        self,
        names: str | Sequence[str] = "all",
        by: str | Sequence[str] = "all",
        bits: str | range | None = None,
    ) -> None:
        self.names, self.views = _chosen("intermediate", names, _NAMES), _chosen("view", by, VIEWS)
        self.bits = None if bits is None else parse_span(bits, "the bits")

    def settings(self) -> dict[str, Any]:
        bits = {"bits": f"{self.bits.start}:{self.bits.stop}"} if self.bits else {}
        names = SECRET if self.names == _NAMES else self.names  # as stored runs spell "all"
        return {"test": "specific", "intermediates": list(names), "by": list(self.views), **bits}

    def prepare(self, experiment: Experiment) -> Experiment:
        if experiment.signs and experiment.window in (None, "first-prf"):
            experiment = replace(experiment, window=require_standard(experiment.subject).first_secret_output)
        if experiment.schedule == "fixed-vs-random" and experiment.fixed_key is None:
            return replace(experiment, schedule="profile")
        return _with_random_keys(experiment)

    def maker(self, measurement: Measurement) -> Callable[[], Statistic]:
        return partial(ByIntermediate, self._splits(measurement), measurement.n_samples)

    def state_bytes(self, measurement: Measurement) -> int:
        return sum(8 * (4 * _CLASSES + 1) * len(split.samples) + 2000 for split in self._splits(measurement))

    def explain(self, assessment: Assessment, measurement: Measurement) -> list[str]:
        return [
            "Every trace has a random key. The reference computes each intermediate from the trace's "
            "inputs, and the traces in which more than half of its bits are set are compared with those in "
            "which fewer are, at each sample from its hash call until shortly after its chain has ended. A "
            "value counts only in the traces whose signature keeps it secret.",
            "By transition, the bits are the value's XOR with the one before it. By overwrite, they are its "
            "XOR with PK.seed, which takes its place in the Keccak state.",
            *([_WITHOUT_A_TIMELINE] if measurement.fields and not measurement.fields[0].address else []),
        ]

    def _splits(self, measurement: Measurement) -> list[_Split]:
        if measurement.experiment:
            require_standard(measurement.experiment.subject)
        if fields := measurement.fields:
            if fields.n_keys < 2 * _FEWEST_IN_A_CLASS:
                raise InputError(
                    "a specific test needs a random key in every trace, and this set has few keys"
                )
            params, first, where, rate, n_cycles = fields.params, fields[0], "the start of a signature", 1, 0
            values = first_values(params, measurement.n_samples, bool(first.address))
        elif measurement.experiment and (timeline := measurement.timeline):
            experiment = _with_random_keys(measurement.experiment)
            params, schedule = experiment.parameter_set, Schedule(experiment)
            first, where = schedule[0], f"the window {experiment.setup.window}"
            rate, n_cycles = measurement.samples_per_cycle, timeline.n_cycles
            # Where the calls follow the message, some compute just what every signature reveals.
            tried = Values(params, [schedule[i] for i in range(_TRIED)])
            # Where every output is in sight, SHA-256's rounds are tested only if they are named.
            rounds = self.names != _NAMES or not experiment.subject.get(HashCalls).shows_its_phases
            values = [
                value
                for value in intermediates(timeline.calls, params, n_cycles, rounds)
                if not value.chain.follows or tried.counted(value).any()
            ]
        else:
            raise Unavailable(
                "a specific test needs each trace's timing: store the traces, and name their parameter set"
            )
        every = [
            _Split(params, value, view, None, range(rate * value.cycles.start, rate * value.cycles.stop))
            for value in values
            for view in value.views(params)
        ]
        splits = [
            replace(split, bits=self.bits)
            for split in every
            if split.value.name in self.names and split.view in self.views
        ]
        found = {split.value.name for split in splits}
        if not found or (self.names not in (_NAMES, SECRET) and len(found) < len(self.names)):
            missing = " or ".join(name for name in self.names if name not in found)
            views = "" if self.views == VIEWS else f" to test by {' or '.join(self.views)}"
            error = InputError if values else Unavailable
            raise error(f"{where} of {params.name} has no {missing}{views}")
        if self.bits:
            example = Values(params, [first])
            for split in {(split.value.name, split.view): split for split in splits}.values():
                if self.bits.stop > (width := 8 * example.of(split.value, split.view).shape[1]):
                    raise InputError(f"{split.value.name} has the bits 0:{width}, and no bit {self.bits[-1]}")
        return splits + [
            split for split in every if split.value.name in PUBLIC and split.value.cycles.stop < n_cycles
        ]


class ByIntermediate(Statistic):
    def __init__(self, splits: Sequence[_Split], n_samples: int) -> None:
        self._tests = [(split, SNR(2 * _CLASSES)) for split in splits]  # each class, in each half
        self._n_samples, self._n_traces = n_samples, 0

    def update(self, batch: Batch) -> None:
        values, half = Values(self._tests[0][0].params, batch.inputs), half_of(batch.indices)
        for split, sums in self._tests:
            classes = split.classes(values)
            part = batch.traces[:, split.samples.start : split.samples.stop]
            sums.update(part, np.where(classes < 0, -1, classes + _CLASSES * half))
        self._n_traces += len(batch.indices)

    def merge(self, other: Self) -> None:
        for (_, mine), (_, theirs) in zip(self._tests, other._tests, strict=True):
            mine.merge(theirs)
        self._n_traces += other._n_traces

    def state(self) -> State:
        state: State = {"n_traces": np.array(self._n_traces)}
        for i, (_, sums) in enumerate(self._tests):
            state |= nest(str(i), sums.state())
        return state

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._n_traces = int(state["n_traces"])
        for i, (_, sums) in enumerate(self._tests):
            sums.restore({name: state[f"{i}.{name}"] for name in sums.state()})

    def counts(self, shuffled: bool = False, secret: bool = True) -> tuple[int, int]:
        high, low = _sides(shuffled)
        tests = (sums.counts for split, sums in self._tests if split.secret == secret)
        return min(((int(n[high].sum()), int(n[low].sum())) for n in tests), key=min, default=(0, 0))

    def scores(self, shuffled: bool = False, secret: bool = True) -> Scores:
        t, n_tests = np.zeros(self._n_samples), 0
        for split, _, high, low in self._compared(shuffled, secret):
            keep_stronger(t[split.samples.start : split.samples.stop], welch(high, low))
            n_tests += len(split.samples)
        return Scores(t, 1, self.counts(shuffled, secret), n_tests, self._n_traces)

    def effect(self, assessment: Assessment) -> Effect:
        parts = []
        for _, _, high, low in self._compared():
            over = np.abs(welch(high, low)) > assessment.critical_value
            parts.append(np.array([high.mean - low.mean, (high.variance + low.variance) / 2])[:, over])
        difference, variance = np.hstack(parts)
        return lambda noise: effect_sizes(difference, variance + noise**2)

    def partition(self, leaks: Sequence[Leak]) -> Partition:
        return partial(_high_or_low, self._strongest(leaks))

    def _strongest(self, leaks: Sequence[Leak]) -> list[_Split]:
        t, winner = np.zeros(self._n_samples), np.empty(self._n_samples, object)
        for split, _, high, low in self._compared():
            part = slice(split.samples.start, split.samples.stop)
            winner[part][keep_stronger(t[part], welch(high, low))] = split
        return [winner[leak.peak] for leak in leaks]

    def secrets(self) -> list[str]:
        names = []
        for value in (split.value for split, _ in self._tests if split.secret):
            if value.name in OF_THE_KEY:
                names.append("SK.seed")
            elif value.chain == GIVEN:
                names.append("PRF outputs")
            else:
                names.append("FORS secrets" if value.chain.layer is None else "chain values")
        return list(dict.fromkeys(names))

    def reached(self) -> dict[str, Any]:
        tested = {split.value.name for split, _ in self._tests}
        return {"intermediates": [name for name in _NAMES if name in tested]}

    def controls(self, alpha: float) -> dict[str, Control]:
        if min(self.counts(secret=False)) < _FEWEST_IN_A_CLASS:
            return {}
        return {"public_values": Control.of(self.scores(secret=False), alpha, LEAK)}

    def findings(self, assessment: Assessment, measurement: Measurement) -> list[Finding]:
        for leak, split in zip(assessment.leaks, self._strongest(assessment.leaks), strict=True):
            leak.details["intermediate"] = split.value.describe() | {"by": split.view}
        snr, critical = np.zeros(self._n_samples), assessment.critical_value
        peaks: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        for split, sums, high, low in self._compared():
            ratio = sums.snr([(each, each + _CLASSES) for each in range(_CLASSES)])
            keep_stronger(snr[split.samples.start : split.samples.stop], ratio)
            peaks[split.value.kind, split.view].append((np.abs(welch(high, low)).max(), ratio.max()))
        rows = [
            _Row(*kind, len(each), sum(int(t > critical) for t, _ in each), *np.max(each, axis=0).tolist())
            for kind, each in sorted(peaks.items())
        ]
        return [Intermediates(rows, snr, sum(self.counts()))]

    def _compared(
        self, shuffled: bool = False, secret: bool = True
    ) -> Iterator[tuple[_Split, SNR, Spread, Spread]]:
        high, low = _sides(shuffled)
        for split, sums in self._tests:
            if split.secret == secret:
                yield split, sums, sums.spread(high), sums.spread(low)


class _Row(NamedTuple):
    name: str
    by: str
    n_values: int
    n_leaking: int
    max_abs_t: float
    max_snr: float


@dataclass(frozen=True)
class Intermediates(Finding):
    rows: Sequence[_Row]
    snr: NDArray[np.float64]
    n_compared: int

    def as_keys(self) -> dict[str, Any]:
        return {"intermediates": [row._asdict() for row in self.rows]}

    def as_files(self) -> dict[str, NDArray[Any]]:
        return {"snr.npy": self.snr}

    def as_sections(self) -> list[Section]:
        from slhlab.analysis.figures import embed, plot_snr

        rows = [[*row, LEAKS.badge if row.n_leaking else Badge("None found", "neutral")] for row in self.rows]
        header = ["Intermediate", "By", "Values", "Leaking", "Largest |t|", "Largest SNR", "Finding"]
        caption = (
            "The largest signal-to-noise ratio of any secret intermediate, over nine classes of its weight. "
            f"Chance alone gives each about {(_CLASSES - 1) / self.n_compared:.2g}, and the largest "
            "several times that."
        )
        return [Section("Intermediates", [Table(header, rows), embed(plot_snr(self.snr, "Sample"), caption)])]


def _sides(shuffled: bool) -> tuple[list[int], list[int]]:
    """The classes of high and of low weight. Shuffling swaps them in the second half."""
    high, low = (_LOW, _HIGH) if shuffled else (_HIGH, _LOW)
    return [*_HIGH, *(each + _CLASSES for each in high)], [*_LOW, *(each + _CLASSES for each in low)]


def _chosen(what: str, given: str | Sequence[str], known: tuple[str, ...]) -> tuple[str, ...]:
    names = [name.strip().lower() for name in (given.split(",") if isinstance(given, str) else given)] or [""]
    for name in names:
        choose(what, name, ("all", *known))
    return tuple(name for name in known if name in names or "all" in names)


def _with_random_keys(experiment: Experiment) -> Experiment:
    if experiment.schedule not in _RANDOM_KEYS:
        raise InputError("a specific test needs a random key in every trace: use the schedule profile")
    return experiment
