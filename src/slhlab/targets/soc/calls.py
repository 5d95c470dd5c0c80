"""The hash calls of a run, from the simulator's events."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from slhlab.slhdsa.hashes import Address, AddressType
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.timeline import HashCall

FUNCTIONS = ("PRF_msg", "H_msg", "PRF", "F", "H", "T")


def function_indices(events: NDArray[np.void]) -> NDArray[np.intp]:
    """For each event that begins a call, its function as an index into FUNCTIONS."""
    probe, kind, height = events["probe"], events["adrs"][:, 3], events["adrs"][:, 5]
    tests = [
        probe == MAP.PROBE_PRF_MSG,
        probe == MAP.PROBE_H_MSG,
        np.isin(kind, (AddressType.WOTS_PRF, AddressType.FORS_PRF)),
        np.isin(kind, (AddressType.WOTS_PK, AddressType.FORS_ROOTS)),
        (kind == AddressType.WOTS_HASH) | (height == 0),
    ]
    return np.select(
        tests, [FUNCTIONS.index(f) for f in ("PRF_msg", "H_msg", "PRF", "T", "F")], FUNCTIONS.index("H")
    )


def hash_calls(events: NDArray[np.void], first: int, n_samples: int) -> Iterator[HashCall]:
    """The calls that overlap `n_samples` cycles from cycle `first`."""
    cycles = events["cycle"].astype(np.int64) - first
    functions = function_indices(events)
    for i in np.flatnonzero(events["begins"]):
        stop = int(cycles[i + 1]) + 1 if i + 1 < len(events) else n_samples
        if stop <= 0:
            continue
        layer, high, low, kind, keypair, height, index = events["adrs"][i].tolist()
        address = Address(layer, high << 32 | low, AddressType(kind), keypair, height, index)
        function = FUNCTIONS[functions[i]]
        yield HashCall(function, None if function.endswith("_msg") else address, int(cycles[i]), stop)
