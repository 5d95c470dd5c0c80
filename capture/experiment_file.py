"""Experiments as the command line, TOML files and stored sets spell them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from slhlab import slhdsa
from slhlab._settings import read_toml, typed
from slhlab.capture.experiment import Experiment
from slhlab.capture.instruments.settings import Bench
from slhlab.catalog.settings import RECORDED, RunSettings
from slhlab.errors import InputError
from slhlab.runner.workers import Execution
from slhlab.targets.lookup import is_file
from slhlab.targets.target import Target


def load_experiment(file: str | Path | None = None, **options: Any) -> tuple[Experiment, Execution]:
    """Read an experiment from a TOML file. `options` that are not None replace the file's settings."""
    folder = Path(file or "").parent
    given = typed(read_toml(Path(file)), RunSettings, file, folder) if file else {}
    if is_file(given.get("target")):
        given["target"] = folder / given["target"]
    table = given.pop("bench", None)
    table = _bench(typed(table, Bench, f"{file} [bench]", folder)) if isinstance(table, dict) else table
    given |= {name: value for name, value in options.items() if value is not None}
    if "target" not in given:
        raise InputError(f"{file} names no target" if file else "name a target (--target), or a file to read")
    for name in ("schedule", "backend", "masks"):
        if isinstance(given.get(name), str):
            given[name] = given[name].strip().lower()
    if isinstance(given.get("masks"), str):
        if given["masks"] not in ("on", "off"):
            raise InputError(f"masks must be on or off, not {given['masks']!r}")
        given["masks"] = given["masks"] == "on"
    if "key" in given:
        given["key"] = slhdsa.read_secret_key(Path(given["key"]), given.get("params"))
    for name in given.keys() & {"rtl", "firmware"}:
        given[name] = Path(given[name]).absolute()  # workers may have another working directory
    # The file of a board's experiment may be tried in simulation, by naming another backend.
    bench = given.get("bench")
    if given.get("backend") == "cw305" or bench or (table is not None and not options.get("backend")):
        given["bench"] = load_bench(bench or (), load_bench(table or ()))
    execution = Execution(given.pop("workers", None), given.pop("scheduler", None))
    return Experiment(**given), execution


def recorded_experiment(settings: Mapping[str, Any], target: Target, n_traces: int) -> Experiment:
    """The experiment whose `Schedule.settings` these are, as far as they tell."""
    recorded = typed({name: settings[name] for name in RECORDED if name in settings}, RunSettings, "settings")
    return replace(load_experiment(target=target, **recorded)[0], traces=n_traces)


def load_bench(words: Sequence[str] | Mapping[str, Any] | Bench, earlier: Bench | None = None) -> Bench:
    """Each word is NAME=VALUE or a TOML file of settings. Later ones replace earlier ones."""
    if isinstance(words, Bench):
        return words
    settings, words = (typed(words, Bench, "bench"), ()) if isinstance(words, Mapping) else ({}, words)
    for word in words:
        if found := re.fullmatch(r"([A-Za-z_-]+)=(.*)", word):
            settings |= typed({found[1]: found[2].strip()}, Bench, "--bench")
        else:
            settings |= typed(read_toml(Path(word)), Bench, word, Path(word).parent)
    return _bench(settings, earlier)


def _bench(settings: dict[str, Any], earlier: Bench | None = None) -> Bench:
    for name in settings.keys() & {"scope", "clipping"}:
        settings[name] = settings[name].strip().lower()
    return replace(earlier or Bench(), **settings)
