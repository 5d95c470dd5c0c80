"""Searches for the key that best explains the samples, by simulated annealing.

A key with a share p of wrong bits mispredicts each sample by a variance that the template itself gives. Each
stage weighs the samples as if that variance were noise, and p falls from stage to stage. So samples that
depend on few key bits lead the way, and those that depend on many take over once they can be predicted.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations, compress, islice
from operator import xor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import slhlab.analysis.recovery.few_points as few_points
from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.calls import Calls
from slhlab.analysis.recovery.circuit import Words, key_words
from slhlab.analysis.recovery.climbing import Step
from slhlab.analysis.recovery.parities import read_parities, set_bits
from slhlab.analysis.recovery.ranking import likeliest_keys
from slhlab.analysis.recovery.template import Template
from slhlab.analysis.simd import simd_path
from slhlab.errors import InputError

_ERROR_RATES = np.geomspace(0.4, 0.004, 12)
_PROBE_KEYS, _PROBE_CALLS = 16, 8
_PREDICTED_AT_ONCE = 4096  # calls
_LEAST_VARIANCE = 0.05  # of a unit weight squared: no sample is trusted without limit
_WORK = 2e7  # in terms of 8 calls, over all key bits: some tens of seconds
_CALLS_FOR_MANY_POINTS = 256
_MOST_DISPUTED = 28  # bits on which runs may differ, for trying their pairs and triples to be worth it
_SETTLED = 3  # runs that end on the same key, after which more would change nothing


class Evidence(NamedTuple):
    """Calls under the unknown key, with one column of samples for each of the template's points."""

    template: Template
    calls: Calls


@dataclass(frozen=True)
class Attempt:
    """`sk_seed` is None unless it was confirmed. `odds` is each key bit's log odds of being 1."""

    sk_seed: bytes | None
    guesses: int
    odds: NDArray[np.float64] = field(repr=False)


def _pack(bits: NDArray[np.bool_]) -> Words:
    return np.packbits(bits, axis=-1, bitorder="little").view("<u4").astype(np.uint32)


