"""The ctypes view of harness/harness.cpp."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from slhlab.errors import ToolError


class Stop(IntEnum):
    """Why a run ended."""

    DONE = 0
    LIMIT = 1
    HALTED = 2
    HUNG = 3
    EVENTS_FULL = 4
    PRF_ENDED = 5


EVENT = np.dtype([("cycle", "u8"), ("begins", "u4"), ("probe", "u4"), ("adrs", "u4", 7), ("padding", "u4")])


class Run(ctypes.Structure):
    _fields_ = (
        ("limit", c_uint64),
        ("patience", c_uint64),
        ("start", c_uint32),
        ("until_done", c_uint32),
        ("until_prf", c_uint32),
        ("n_groups", c_uint32),
        ("toggles", c_void_p),
        ("pc", c_void_p),
        ("values", c_void_p),
        ("watched", c_void_p),
        ("n_watched", c_uint64),
        ("events", c_void_p),
        ("max_events", c_uint64),
        ("cycles", c_uint64),
        ("n_events", c_uint64),
        ("idle", c_uint64),
        ("in_prf", c_uint64),
    )


# Result, then arguments after the machine itself.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "free": (None,),
    "halt": (c_uint32,),
    "pc": (c_uint32,),
    "reset": (None,),
    "ram_bytes": (c_uint32,),
    "write": (None, c_uint32, c_char_p, c_uint32),
    "read": (None, c_uint32, c_void_p, c_uint32),
    "state_bytes": (c_uint32,),
    "save": (None, c_void_p),
    "restore": (None, c_void_p),
    "register": (c_char_p, c_uint32, POINTER(c_void_p), POINTER(c_uint32)),
    "group": (None, c_void_p, c_uint32),
    "dump": (c_uint32, c_char_p),
    "ram_byte": (c_void_p, c_uint32, c_uint32),
    "changed": (c_uint32, c_char_p, c_uint32, c_uint32, c_void_p, c_uint32),
}
_LONG_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "run": (POINTER(Run),),
    "trial": (c_void_p,),
    "dormant": (c_void_p, c_void_p, c_uint64, c_uint64, c_void_p),
}


@cache
def load(path: Path) -> ctypes.CDLL:
    """Only the calls that clock the SoC release the GIL: the others are shorter than a thread switch."""
    try:
        library = ctypes.PyDLL(str(path))
    except OSError as error:
        raise ToolError(f"the simulator cannot be loaded ({error}): delete {path.parent}") from error
    library.soc_new.restype = c_void_p
    for name, (result, *arguments) in _SIGNATURES.items():
        if function := getattr(library, f"soc_{name}", None):
            function.restype, function.argtypes = result, [c_void_p, *arguments]
    for name, parameters in _LONG_SIGNATURES.items():
        prototype = ctypes.CFUNCTYPE(c_int32, c_void_p, *parameters)
        setattr(library, f"soc_{name}", prototype((f"soc_{name}", library)))
    return library
