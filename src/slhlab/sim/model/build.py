"""Compiles the model for one target and one vector path, on first use."""

import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from slhlab.errors import InputError
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.tools import CXX

SOURCES = Path(__file__).with_name("native")
TWIN_LANES = 16

_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector")
# The order of the Keccak round's statements is chosen with care, and these keep GCC from changing it.
_GCC_FLAGS = ("-fno-tree-reassoc", "-fno-tree-ter")
_WARNINGS = ("-Wall", "-Wextra", "-Wno-psabi")


@dataclass(frozen=True)
class VectorPath:
    """`features` are instruction sets, as the compiler's -m options name them."""

    lanes: int
    features: tuple[str, ...] = ()

    def runs_here(self) -> bool:
        return all(f"__{feature.upper()}__" in _native_macros() for feature in self.features)


_AVX2 = ("avx2", "popcnt", "bmi", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")

PATHS = {
    # Each name stands for the first of its variants that the processor runs.
    "avx512": (VectorPath(8, (*_AVX512, "avx512vpopcntdq", "avx512vbmi2")), VectorPath(8, _AVX512)),
    "avx2": (VectorPath(4, _AVX2), VectorPath(4, ("avx2",))),
    "neon": (VectorPath(2),),
    "portable": (VectorPath(2),),
}


@cache
def _native_macros() -> str:
    if platform.machine() != "x86_64":
        return ""
    return CXX.run("-march=native", "-dM", "-E", "-x", "c++", "/dev/null")


def choose_path(wanted: str | VectorPath | None = None) -> VectorPath:
    """The path of that name, or by default the fastest that this processor runs."""
    if isinstance(wanted, VectorPath):
        variants = [wanted]
    else:
        variants = [path for name, paths in PATHS.items() if wanted in (None, name) for path in paths]
    for path in variants:
        if path.runs_here():
            return path
    raise InputError(f"the model has no vector path {wanted!r} that this processor runs")


def compiler_flags(shares: int, path: VectorPath) -> list[str]:
    return [
        *_FLAGS,
        *(() if "clang" in CXX.version() else _GCC_FLAGS),
        *_WARNINGS,
        *(f"-m{feature}" for feature in path.features),
        f"-DLANES={path.lanes}",
        f"-DKECCAK_SHARES={shares}",
    ]


def build_solo(header: str) -> Path:
    """The library that runs one trace at a time, on the core alone."""
    features = [name for name in ("popcnt", "bmi", "bmi2") if VectorPath(1, (name,)).runs_here()]
    return build_model(header, 0, VectorPath(1, tuple(features)), "solo.cpp")


def build_twins(header: str, shares: int) -> Path:
    """The library that runs an input beside its twins. It has as many lanes on every processor."""
    return build_model(header, shares, VectorPath(TWIN_LANES, choose_path().features), "twins.cpp")


def build_model(header: str, shares: int, path: VectorPath, main: str = "model.cpp") -> Path:
    """Return the library, for a memory map as a C header and a Keccak unit of so many shares."""
    flags = compiler_flags(shares, path)

    def build(out: Path) -> None:
        (out / "soc_map.h").write_text(header)
        CXX.run(*flags, "-shared", f"-I{out}", SOURCES / main, "-o", out / "model.so")

    inputs = (hash_files(SOURCES, SOURCES.iterdir()), main, header, flags, CXX.version(), platform.machine())
    return cached("model", inputs, build, "Building the fast model") / "model.so"