def _prediction_errors(template: Template, public: Words, random: np.random.Generator) -> NDArray[np.float64]:
    """(stages, points, keys, calls): by how much random keys with each stage's share of wrong bits err."""
    rates = np.append(0, _ERROR_RATES)[:, None, None]
    bits = random.random((_PROBE_KEYS, 8 * template.n)) < 0.5
    keys = _pack(bits ^ (random.random((len(rates), *bits.shape)) < rates)).reshape(-1, template.n // 4)
    batches = np.array_split(keys, 1 + len(keys) * public.shape[1] // _PREDICTED_AT_ONCE)
    expected = np.hstack(
        [
            template.predict(np.tile(public, len(some)), np.repeat(some.T, public.shape[1], axis=1))
            for some in batches
            if len(some)
        ]
    )
    expected = expected.reshape(-1, len(rates), _PROBE_KEYS, public.shape[1]).swapaxes(0, 1)
    return expected[1:] - expected[:1]


def _own_variance(template: Template) -> NDArray[np.float64]:
    return (
        template.unexplained + template.uncertainty + _LEAST_VARIANCE * float(np.median(template.weights**2))
    )


def _stage_weights(
    template: Template, calls: Calls, noise: float, random: np.random.Generator
) -> NDArray[np.float64]:
    """(stages, points, 2): the weights of a point's squared mean residual, and of its scatter.

    They differ since one key repeats much of a model's error in every call, while noise averages out.
    """
    count, trees = len(calls), calls.trees()
    probes = random.permutation(count)[:_PROBE_CALLS]
    probed, n_trees = len(probes), int(trees.max()) + 1
    if 1 < n_trees < count:
        probes = np.append(probes, [random.choice(np.flatnonzero(trees == tree)) for tree in trees[probes]])
    errors = _prediction_errors(template, calls.take(probes).public_words(), random)
    error, sibling = errors[..., :probed], errors[..., probed:]
    scatter = error.var(axis=3).mean(axis=2) * probed / max(1, probed - 1)
    shift = np.maximum((error.mean(axis=3) ** 2).mean(axis=2) - scatter * (1 / probed - 1 / count), 0)
    if sibling.size:
        # Calls in one tree differ in a few bits of ADRS. The error that they share must count only once.
        shared = np.maximum(scatter - ((error - sibling) ** 2).mean(axis=(2, 3)) / 2, 0)
        scatter += shared * (count / n_trees - 1)
        shift += shared * (1 / n_trees - 1 / count)
    own = _own_variance(template)
    variances = [own + noise**2 / count + shift, own + noise**2 + scatter]
    return np.stack([0.5 / variance for variance in variances], axis=2)


class Search:
    """The likelihood of every key, given all the evidence together."""

    def __init__(self, evidence: Sequence[Evidence], noise: float) -> None:
        if not evidence or len({each.n for pair in evidence for each in pair}) != 1:
            raise InputError("a search needs calls and templates, all for keys of one length")
        self._n_bits = 8 * evidence[0].template.n
        self._random = np.random.default_rng(0)
        self._likelihood = _search.Likelihood(self._n_bits // 32, simd_path() in ("avx2", "avx512"))
        self._sweep_work, self._steps = 0.0, list[Step]()
        for template, calls in evidence:
            if not len(calls) or calls.samples.shape[1] != len(template.points):
                raise InputError(
                    f"the template has {len(template.points)} points, and the samples the shape "
                    f"{calls.samples.shape}"
                )
        self._stages = self._prepare(evidence, noise)

    def _prepare(self, evidence: Sequence[Evidence], noise: float) -> NDArray[np.float64]:
        """Take in the evidence, and return the weights of all its points, as `_stage_weights` does."""
        prepared = [(template, *self._add(template, calls)) for template, calls in evidence]
        self._steps = [Step(number, prepared, noise) for number in range(len(evidence[0].template.parts))]
        self._degrees = np.concatenate([template.degrees(public) for template, public, _ in prepared])
        return np.concatenate([_stage_weights(*each, noise, self._random) for each in evidence], axis=1)

    def _add(self, template: Template, calls: Calls) -> tuple[Words, NDArray[np.float32]]:
        public, samples = calls.public_words(), (calls.samples - template.offsets.astype(np.float32)).T
        self._likelihood.add(template.gates, template.terms, template.weights, public, samples)
        self._sweep_work += (len(template.terms) + len(template.gates) / 3) * (len(calls) / 8 + 2)
        return public, samples

    def plan(self, effort: float) -> list[int]:
        """The sweeps at each stage, for each run. Easy keys fall to the first, short runs."""
        left = effort * _WORK / (self._sweep_work * len(self._stages))
        longest = max(1, left / 4)
        runs = [1]
        while sum(runs) + (sweeps := int(min(2 * runs[-1], longest))) <= left:
            runs.append(sweeps)
        return runs

    def anneal(self, sweeps: int, advance: Callable[[int], None]) -> tuple[bytes, NDArray[np.float64]]:
        """One run from a random key. Returns the key it ends on, and each bit's chance of being 1 there."""
        if self._steps:
            number, ones = 0, np.zeros(self._n_bits)
            for step in self._steps:
                number = step.solve(number, sweeps, self._random, ones)
            advance(sweeps * len(self._stages))
            return number.to_bytes(self._n_bits // 8, "little"), ones
        key = _pack(self._random.random(self._n_bits) < 0.5)
        # With thousands of calls, a point that mixes key bits traps the search even at a small weight. So the
        # first sweeps hear almost only the points that show bits one by one.
        for power in (8, 4, 2):
            weights = self._stages[0] / self._degrees[:, None] ** power
            key, _ = self._likelihood.sample(key, weights, self._random.logistic(size=(1, self._n_bits)))
        for weights in self._stages:
            ones = np.zeros(self._n_bits)
            for _ in range(sweeps):  # one at a time, so that an interrupt is heard
                key, chances = self._likelihood.sample(
                    key, weights, self._random.logistic(size=(1, len(ones)))
                )
                ones += chances
            advance(sweeps)
        key, _ = self._likelihood.sample(key, self._stages[-1], np.zeros((2, self._n_bits)))  # downhill only
        return key.astype("<u4").tobytes(), ones / sweeps

    def reconcile(self, ends: Sequence[bytes]) -> bytes:
        """Improve on the best of several runs by flipping two or three of the bits on which they differ.

        Theta lets some key bits cancel in most samples, which traps a search that flips one at a time.
        """
        size = self._n_bits // 8

        def cost(key: int) -> float:
            misfits = self._likelihood.misfits(np.frombuffer(key.to_bytes(size, "little"), "<u4"))
            misfits[:, 0] **= 2
            return float(np.vdot(misfits, self._stages[-1]))

        keys = [int.from_bytes(end, "little") for end in ends]
        lowest, best = min((cost(key), key) for key in keys)
        disputed: set[int] = set()
        for key in sorted(keys, key=lambda key: (key ^ best).bit_count()):
            more = disputed | {1 << bit for bit in range(self._n_bits) if (key ^ best) >> bit & 1}
            disputed = more if len(more) <= _MOST_DISPUTED else disputed
        moves = [sum(bits) for count in (1, 2, 3) for bits in combinations(sorted(disputed), count)]
        before = None
        while best != before:
            before = best
            for move in moves:
                lowest, best = min((lowest, best), (cost(best ^ move), best ^ move))
        return best.to_bytes(size, "little")

    def steps(self, effort: float) -> int:
        """The most that `attack` can report to `advance`."""
        return sum(self.plan(effort)) * len(self._stages)

    def attack(
        self,
        confirm: Callable[[bytes], bool],
        effort: float = 1.0,
        most_guesses: int = 1024,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Attempt:
        """Put candidates to `confirm` until one passes: each run's end, then the likeliest other keys."""
        chances = np.ones((2, self._n_bits)) * 1e-3

        def odds() -> NDArray[np.float64]:
            return np.array(np.log(chances[1] / chances[0]))

        def candidates() -> Iterator[bytes]:
            nonlocal chances
            ends = []
            for sweeps in self.plan(effort):
                key, ones = self.anneal(sweeps, advance)
                chances += sweeps * np.array([1 - ones, ones])
                ends.append(key)
                yield key
                if ends.count(key) >= _SETTLED:
                    break
            yield self.reconcile(ends)
            yield from islice(likeliest_keys(odds()), most_guesses)

        tried = set()
        for key in candidates():
            if key not in tried:
                tried.add(key)
                if confirm(key):
                    return Attempt(key, len(tried), odds())
        return Attempt(None, len(tried), odds())


class _GuidedSearch(Search):
    """For Keccak in hardware: see few_points.py. It starts from the parities that the first round tells."""

    def _prepare(self, evidence: Sequence[Evidence], noise: float) -> NDArray[np.float64]:
        ((template, calls),) = evidence
        known, self._runs = read_parities(template, calls, noise), 0
        self._start, (self._moves, others) = (
            known.solutions(self._n_bits)[0],
            few_points.moves(template.n, known),
        )
        self._likelihood.set_moves([*map(set_bits, self._moves + others)])
        self._barred = np.array([0.0] * len(self._moves) + [np.nan] * len(others))
        if len(template.points) <= few_points.MOST_POINTS:
            weights = self._weigh_apart(template, calls, noise)
        else:  # so many points need few calls, unless they are noisy
            variance = noise**2 + float(np.median(template.unexplained))
            some = calls.take(slice(int(_CALLS_FOR_MANY_POINTS * max(1, variance / 4))))
            weights = np.pad(super()._prepare([Evidence(template, some)], noise), ((0, 0), (0, 0), (0, 1)))
        self._sweep_work *= max(1, len(self._moves) / self._n_bits)
        self._along = weights[:, :, 2]
        return weights[:, :, :2]

    def _weigh_apart(self, template: Template, calls: Calls, noise: float) -> NDArray[np.float64]:
        """The points of round 2 get a group of their own, which the early stages skip."""
        errors = _prediction_errors(template, calls.public_words(), self._random)
        deep, directions = few_points.is_deep(errors), few_points.directions(calls)
        for points in filter(len, (np.flatnonzero(~deep), np.flatnonzero(deep))):
            self._add(template.part(points), replace(calls, samples=calls.samples[:, points]))
            self._likelihood.set_directions(directions)
        self._sweep_work /= 2
        weights = few_points.weights(errors, directions, _own_variance(template), noise)
        return weights[:, np.argsort(deep, kind="stable")]

    def anneal(self, sweeps: int, advance: Callable[[int], None]) -> tuple[bytes, NDArray[np.float64]]:
        """If the first run fails, some parity may be wrong. So later runs are set free half way."""
        number = reduce(xor, compress(self._moves, self._random.random(len(self._moves)) < 0.5), self._start)
        key, self._runs = key_words(number, self._n_bits // 8), self._runs + 1
        for stage, (weights, along) in enumerate(zip(self._stages, self._along, strict=True)):
            barred = 0.0 if self._runs > 1 and 2 * stage >= len(self._stages) else self._barred
            for thresholds in self._random.logistic(size=(sweeps, 1, len(self._barred))):
                key, _ = self._likelihood.sample(key, weights, thresholds + barred, along)
            advance(sweeps)
        key, _ = self._likelihood.sample(key, weights, np.zeros((2, len(self._barred))) + barred, along)
        found = key.astype("<u4").view(np.uint8)
        return found.tobytes(), np.unpackbits(found, bitorder="little").astype(np.float64)


def search_for(evidence: Sequence[Evidence], noise: float) -> Search:
    """The search that suits this evidence."""
    guided = len(evidence) == 1 and few_points.applies(*evidence[0])
    return (_GuidedSearch if guided else Search)(evidence, noise)


def check_effort(effort: float) -> None:
    if not (math.isfinite(effort) and 0 < effort <= 1e6):
        raise InputError(f"the effort must be above 0 and at most a million, not {effort}")
