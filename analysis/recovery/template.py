"""A fitted model of the samples of a PRF call."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.circuit import Gate, Part, Words, evaluate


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
