"""PRF calls as an observer has them: their public inputs, and the samples taken while they ran."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery import sha2
from slhlab.analysis.recovery.circuit import PrfCircuit, Words
from slhlab.analysis.recovery.keccak import STATE_WORDS, BytewisePrf, InterleavedPrf, KeccakPrf
from slhlab.errors import InputError

ADDRESS_BYTES = 32
SIZES = (16, 24, 32)


@dataclass(frozen=True)
class Calls:
    """One row for each call of the PRF. All rows are aligned alike.

    Attributes:
        inputs: (calls, n + 32) bytes: PK.seed and ADRS.
        samples: (calls, samples).
        trace: The number of the trace that each call is part of.
        earlier: (calls, 200) bytes: the Keccak state that the call overwrites, where that is public.
        is_sha2: Whether the PRF is SHA-256, rather than SHAKE256. ADRS is given whole all the same.
    """

    inputs: NDArray[np.uint8]
    samples: NDArray[Any]
    trace: NDArray[np.intp]
    earlier: NDArray[np.uint8] | None = None
    is_sha2: bool = False

    def __post_init__(self) -> None:
        if self.inputs.ndim != 2 or self.n not in SIZES:
            raise InputError(f"inputs must be rows of PK.seed and ADRS, not of shape {self.inputs.shape}")
        rows = len(self)
        if self.samples.ndim != 2 or len(self.samples) != rows or self.trace.shape != (rows,):
            raise InputError(f"each of the {rows:,} calls needs a row of samples and a trace number")
        if self.earlier is not None and self.earlier.shape != (rows, 4 * STATE_WORDS):
            raise InputError(f"each of the {rows:,} calls needs an earlier state of 200 bytes")
        if not np.isfinite(self.samples).all():
            raise InputError("the samples hold NaN or infinity")

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def n(self) -> int:
        return int(self.inputs.shape[1]) - ADDRESS_BYTES

    def take(self, rows: NDArray[Any] | slice) -> "Calls":
        earlier = None if self.earlier is None else self.earlier[rows]
        return Calls(self.inputs[rows], self.samples[rows], self.trace[rows], earlier, self.is_sha2)

    def trees(self) -> NDArray[np.intp]:
        """A number for each call, from 0 up, that it shares with the calls of the same layer and tree."""
        places = np.ascontiguousarray(self.inputs[:, self.n : self.n + 16]).view("V16").ravel()
        return np.asarray(np.unique(places, return_inverse=True)[1])

    def circuits(self) -> list[PrfCircuit]:
        """The ways in which such a call may be computed, the most usual first."""
        kinds = [sha2.Sha2Prf] if self.is_sha2 else [KeccakPrf, InterleavedPrf, BytewisePrf]
        return [kind(self.n) for kind in kinds]

    def public_words(self) -> Words:
        """The public inputs of those circuits."""
        if self.is_sha2:
            return sha2.public_words(self.inputs[:, : self.n], self.inputs[:, self.n :])
        earlier = np.zeros((len(self), 4 * STATE_WORDS), np.uint8) if self.earlier is None else self.earlier
        return to_words(np.hstack([self.inputs, earlier]))


def to_words(rows: NDArray[np.uint8]) -> Words:
    """Rows of bytes as columns of little-endian words."""
    return np.ascontiguousarray(np.ascontiguousarray(rows, np.uint8).view("<u4").T, np.uint32)
