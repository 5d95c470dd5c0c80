"""Compiles the cores' native code on first use."""

import ctypes
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slhlab.sim.cache import cached, hash_files
from slhlab.sim.model import build as model
from slhlab.sim.tools import CXX

SOURCES = Path(__file__).with_name("native")
FLAGS = ("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Wno-psabi")


def load(name: str, functions: Mapping[str, Sequence[Any]]) -> ctypes.CDLL:
    """Load native/NAME.cpp. `functions` gives the result and then the arguments of each NAME_function."""
    flags = [*FLAGS, *(f"-m{feature}" for feature in model.choose_path().features)]
    sources = hash_files(SOURCES, SOURCES.iterdir()), hash_files(model.SOURCES, [model.SOURCES / "lookout.h"])

    def build(out: Path) -> None:
        CXX.run(*flags, "-shared", f"-I{model.SOURCES}", SOURCES / f"{name}.cpp", "-o", out / "core.so")

    inputs = (sources, name, flags, CXX.version(), platform.machine())
    library = ctypes.CDLL(
        str(cached("core", inputs, build, "Building the instruction-set cores") / "core.so")
    )
    for suffix, (result, *arguments) in functions.items():
        function = getattr(library, f"{name}_{suffix}")
        function.restype, function.argtypes = result, arguments
    return library
