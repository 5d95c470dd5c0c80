from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

class Damage(ValueError): ...

class Counter:
    """Counts the signals whose column is not negative, and records each watched (signal, bit or -1)."""

    def __init__(self, columns: Sequence[int], watched: Sequence[tuple[int, int]]) -> None: ...
    def __len__(self) -> int: ...
    def read_chain(self, signal: int, width: int, data: bytes, n_steps: int) -> None: ...
    def take(self, open: int = ...) -> tuple[NDArray[np.uint32], list[tuple[NDArray[np.uint32], bytes]]]:
        """What came before the step `open`: rows of (step, column, toggles), and each watch's record."""

    def never_known(self) -> list[int]:
        """The columns that had an x or z in every value."""

class VcdBody:
    used: int
    in_remark: bool
    def __init__(self, counter: Counter, codes: Sequence[bytes], widths: Sequence[int]) -> None: ...
    def feed(self, text: bytes) -> None: ...
    def take(self, last: bool) -> tuple[NDArray[np.float64], NDArray[np.uint32]]:
        """The times of the steps that are complete, and which of those steps have a $dumpoff."""

def unpack_fastlz(data: bytes, size: int) -> bytes: ...
def varints(data: bytes) -> NDArray[np.uint64]: ...
