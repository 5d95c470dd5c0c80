"""The one way to claim an output folder: its lock, whose it is, and the checkpoint that lets a run resume."""

import json
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab import __version__
from slhlab._files import atomic_write, remove_partials, to_json, unshare
from slhlab._guard import Inputs, check_folder, locked
from slhlab._stored import FIRST_VERSION, check_version, differences, earlier_run
from slhlab.errors import InputError

State = dict[str, NDArray[Any]]

ANOTHER = "choose another output folder"
_CHECKPOINT = "checkpoint.npz"
_FORMAT_VERSION = 1
_HEADER = "checkpoint"
_claimed: set[Path] = set()


class OtherRun(InputError):
    """A folder holds a run with other settings, which slhlab `version` made."""

    def __init__(self, message: str, version: str = __version__) -> None:
        super().__init__(message)
        self.version = version


class OutputFolder:
    """Use it in a `with` block, which makes and locks the folder, or refuses one that is another run's.

    Args:
        command: The kind of run.
        settings: Whatever changes the results, and so neither the amount of work nor the workers.
        files: What is written beside result.json and report.html.
        inputs: What the run reads, and so must not replace.
        resumes: Whether the state is saved, or only the settings.
        optional: Settings that are compared only if both runs have them.

    Attributes:
        done: How many items, counted from 0, the saved state covers.
        version: That of the slhlab which saved it.
        unconfirmed: The optional settings that the saved run lacks.
    """

    def __init__(
        self,
        path: Path,
        command: str,
        settings: Mapping[str, Any],
        files: Sequence[str] = (),
        inputs: Inputs = (),
        resumes: bool = True,
        optional: Sequence[str] = (),
    ) -> None:
        self.path, self.done, self.version = Path(path), 0, __version__
        self.unconfirmed: set[str] = set()
        self._checkpoint, self._settings = self.path / _CHECKPOINT, {"campaign": command, **settings}
        self._names, self._inputs = [_CHECKPOINT, "result.json", "report.html", *files], list(inputs)
        self._resumes, self._optional, self._held = resumes, optional, ExitStack()

    def __enter__(self) -> Self:
        check_folder(self.path, self._names, self._inputs)
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            held.enter_context(locked(self.path))
            remove_partials(self.path)
            if self._checkpoint.exists():
                self._read_header()
            elif (stored := earlier_run(self.path)) is not None:
                self._compare(stored, [*stored, *self._settings])
            for name in self._names:
                unshare(self.path / name)
            _claimed.add(place := self.path.resolve())
            held.callback(_claimed.discard, place)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def load(self, restore: Callable[[State], None]) -> None:
        """Pass the saved state to `restore`. One that it cannot use counts as damaged."""
        with self._opened() as arrays:
            restore({name: arrays[name] for name in arrays.files if name != _HEADER})

    def save(self, done: int = 0, state: Mapping[str, NDArray[Any]] | None = None) -> None:
        """Record whose folder this is, and how far its run has come. Only the owner may read that."""
        if not self._resumes:
            done, state = 0, None
        header = {"format_version": _FORMAT_VERSION, "slhlab": __version__, "settings": self._settings}
        arrays: dict[str, Any] = {_HEADER: np.array(to_json(header | {"done": done})), **(state or {})}
        with atomic_write(self._checkpoint, 0o600) as file:
            np.savez(file, **arrays)
        self.done = done

    def _read_header(self) -> None:
        with self._opened() as arrays:
            header = json.loads(str(arrays[_HEADER]))
            check_version(self._checkpoint, header["format_version"], _FORMAT_VERSION)
            self.done, self.version = int(header["done"]), Path(header.get("slhlab", FIRST_VERSION)).name
            if self.done or (self.path / "result.json").exists():  # or else nothing came of that run
                self._compare(header["settings"], self._optional)

    def _compare(self, stored: dict[str, Any], optional: Sequence[str]) -> None:
        if stored["campaign"] != self._settings["campaign"]:
            raise InputError(f"{self.path} holds the results of another command: {ANOTHER}")
        skipped = {name for name in optional if (name in stored) != (name in self._settings)}
        self.unconfirmed, same = skipped & self._settings.keys(), dict.fromkeys(skipped)
        if changes := differences(stored | same, self._settings | same):
            listed = "; ".join(changes[:3])
            raise OtherRun(
                f"{self.path} holds a run with different settings ({listed}): {ANOTHER}", self.version
            )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self._checkpoint.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                yield arrays
        except InputError:
            raise
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError, RuntimeError):
            raise InputError(f"{self._checkpoint} is damaged: delete it to start again") from None


def is_claimed(path: Path) -> bool:
    """Whether a run of this process is writing into this folder now."""
    return path.resolve() in _claimed


def nest(prefix: str, state: Mapping[str, NDArray[Any]]) -> State:
    """Name one part's arrays so that they can share a checkpoint with others."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def unnest(prefix: str, state: Mapping[str, NDArray[Any]]) -> State:
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in state.items() if name.startswith(start)}
