"""The inputs of a signer's traces, from the fields of any set."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slhlab.capture.recorded import recorded
from slhlab.errors import InputError
from slhlab.slhdsa import Params, get_params
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.traces import TraceSet

OBSERVED = ("pk_seed", "pk_root", "message", "randomizer")
"""What anyone who sees a signature knows."""

_MEANING = {
    "pk_seed": "PK.seed, the first half of the public key",
    "pk_root": "PK.root, the second half of the public key",
    "message": "M' of FIPS 205, which for a pure signature without a context is two zero bytes and the "
    "message",
    "randomizer": "R, the first n bytes of the signature",
    "address": "ADRS of the trace's one PRF call, in all its 32 bytes",
    "sk_seed": "SK.seed, the first n bytes of the secret key",
}
_NO_KEY = KeyLoad((), (), b"", b"", b"", False)


def params_of(traces: TraceSet, given: Params | str | None) -> Params:
    named = recorded(traces, "settings").get("params")
    if not (given or isinstance(named, str)):
        raise InputError(f"{traces.path} does not name its parameter set: give --params, such as shake-128f")
    params = get_params(given or str(named))
    if isinstance(named, str) and get_params(named) != params:
        raise InputError(f"{traces.path} is of {named}, and not of {params.name}")
    return params


def _spellings(traces: TraceSet) -> dict[str, str]:
    """A field may have its name in any letter case, with a dot or a dash for the underscore."""
    return {name.lower().replace(".", "_").replace("-", "_"): name for name in traces.fields}


def observed_fields(traces: TraceSet) -> tuple[str, ...]:
    """Those that an attack needs. A set with addresses is of a hash unit, and needs no messages."""
    spelt = _spellings(traces)
    if "address" in spelt and ("message" not in spelt or traces.field(spelt["address"], 0, 1).size == 32):
        return ("pk_seed", "pk_root", "address")
    return OBSERVED


def read_fields(traces: TraceSet, names: tuple[str, ...], n: int) -> dict[str, NDArray[np.uint8]]:
    spelt = _spellings(traces)
    if missing := [name for name in names if name not in spelt]:
        wanted = "; ".join(f"{name} is {_MEANING[name]}" for name in missing)
        raise InputError(
            f"{traces.path} has no field {', '.join(missing)}. Add a row of bytes for each trace, as an "
            f"array of that name beside the traces or as a column in hex: {wanted}"
        )
    found = {}
    for name in names:
        rows = traces.field(spelt[name])
        if rows.dtype.kind in "iuf" and rows.ndim == 2 and np.isin(rows, np.arange(256)).all():
            rows = rows.astype(np.uint8)
        size = {"message": "equally many", "address": 32}.get(name, n)
        if rows.dtype != np.uint8 or rows.ndim != 2 or (name != "message" and rows.shape[1] != size):
            raise InputError(f"{traces.path}: the field {name} must hold {size} bytes for each trace")
        found[name] = rows
    return found


class FieldInputs:
    """`inputs[i]` is that of trace i. It has no SK.prf, and R in the place of opt_rand."""

    def __init__(self, traces: TraceSet, params: Params | str | None) -> None:
        self.params = params_of(traces, params)
        self._fields = read_fields(traces, (*observed_fields(traces), "sk_seed"), self.params.n)

    @cached_property
    def n_keys(self) -> int:
        return len(np.unique(self._fields["sk_seed"], axis=0))

    def __getitem__(self, index: int) -> TraceInput:
        row = {name: rows[index].tobytes() for name, rows in self._fields.items()}
        seed, root, message, randomizer = (row.get(name, b"") for name in OBSERVED)
        return TraceInput(
            index,
            0,
            row["sk_seed"],
            b"",
            seed,
            root,
            message,
            randomizer,
            _NO_KEY,
            0,
            row.get("address", b""),
        )
