"""The build cache, Verilator, Yosys, the gate engine and the fast model.

`Recorder` and `Signer`, which drive a built-in target, are offered to users under this name. No module of the
lab takes them from here, and they are loaded at their first use, since the targets rest on this package.
"""

from typing import Any

__all__ = ["Recorder", "Signer"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from slhlab.targets.soc.recorder import Recorder
    from slhlab.targets.soc.signer import Signer

    return {"Recorder": Recorder, "Signer": Signer}[name]
