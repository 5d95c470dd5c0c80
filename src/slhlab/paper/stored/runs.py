"""A TVLA run boiled down to one small JSON file: its result, its command, and the peaks of t."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas
from numpy.typing import NDArray

from slhlab._files import to_json, write_bytes
from slhlab._stored import read_record
from slhlab.analysis.figures import Growth, keep_peaks, plot_growth, plot_t
from slhlab.analysis.statistics.verdict import Assessment, Milestone
from slhlab.errors import InputError
from slhlab.report.result import FORMAT_VERSION
from slhlab.targets.lookup import find_target
from slhlab.targets.soc.design import TARGETS

_FOLDER = Path(__file__).parent
_FORMAT_VERSION = 1
_STRETCHES = 6000  # a multiple of the columns of a plot
_OPTIONS = ("target", "params", "window", "schedule", "noise", "seed", "fixed_key", "masks", "leakage")


@dataclass(frozen=True)
class StoredRun:
    """`result` is the run's result.json, provenance included, and `command` makes the run again.

    `t` holds the lowest and the highest t of each of several thousand equal stretches, and `samples` says
    where they lie. So every peak of a plot is there, but `t` is no fair sample of t's distribution.
    """

    command: str
    result: dict[str, Any]
    samples: NDArray[np.int64]
    t: NDArray[np.float64]

    @property
    def n_traces(self) -> int:
        """How many traces the run really had."""
        return int(self.result["n_traces"])

    @property
    def growth(self) -> list[Milestone]:
        return [
            Milestone(each["n_traces"], float(each["max_abs_t"]), float(each["critical_value"]))
            for each in self.result["growth"]
        ]

    @property
    def current(self) -> bool:
        """Whether it was made from today's built-in sources."""
        made_with = self.result["provenance"]
        return made_with.get("target") in TARGETS and not find_target(made_with["target"]).other_sources(
            made_with
        )

    def summary(self) -> str:
        doubts = [f" Inconclusive: {doubt['seen']}." for doubt in self.result.get("doubts", ())]
        found = self._assessment().summary()
        if doubts:  # what the run had power for is not known
            found = found.split(". ")[0] + "." + "".join(doubts)
        return f"Simulated: {found}" if self.result["simulated"] else found

    def plot_t(self) -> Canvas:
        simulated = self.result["simulated"]
        return plot_t(self._assessment(), "Cycle of the window (simulated)" if simulated else "Sample")

    def plot_growth(self) -> Canvas:
        return plot_growth(
            [Growth("max |t| (simulated)" if self.result["simulated"] else "max |t|", self.growth)]
        )

    def _assessment(self) -> Assessment:
        """Only for showing: between the stored peaks its t is a straight line, which no plot can tell."""
        result = self.result
        finite = np.isfinite(self.t)
        t = np.zeros(result["n_samples"])
        if finite.any():
            t = np.interp(np.arange(len(t)), self.samples[finite], self.t[finite])
        t[self.samples] = self.t
        whole = {name: result[name] for name in ("order", "n_traces", "argmax", "n_over", "n_leaks")}
        real: dict[str, Any] = {
            name: float(result[name])
            for name in ("alpha", "critical_value", "detectable_effect", "max_abs_t")
        }
        return Assessment(
            t=t, n_tests=len(t), counts=tuple(result["class_counts"]), leaks=[], **whole, **real
        )


def stored_names() -> list[str]:
    """The runs that ship with slhlab."""
    return sorted(path.stem for path in _FOLDER.glob("*.json"))


def load_stored(name: str | Path) -> StoredRun:
    """Load the run "accel-sign" or "masked-all", or a file that `condense` wrote."""
    path = _FOLDER / f"{name}.json" if name in stored_names() else Path(name)
    if not path.is_file():
        raise InputError(f"there is no stored run {name}: choose from {', '.join(stored_names())}")
    with read_record(path, "is not a stored run", _FORMAT_VERSION) as record:
        samples, t = np.array(record["samples"].split(), np.int64), np.array(record["t"].split(), np.float64)
        run = StoredRun(str(record["command"]), record["result"], samples, t)
        if len(samples) != len(t) or not 0 <= samples.min() <= samples.max() < run.result["n_samples"]:
            raise ValueError
        return run


def condense(run: str | Path, out: str | Path) -> StoredRun:
    """Store the finished TVLA campaign in the folder `run` as the file `out`."""
    folder, path = Path(run), Path(out)
    if not (folder / "result.json").is_file() or not (folder / "t.npy").is_file():
        raise InputError(f"{folder} holds no finished TVLA run: result.json or t.npy is missing")
    if path.resolve().parent == folder.resolve():
        raise InputError(f"{path} lies in the run's own folder: choose another place")
    with read_record(folder / "result.json", "or t.npy beside it is damaged", FORMAT_VERSION) as result:
        t = np.load(folder / "t.npy", allow_pickle=False)
        if t.shape != (result["n_samples"],) or np.abs(t).max() != float(result["max_abs_t"]):
            raise InputError(f"t.npy and result.json in {folder} are not of the same run")
        if "test" in result["settings"]:
            raise InputError(f"{folder} holds another test than the usual one between two classes")
        command = _command(result)
    samples = keep_peaks(t, _STRETCHES)
    record = {
        "format_version": _FORMAT_VERSION,
        "command": command,
        "result": result,
        # As text, since a list would take a line for each number.
        "samples": " ".join(map(str, samples)),
        "t": " ".join(f"{value:.5g}" for value in t[samples]),
    }
    write_bytes(path, (to_json(record) + "\n").encode())
    return load_stored(path)


def _command(result: dict[str, Any]) -> str:
    settings = result["settings"]
    if "set" in settings:
        arguments, options = [Path(settings["set"]).name], {}
    else:
        arguments, options = [], {name: settings[name] for name in _OPTIONS if name in settings}
        options |= {"traces": result["n_traces"], "backend": result["provenance"]["backend"]}
    options |= {"order": result["order"], "alpha": result["alpha"], "out": "DIR"}
    for name, value in options.items():
        arguments += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(["slhlab", "tvla", *arguments])
