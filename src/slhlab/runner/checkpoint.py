"""What lets a campaign resume: a lock on its folder, and one file with its settings and partial results."""

import json
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab._files import atomic_write, to_json
from slhlab._guard import Inputs, claim_folder
from slhlab._stored import differences
from slhlab.errors import InputError

State = dict[str, NDArray[Any]]

FILE_NAME = "checkpoint.npz"
_FORMAT_VERSION = 1
_HEADER = "checkpoint"


def refuse_other_results(folder: Path, own_key: str) -> dict[str, Any]:
    """Without a checkpoint of its own, a command replaces only a result.json with `own_key`, and its report.

    Returns that earlier result, or {}.
    """
    result = folder / "result.json"
    if not any(path.is_file() for path in (folder / FILE_NAME, result, folder / "report.html")):
        return {}
    with suppress(ValueError, RecursionError):
        if (
            result.is_file()
            and isinstance(earlier := json.loads(result.read_bytes()), dict)
            and own_key in earlier
        ):
            return earlier
    raise other_results(folder)


def other_results(folder: Path) -> InputError:
    return InputError(f"{folder} holds the results of another command: choose another --out")


class Checkpoint:
    """Use in a `with` block, which makes and locks the folder.

    `settings` holds whatever changes the results, and so neither the amount of work nor the workers.
    `own_key` is a key that only this kind of campaign has in its result.json.
    `files` are what it writes beside result.json and report.html, and `inputs` what it must not replace.
    Unless it `resumes`, only the settings are saved. `optional` settings are compared only if both sides have
    them; `unconfirmed` holds those that the saved run lacks.
    `done` is how many items, counted from 0, the saved state covers.
    """

    def __init__(
        self,
        folder: Path,
        kind: str,
        settings: Mapping[str, Any],
        own_key: str,
        files: Sequence[str] = (),
        inputs: Inputs = (),
        resumes: bool = True,
        optional: Sequence[str] = (),
    ) -> None:
        self.folder = Path(folder)
        self.done = 0
        self._path = self.folder / FILE_NAME
        self._settings = {"campaign": kind, **settings}
        self._own_key, self._resumes, self._optional = own_key, resumes, optional
        self.unconfirmed: set[str] = set()
        self._claim = claim_folder(self.folder, [FILE_NAME, "result.json", "report.html", *files], inputs)
        self._held = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.enter_context(self._claim)
            if self._path.exists():
                self._read_header()
            else:
                refuse_other_results(self.folder, self._own_key)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def load(self, restore: Callable[[State], None]) -> None:
        """Pass the saved state to `restore`. One that it cannot use counts as damaged."""
        with self._opened() as arrays:
            restore({name: arrays[name] for name in arrays.files if name != _HEADER})

    def save(self, done: int, state: Mapping[str, NDArray[Any]]) -> None:
        if not self._resumes:
            done, state = 0, {}
        header = to_json({"format_version": _FORMAT_VERSION, "settings": self._settings, "done": done})
        arrays: dict[str, Any] = {_HEADER: np.array(header), **state}
        with atomic_write(self._path) as file:
            np.savez(file, **arrays)
        self.done = done

    def _read_header(self) -> None:
        with self._opened() as arrays:
            header = json.loads(str(arrays[_HEADER]))
            if header["format_version"] > _FORMAT_VERSION:
                raise InputError(f"{self._path} was written by a newer slhlab: upgrade to resume it")
            self.done, stored = int(header["done"]), header["settings"]
            if not self.done and not (self.folder / "result.json").exists():
                return  # nothing came of that run
            skipped = {name for name in self._optional if (name in stored) != (name in self._settings)}
            self.unconfirmed = skipped & self._settings.keys()
            same = dict.fromkeys(skipped)
            if changes := differences(stored | same, self._settings | same):
                raise InputError(
                    f"{self.folder} holds a run with different settings ({'; '.join(changes[:3])}): "
                    "choose another --out"
                )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self._path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                yield arrays
        except InputError:
            raise
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError, RuntimeError):
            raise InputError(f"{self._path} is damaged: delete it to start again") from None


def nest(prefix: str, state: Mapping[str, NDArray[Any]]) -> State:
    """Name one part's arrays so that they can share a checkpoint with others."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def unnest(prefix: str, state: Mapping[str, NDArray[Any]]) -> State:
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in state.items() if name.startswith(start)}
