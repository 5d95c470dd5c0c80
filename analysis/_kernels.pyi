from typing import Any

import numpy as np
from numpy.typing import NDArray

def simd_paths() -> list[str]: ...
def add_exact(
    sums: NDArray[np.uint64], traces: NDArray[Any], chosen: NDArray[np.intp], simd: str, threads: int, /
) -> None: ...
def add_centred(
    sums: NDArray[np.float64],
    count: int,
    traces: NDArray[Any],
    chosen: NDArray[np.intp],
    simd: str,
    threads: int,
    /,
) -> None: ...
def merge_exact(sums: NDArray[np.uint64], other: NDArray[np.uint64], /) -> None: ...
def merge_centred(
    sums: NDArray[np.float64], count: int, other: NDArray[np.float64], other_count: int, /
) -> None: ...
def centre_exact(
    sums: NDArray[np.uint64], count: int, offset: float, begin: int, end: int, /
) -> NDArray[np.float64]: ...
def welch(
    first: NDArray[np.float64], first_count: int, second: NDArray[np.float64], second_count: int, /
) -> NDArray[np.float64]: ...
def deviations(
    traces: NDArray[Any], centre: NDArray[Any], weight: NDArray[Any], simd: str, /
) -> NDArray[np.float64]: ...
def add_noise(
    clean: NDArray[np.uint16], keys: NDArray[np.uint64], sigma: float, simd: str, /, first: int = 0
) -> NDArray[np.float32]: ...
