"""Experiments as the command line, TOML files and stored sets spell them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from slhlab import slhdsa
from slhlab._settings import read_toml, typed
from slhlab.capture.experiment import Experiment
from slhlab.capture.instruments.settings import Bench
from slhlab.errors import InputError
from slhlab.runner.workers import Execution
from slhlab.slhdsa import Params
from slhlab.targets.lookup import is_file
from slhlab.targets.target import Target

_RECORDED = ("params", "window", "schedule", "noise", "seed", "fixed_key", "masks", "leakage")


@dataclass(frozen=True)
class _Written:
    """The keys of an experiment's file."""

    target: str
    params: str
    traces: int
    window: str
    noise: float
    leakage: str
    seed: int
    fixed_key: str
    masks: str | bool
    schedule: str
    key: Path
    backend: str
    bench: dict[str, Any]
    rtl: Path
    firmware: Path
    workers: int
    scheduler: str


def load_experiment(
    file: str | Path | None = None,
    *,
    target: Target | str | Path | None = None,
    params: str | Params | None = None,
    traces: int | None = None,
    window: str | None = None,
    noise: float | None = None,
    leakage: str | None = None,
    seed: int | None = None,
    fixed_key: bytes | str | None = None,
    masks: str | bool | None = None,
    schedule: str | None = None,
    key: str | Path | None = None,
    backend: str | None = None,
    bench: Sequence[str] | None = None,
    rtl: str | Path | None = None,
    firmware: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> tuple[Experiment, Execution]:
    """Read an experiment from a TOML file. Options that are not None replace the file's."""
    arguments = dict(locals())
    folder = Path(file or "").parent
    given = typed(read_toml(Path(file)), _Written, file, folder) if file else {}
    if is_file(given.get("target")):
        given["target"] = folder / given["target"]
    table = typed(given.pop("bench"), Bench, f"{file} [bench]", folder) if "bench" in given else None
    given |= {
        each.name: arguments[each.name] for each in fields(_Written) if arguments[each.name] is not None
    }
    if "target" not in given:
        raise InputError(
            f"{file} names no target" if file else "name a target with --target, or a file to read"
        )
    for name in ("target", "schedule", "backend", "masks"):
        if isinstance(given.get(name), str) and not is_file(given[name]):
            given[name] = given[name].strip().lower()
    if isinstance(given.get("masks"), str):
        if given["masks"] not in ("on", "off"):
            raise InputError(f"masks must be on or off, not {given['masks']!r}")
        given["masks"] = given["masks"] == "on"
    if "key" in given:
        given["key"] = slhdsa.read_secret_key(Path(given["key"]), given.get("params"))
    for name in given.keys() & {"rtl", "firmware"}:
        given[name] = Path(given[name]).absolute()  # workers may have another working directory
    # The file of a board's experiment may be tried in simulation, with --backend.
    if given.get("backend") == "cw305" or bench or (table is not None and backend is None):
        given["bench"] = load_bench(bench or (), table)
    execution = Execution(given.pop("workers", None), given.pop("scheduler", None))
    return Experiment(**given), execution


def recorded_experiment(settings: Mapping[str, Any], target: Target, n_traces: int) -> Experiment:
    """The experiment whose `Schedule.settings` these are, as far as they tell."""
    recorded = typed({name: settings[name] for name in _RECORDED if name in settings}, _Written, "settings")
    return replace(load_experiment(target=target, **recorded)[0], traces=n_traces)


def load_bench(words: Sequence[str], earlier: Mapping[str, Any] | None = None) -> Bench:
    """Each word is NAME=VALUE or a TOML file of settings. Later ones replace earlier ones."""
    settings = dict(earlier or {})
    for word in words:
        if found := re.fullmatch(r"([A-Za-z_-]+)=(.*)", word):
            settings |= typed({found[1]: found[2].strip()}, Bench, "--bench")
        else:
            settings |= typed(read_toml(Path(word)), Bench, word, Path(word).parent)
    for name in settings.keys() & {"scope", "clipping"}:
        settings[name] = settings[name].strip().lower()
    return Bench(**settings)
