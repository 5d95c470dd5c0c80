"""Synthesis with Yosys. The names below are those of the built-in SoC, and are loaded on first use."""

import importlib
from typing import Any

__all__ = ["CONFIGURATIONS", "Synthesis", "synthesize"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("slhlab.targets.soc.synthesis"), name)
