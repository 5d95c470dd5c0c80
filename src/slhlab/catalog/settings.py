"""The settings of an experiment. Options, TOML keys and the records of stored sets all follow from this."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slhlab.catalog.leakage_models import LEAKAGE_MODELS

if TYPE_CHECKING:
    from slhlab.slhdsa import Params, SecretKey


def setting(default: Any, written: Any, metavar: str, text: str, recorded: bool = False) -> Any:
    """A field that users write as the type `written`. A stored set keeps those that are `recorded`."""
    metadata = {"written": written, "metavar": metavar, "help": text, "recorded": recorded}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class TargetSettings:
    """The design under test, and how it is observed. In Python, `target` may be a Target, `bench` a Bench."""

    target: Any = setting(None, str, "T", "The design under test: cpu, accel, masked, or a target file.")
    params: "str | Params | None" = setting(
        None, str, "SET", "The parameter set. Default: the target's, or shake-128f.", True
    )
    traces: int | None = setting(None, int, "N", "How many traces to take. Default: 1000.")
    window: str | None = setting(
        None, str, "W", "key-load, first-prf (default), first-chains, sign, all, or A:B in cycles.", True
    )
    noise: float = setting(0.0, float, "SIGMA", "Gaussian noise, in toggles. Default: none.", True)
    seed: int = setting(0, int, "S", "Selects classes, keys, messages, masks and noise. Default: 0.", True)
    leakage: str | None = setting(
        None,
        str,
        "MODEL",
        f"One of {', '.join(LEAKAGE_MODELS)} (default: the first), and any of liberty=FILE, gain.cpu=0.5, "
        "samples=4, low-pass=0.5, jitter=0.02, trigger=3, adc=8 and range=0:3000, joined by commas.",
        True,
    )
    backend: str = setting("auto", str, "NAME", "auto (default), verilator, model, core or cw305.")
    bench: Any = setting(
        None,
        list[str] | dict[str, Any],
        "NAME=VALUE|FILE.toml",
        "For a board, such as bitstream=FILE, scope=lite or clock-mhz=20; may be repeated.",
    )
    rtl: Path | None = setting(None, Path, "DIR", "Your own copy of the RTL, from `slhlab init`.")
    firmware: Path | None = setting(None, Path, "DIR", "Your own copy of the firmware.")


@dataclass(frozen=True)
class ExperimentSettings(TargetSettings):
    """Adds the settings that choose each trace's secrets."""

    fixed_key: bytes | str | None = setting(
        None, str, "HEX|random", "SK.seed of the fixed class. Default: all zero.", True
    )
    masks: bool = setting(
        True, str | bool, "on|off", "Off is a masked target's positive control. Default: on.", True
    )
    schedule: str = setting(
        "fixed-vs-random",
        str,
        "NAME",
        "fixed-vs-random (default), held, held-prf, random-vs-random, profile or one-key.",
        True,
    )
    key: "SecretKey | None" = setting(None, Path, "SK.pem", "The secret key of the one-key schedule.")


@dataclass(frozen=True)
class RunSettings(ExperimentSettings):
    """Adds where an experiment runs, which never changes its results."""

    workers: int | None = setting(None, int, "N", "How many cores to use. Default: all.")
    scheduler: str | None = setting(
        None,
        str,
        "ADDRESS",
        "Run on the workers of this dask.distributed scheduler, such as tcp://HOST:8786.",
    )


RECORDED = tuple(each.name for each in fields(ExperimentSettings) if each.metadata["recorded"])
