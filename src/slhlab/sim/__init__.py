"""The build cache, Verilator, Yosys and the fast model.

The names below drive the built-in SoC. They belong to `slhlab.targets`, and are loaded on first use.
"""

import importlib
from typing import Any

_MODULES = {
    "TARGETS": "soc.design",
    "BootResult": "soc.boot",
    "Design": "soc.design",
    "HashCall": "timeline",
    "KeyLoad": "inputs",
    "ProgramResult": "soc.execute",
    "Recorder": "soc.recorder",
    "Signer": "soc.signer",
    "Window": "window",
    "copy_sources": "soc.sources",
    "run_program": "soc.execute",
    "secure_boot": "soc.boot",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"slhlab.targets.{_MODULES[name]}"), name)
