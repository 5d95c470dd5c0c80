"""The model's counterpart of `Recorder`: many traces at once, whole or in pieces."""

import ctypes
import hashlib
import re
import weakref
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_char_p, c_int32, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from slhlab._stored import MODELLED_CIRCUITS
from slhlab.errors import InputError, ToolError
from slhlab.sim.hdl import code_tokens
from slhlab.sim.model.build import VectorPath, build_model, choose_path
from slhlab.targets.inputs import KeyLoad
from slhlab.targets.soc import mailbox, regmap
from slhlab.targets.soc.booted import BOOT_CYCLES, BootedSoc
from slhlab.targets.soc.design import SOC_FOLDERS, Design
from slhlab.targets.soc.recorder import Recorder

Inputs = tuple[KeyLoad, bytes, bytes]
"""A key, a message and opt_rand."""

CHECKED_RTL = "d3914f0845ce814e321d57f0819743f6264eec59cfe0e3be9d83895f0e69b81f"
"""`circuit_hash` of the RTL that the model was checked against.

After a change to the SoC's logic, campaigns fall back to Verilator until the model follows:

1. Make the same change in sim/model/native/.
2. Run `pytest tests/sim/model`. It names the first sample that differs, and `Recorder.record_values` shows
   the registers there.
3. Set this to `circuit_hash(Design("masked"))`.
"""

_RAM_BYTES = 1 << 18
_TRACES_AT_ONCE = 64
_CYCLES_AT_ONCE = 1 << 16  # so that Ctrl-C is heard


def circuit_hash(design: Design) -> str:
    """A hash of the SoC's code, less comments and assertions, and of the constants that it uses."""
    root = design.rtl_folder
    code = {
        path.relative_to(root).as_posix(): "\n".join(tokens)
        for folder in SOC_FOLDERS
        for path in sorted([*root.glob(f"{folder}/*.sv"), *root.glob(f"{folder}/*.svh")])
        if (tokens := code_tokens(path, undefined="SLHLAB_ASSERT"))
    }
    used = set(re.findall(r"soc_map\n::\n(\w+)", "\n".join(code.values())))
    constants = sorted(item for item in regmap.read(root).items() if item[0] in used)
    return hashlib.sha256(f"{code}{constants}".encode()).hexdigest()


def fits_the_model(design: Design) -> bool:
    """The model has no seal, which only fault campaigns need."""
    return not design.sealed and circuit_hash(design) in (CHECKED_RTL, *MODELLED_CIRCUITS)


class _Plan(ctypes.Structure):
    """As in native/model.cpp."""

    _fields_ = (
        ("boot_cycles", c_uint64),
        ("patience", c_uint64),
        ("key_load_cycles", c_uint64),
        ("total_cycles", c_uint64),
        ("until_prf", c_uint64),
        ("until_done", c_uint64),
        ("spans", POINTER(c_uint32)),
        ("key_load_spans", c_uint64),
        ("sign_spans", c_uint64),
        ("request_bytes", c_uint64),
    )


