"""A fitted model of the samples of a PRF call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.circuit import Gate, Part, Words, evaluate, needed_for

_TRIALS = 1024
_OF_EACH_POINT = ("points", "offsets", "signal", "unexplained", "uncertainty")


@dataclass(frozen=True)
class Template:
    """Each point of interest is an offset plus weighted Hamming distances between words of a circuit.

    Attributes:
        n: The length of SK.seed in bytes.
        points: The samples that depend on SK.seed, counted from the start of a call.
        terms: Rows of (index into `points`, gate, gate), in the order of the points.
        weights: One for each term.
        offsets: One for each point.
        signal: For each point, the variance that the model explains when keys are random.
        unexplained: For each point, the variance that is neither in the model nor noise.
        uncertainty: For each point, the variance of the model's error that comes from a finite profile.
        circuit: The kind of implementation that the words are of.
        parts: The words of the key, if it must be found one word after another.
        of_registers: Whether the terms were read off the design's flip-flops.
    """

    n: int
    gates: list[Gate]
    points: NDArray[np.intp]
    terms: NDArray[np.uint32]
    weights: NDArray[np.float64]
    offsets: NDArray[np.float64]
    signal: NDArray[np.float64]
    unexplained: NDArray[np.float64]
    uncertainty: NDArray[np.float64]
    circuit: str = ""
    parts: Sequence[Part] = ()
    of_registers: bool = False

    def predict(self, public: Words, key: Words) -> NDArray[np.float64]:
        """(points, calls): the samples that the model expects."""
        point, first, second = self.terms.T
        distances = _search.distances(evaluate(self.gates, public, key), first, second)
        starts = np.searchsorted(point, np.arange(len(self.points)))
        sums: NDArray[np.float64] = np.add.reduceat(distances * self.weights[:, None], starts)
        return sums + self.offsets[:, None]

    def part(self, points: NDArray[np.intp]) -> "Template":
        """The template of some of its points, which are given by their ascending places."""
        kept = np.isin(self.terms[:, 0], points)
        gates, numbers = needed_for(self.gates, self.terms[kept, 1:].ravel().tolist())
        terms = [(np.searchsorted(points, p), numbers[a], numbers[b]) for p, a, b in self.terms[kept]]
        own = {name: getattr(self, name)[points] for name in _OF_EACH_POINT}
        return replace(self, gates=gates, terms=np.array(terms, np.uint32), weights=self.weights[kept], **own)

    def degrees(self, public: Words) -> NDArray[np.float64]:
        """For each point, how many key bits a toggle of it mixes on average, and at least 1.

        That is the error which all single wrong bits add up to, against twice that of a random key.
        """
        random, trials = np.random.default_rng(0), np.arange(_TRIALS)
        public = public[:, random.integers(public.shape[1], size=_TRIALS)]
        key, other = random.integers(0, 1 << 32, (2, self.n // 4, _TRIALS), np.uint32)
        near = key.copy()
        near[trials // 32 % len(key), trials] ^= (1 << trials % 32).astype(np.uint32)
        right = self.predict(public, key)
        one, many = (np.square(self.predict(public, each) - right).mean(axis=1) for each in (near, other))
        return np.asarray(np.maximum(1, 4 * self.n * one / (many + 1e-12)))
