"""The simulators. For users, this package offers `Recorder` and `Signer`, which run a built-in target."""

from typing import Any

__all__ = ["Recorder", "Signer"]


def __getattr__(name: str) -> Any:
    """Load these at their first use, as the targets rest on this package. Only users take them from here."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from slhlab.targets.soc.recorder import Recorder
    from slhlab.targets.soc.signer import Signer

    return {"Recorder": Recorder, "Signer": Signer}[name]