@cache
def _load(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ToolError(f"the model cannot be loaded ({error}): delete {path.parent}") from error
    for function, result, arguments in (
        (library.model_new, c_void_p, (c_char_p, POINTER(_Plan))),
        (library.model_free, None, (c_void_p,)),
        (library.model_begin, None, (c_void_p, c_char_p, c_uint32)),
        (library.model_advance, c_int32, (c_void_p, c_uint64, c_uint64, c_void_p, c_uint64)),
        (library.model_restarted, c_uint64, (c_void_p,)),
    ):
        function.restype, function.argtypes = result, arguments
    return library


class ModelRecorder:
    """Records what `reference` records. Each thread needs its own, and its native calls release the GIL.

    The reference runs the RTL. It has measured the window, and it judges any trace that ends out of time.
    `path` names a vector path: by default, the fastest.
    """

    def __init__(
        self, reference: Recorder, path: str | VectorPath | None = None, message_bytes: int = 32
    ) -> None:
        self.reference = reference
        self.n_samples: int = reference.n_samples
        self.path = choose_path(path)
        header = regmap.c_header(regmap.read(reference.design.rtl_folder))
        self._library = _load(build_model(header, reference.design.keccak_shares, self.path))
        soc, window = BootedSoc(reference.design), reference.window
        image = bytearray(_RAM_BYTES)
        for address, data in soc.firmware.pieces:
            image[address : address + len(data)] = data
        self._image = bytes(image)

        key = mailbox.zero_key(reference.design.target, reference.params)
        key_load, sign = self._requests(key, bytes(message_bytes), bytes(reference.params.n))
        mailbox.post(soc, key_load)
        key_load_cycles = soc.step(soc.patience, start=True)[1]
        spans = [number for address, data in key_load + sign for number in (address, len(data))]
        self._plan = _Plan(
            boot_cycles=BOOT_CYCLES,
            patience=soc.patience,
            key_load_cycles=key_load_cycles,
            total_cycles=key_load_cycles + window.start + self.n_samples - reference.key_load_samples,
            until_prf=window.name == "first-prf",
            until_done=window.name in ("sign", "all"),
            spans=(c_uint32 * len(spans))(*spans),
            key_load_spans=len(key_load),
            sign_spans=len(sign),
            request_bytes=sum(spans[1::2]),
        )
        self._first_cycle: int = self._plan.total_cycles - self.n_samples
        self._handle = self._library.model_new(self._image, self._plan)
        weakref.finalize(self, self._library.model_free, self._handle).atexit = False
        self._batch = b""

    @property
    def restarted(self) -> int:
        """How often a trace has left the lockstep and was run again. Zero on a constant schedule."""
        return int(self._library.model_restarted(self._handle))

    def record_many(
        self, inputs: Sequence[Inputs], out: NDArray[np.uint16] | None = None
    ) -> NDArray[np.uint16]:
        """One row for each input."""
        shape = (len(inputs), self.n_samples)
        traces = np.empty(shape, np.uint16) if out is None else out
        if traces.shape != shape or traces.dtype != np.uint16 or not traces.flags.carray:
            raise ValueError(f"`out` must be a writable, contiguous uint16 array of the shape {shape}")
        for row in range(0, len(inputs), _TRACES_AT_ONCE):
            rows = slice(row, row + _TRACES_AT_ONCE)
            self._begin(inputs[rows])
            for start in range(0, self.n_samples, _CYCLES_AT_ONCE):
                self._record(inputs[rows], start, traces[rows, start : start + _CYCLES_AT_ONCE])
        return traces

    def pieces(self, inputs: Sequence[Inputs], width: int) -> Iterator[tuple[int, NDArray[np.uint16]]]:
        """Yield the columns of `record_many`, `width` at a time, each with the number of its first sample.

        A piece is overwritten by the next, and any other recording ends the iteration.
        """
        # A pitch that is a power of two would put all rows into the same cache sets.
        buffer = np.empty((len(inputs), width + 32), np.uint16)
        batch = self._begin(inputs)
        for start in range(0, self.n_samples, width):
            if self._batch is not batch:
                raise ValueError("the recorder has gone on to other traces")
            piece = buffer[:, : min(width, self.n_samples - start)]
            self._record(inputs, start, piece)
            yield start, piece

    def _requests(
        self, key: KeyLoad, message: bytes, opt_rand: bytes
    ) -> tuple[mailbox.Request, mailbox.Request]:
        params = self.reference.params
        return mailbox.load_key(params, key), mailbox.sign(params, message, opt_rand)

    def _begin(self, inputs: Sequence[Inputs]) -> bytes:
        requests = []
        for each in inputs:
            key_load, sign = self._requests(*each)
            requests.append(b"".join([data for _, data in key_load + sign]))
            if len(requests[-1]) != self._plan.request_bytes:
                raise InputError("the message's length or the key's shares are not those of this recorder")
        self._batch = b"".join(requests)
        self._library.model_begin(self._handle, self._batch, len(inputs))
        for cycle in range(_CYCLES_AT_ONCE, self._first_cycle, _CYCLES_AT_ONCE):
            self._advance(inputs, cycle, cycle, None, 0)
        return self._batch

    def _record(self, inputs: Sequence[Inputs], start: int, piece: NDArray[np.uint16]) -> None:
        first = self._first_cycle + start
        self._advance(inputs, first, first + piece.shape[1], piece.ctypes.data, piece.strides[0] // 2)

    def _advance(self, inputs: Sequence[Inputs], first: int, stop: int, to: int | None, pitch: int) -> None:
        failed = self._library.model_advance(self._handle, first, stop, to, pitch)
        if failed >= 0:
            self._explain(inputs[failed])

    def _explain(self, failed: Inputs) -> NoReturn:
        self.reference.record(*failed)  # raises if the firmware is at fault, and says how
        raise ToolError(
            "the model differs from the RTL: a trace halts or ends at another cycle than under Verilator; "
            "use --backend verilator"
        )
