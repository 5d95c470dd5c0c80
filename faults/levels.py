"""From the name of a level, and the settings of a sweep, to its sources of faults."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from slhlab._settings import choose
from slhlab.catalog.countermeasures import COUNTERMEASURES, countermeasures_at
from slhlab.errors import InputError
from slhlab.faults.hash_level import HashSource
from slhlab.faults.source import FaultSource, TargetSource
from slhlab.slhdsa import get_params
from slhlab.targets.capabilities import HashCalls
from slhlab.targets.faulting import INSTRUCTION, Faults, FaultSpec
from slhlab.targets.lookup import find_target
from slhlab.targets.target import Target

HASH = "hash"
_OF_A_TARGET = ("target", "rtl", "firmware")


def settings_of(level: str | None) -> list[str]:
    """The names of those that `make_sources` takes at a level."""
    kind, more = (HashSource, ()) if level == HASH else (FaultSpec, _OF_A_TARGET)
    return [*(each.name for each in fields(kind) if each.name not in ("level", "countermeasure")), *more]


def make_sources(level: str | None, countermeasures: Sequence[str], **settings: Any) -> list[FaultSource]:
    """Return the sources that `sweep` takes: one for each of the `countermeasures`, or for "all" there are.

    `level` says where the faults strike, as `--level` does. For "hash", the `settings` are those of
    `HashSource`. For any other, they are a `target`, by default accel, and options of `slhlab faults sweep`
    such as `params`, `seed` and `window`. Without a level, a target gets its usual one.
    """
    settings = {name: value for name, value in settings.items() if value is not None}
    level = level.strip().lower() if level else None if "target" in settings else HASH
    if misplaced := [name for name in settings if name not in settings_of(level)]:
        where = f"the {level} level" if level else "a target"
        raise InputError(f"the setting {misplaced[0].replace('_', '-')} does not apply to {where}")
    if level != HASH:
        target = find_target(
            settings.pop("target", "accel"), settings.pop("rtl", None), settings.pop("firmware", None)
        )
        return [*target_sources(target, target.get(Faults), level, countermeasures, **settings)]
    known = countermeasures_at(HASH)
    names = _chosen(HASH, countermeasures, list(known), settings)
    if "cache_size" in settings and not any(known[name].cache for name in names):
        caches = " or ".join(name for name, each in known.items() if each.cache)
        raise InputError(f"a cache size needs the countermeasure {caches}")
    return [HashSource(countermeasure=name, **settings) for name in names]


def target_sources(
    target: Target, faults: Faults, level: str | None, countermeasures: Sequence[str], /, **settings: Any
) -> list[TargetSource]:
    level = choose(f"level of faults for {target.name}:", level or faults.levels[0], faults.levels)
    params = settings.pop("params", None)
    if level == INSTRUCTION:
        settings = {"models": ("skip",), "operation": faults.operations(level)[0]} | settings
    if target.offers(HashCalls) or target.params:
        params = get_params(params or target.params or "shake-128f")
        if target.params not in (None, params):
            raise InputError(f"{target.name} is built for {target.params}, not for {params}")
    elif params:
        raise InputError(f"a parameter set applies to a signer, which {target.name} is not")
    if not (known := faults.countermeasures(level)):
        for name in set(countermeasures) - {"all"}:
            target.protected(name)
    names = _chosen(level, countermeasures, known or ["none"], settings)
    sources = [TargetSource(target, faults, FaultSpec(level, name, params, **settings)) for name in names]
    for source in sources:
        source.seconds_each()  # which refuses settings that do not suit the design
    return sources


def _chosen(level: str, names: Sequence[str], known: Sequence[str], settings: dict[str, Any]) -> list[str]:
    redundant = [each.name for each in COUNTERMEASURES if each.redundant]
    if list(names) == ["all"]:
        names = [name for name in known if name in redundant or not settings.get("double")] or known
    for name in names:
        choose(f"{level}-level countermeasure", name, known)
        if settings.get("double") and name not in redundant:
            raise InputError(f"a double fault needs two passes, as in {', '.join(redundant)}; not {name}")
    return list(names)
