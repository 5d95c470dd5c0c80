"""Searches for the key that best explains the samples, by simulated annealing.

A key with a share p of wrong bits mispredicts each sample by a variance that the template itself gives. Each
stage weighs the samples as if that variance were noise, and p falls from stage to stage. So samples that
depend on few key bits lead the way, and those that depend on many take over once they can be predicted.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.calls import Calls
from slhlab.analysis.recovery.circuit import Words
from slhlab.analysis.recovery.climbing import Step
from slhlab.analysis.recovery.ranking import likeliest_keys
from slhlab.analysis.recovery.template import Template
from slhlab.analysis.simd import simd_path
from slhlab.errors import InputError

_ERROR_RATES = np.geomspace(0.4, 0.004, 12)
_PROBE_KEYS, _PROBE_CALLS = 16, 8
_LEAST_VARIANCE = 0.05  # of a unit weight squared: no sample is trusted without limit
_WORK = 2e7  # in terms of 8 calls, over all key bits: some tens of seconds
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
    expected = template.predict(np.tile(public, len(keys)), np.repeat(keys.T, public.shape[1], axis=1))
    expected = expected.reshape(-1, len(rates), _PROBE_KEYS, public.shape[1]).swapaxes(0, 1)
    return expected[1:] - expected[:1]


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
    own = template.unexplained + template.uncertainty + _LEAST_VARIANCE * np.median(template.weights**2)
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
        self._sweep_work = 0.0
        stages, prepared = [], []
        for template, calls in evidence:
            if not len(calls) or calls.samples.shape[1] != len(template.points):
                raise InputError(
                    f"the template has {len(template.points)} points, and the samples the shape "
                    f"{calls.samples.shape}"
                )
            public, samples = calls.public_words(), (calls.samples - template.offsets.astype(np.float32)).T
            self._likelihood.add(template.gates, template.terms, template.weights, public, samples)
            self._sweep_work += (len(template.terms) + len(template.gates) / 3) * (len(calls) / 8 + 2)
            stages.append(_stage_weights(template, calls, noise, self._random))
            prepared.append((template, public, samples))
        self._stages = np.concatenate(stages, axis=1)
        self._steps = [Step(number, prepared, noise) for number in range(len(evidence[0].template.parts))]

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


def check_effort(effort: float) -> None:
    if not (math.isfinite(effort) and 0 < effort <= 1e6):
        raise InputError(f"the effort must be above 0 and at most a million, not {effort}")
