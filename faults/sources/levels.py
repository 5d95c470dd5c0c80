"""The levels at which faults are simulated."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from slhlab._settings import choose
from slhlab.errors import InputError
from slhlab.faults.countermeasures import CACHES, REDUNDANT
from slhlab.faults.sources.gate_level import GateSource
from slhlab.faults.sources.hash_level import HashSource
from slhlab.faults.sources.rtl_level import BootSource, RtlSource
from slhlab.slhdsa import Params

SimulatedSource = HashSource | RtlSource | GateSource
SOURCES: dict[str, type[SimulatedSource]] = {
    "hash": HashSource,
    "rtl": RtlSource,
    "boot": BootSource,
    "gate": GateSource,
}

_FLAGS = {"sites": "--site", "models": "--model", "cache_size": "--cache-size"}


def make_sources(
    level: str,
    countermeasures: Sequence[str],
    *,
    params: Params | str | None = None,
    seed: int | None = None,
    exhaustive: bool | None = None,
    sites: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    into: Sequence[str] | None = None,
    faults: int | None = None,
    double: str | None = None,
    cache_size: int | None = None,
    target: str | None = None,
    window: str | None = None,
    after: str | None = None,
    rtl: Path | None = None,
    firmware: Path | None = None,
) -> list[SimulatedSource]:
    """A source for each countermeasure, or for `all` of the level's. The keywords are its class's fields."""
    options = {name: value for name, value in locals().items() if value is not None}
    del options["level"], options["countermeasures"]
    kind = SOURCES[choose("level", level.strip().lower(), list(SOURCES))]
    if misplaced := [name for name in options if name not in {field.name for field in fields(kind)}]:
        raise InputError(f"{_FLAGS.get(misplaced[0], f'--{misplaced[0]}')} does not apply to --level {level}")
    if list(countermeasures) == ["all"]:
        countermeasures = REDUNDANT if options.get("double") else kind.countermeasures
    if "cache_size" in options and not set(countermeasures) & set(CACHES):
        raise InputError(f"--cache-size needs the countermeasure {' or '.join(CACHES)}")
    return [kind(countermeasure=name, **options) for name in countermeasures]
