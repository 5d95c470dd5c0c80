"""MATLAB's files. They do not say whether a matrix has a trace in each row or in each column."""

import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from slhlab._files import no_room, temporary_folder
from slhlab.errors import InputError
from slhlab.traces._arrays import AXIS, ArraySet, Check, Transposed, choose_traces, is_named_as_metadata
from slhlab.traces._base import ReadOptions, TraceSet
from slhlab.traces._npy import NpyArray

MAGIC = b"MATLAB 5.0"

# SciPy loads variables whole, and crashes on some damaged files, so another process turns them into .npy.
_UNPACK = """
import math, re, sys, numpy, scipy.io
path, folder = sys.argv[1:]
numeric = re.compile("double|single|logical|u?int[0-9]+").fullmatch
found = [each for each in scipy.io.whosmat(path) if numeric(each[2])]
for index, (name, shape, _) in enumerate(found):
    if math.prod(shape) > 2**28:
        sys.exit(f"{name} claims the shape {shape}, and the limit is 2^28 values: save it with -v7.3")
    array = scipy.io.loadmat(path, variable_names=[name])[name]
    if not isinstance(array, numpy.ndarray) or array.dtype.hasobject:
        sys.exit(f"{name} is no plain array of numbers")
    try:
        numpy.save(f"{folder}/{index}", array, allow_pickle=False)
        # NumPy misses an error that shows only as the file is closed.
        numpy.load(f"{folder}/{index}.npy", mmap_mode="r")
    except (OSError, ValueError, EOFError):
        sys.exit(3)
    del array
    print(name.encode().hex())
"""


class MatlabSet(ArraySet):
    """The axis of the traces is the one that `--channel` names, or else the one as long as their labels."""

    def __init__(
        self,
        path: Path,
        format: str,
        arrays: Mapping[str, Any],
        channel: str | None,
        check: Check | None = None,
    ) -> None:
        # HDF5 shows a matrix transposed.
        self._axes = ("columns", "rows") if format == "hdf5" else ("rows", "columns")
        asked = AXIS.fullmatch(channel or "")
        self._stored, self._channel = arrays, asked[1] if asked else channel
        names = choose_traces(arrays, self._channel, path)
        self._matrix, self._settled = names[0], True
        shape = arrays[names[0]].shape
        beside = (a.shape for name, a in arrays.items() if name not in names and is_named_as_metadata(name))
        fitting = {axis for other in beside for axis, length in enumerate(shape[:2]) if length in other}
        if len(shape) != 2:
            axis = 0
        elif asked:
            axis = self._axes.index(asked[2])
        elif 1 in shape:
            axis = shape.index(1)
        else:
            self._settled = len(fitting) == 1
            axis = min(fitting, default=0)
        super().__init__(path, format, self._turned(axis), self._channel, check)
        if 1 not in shape and not asked:
            self._explain(axis, "as the arrays beside it suggest" if self._settled else "by default")

    def _turned(self, axis: int) -> dict[str, Any]:
        count: int = self._stored[self._matrix].shape[axis]

        def is_across(name: str, shape: tuple[int, ...]) -> bool:
            if len(shape) != 2 or name == self._matrix or shape[0] == shape[1]:
                return len(shape) == 2 and axis == 1
            return shape[1] == count

        return {name: Transposed(a) if is_across(name, a.shape) else a for name, a in self._stored.items()}

    def _explain(self, axis: int, reason: str) -> None:
        self.warnings.append(
            f"each {self._axes[axis][:-1]} of the MATLAB matrix {self.name} is read as a trace, {reason}: "
            "--channel rows or --channel columns settles it"
        )

    def turn_for(self, n_labels: int) -> bool:
        """Take the other axis for the traces, if only that one fits this many labels. Says whether it did."""
        if self._settled or not self.n_samples == n_labels != self.n_traces:
            return False
        self._settled, self.warnings[:] = True, []
        self._arrange(self._turned(1), self._channel)
        self._explain(1, f"as there are {n_labels} labels")
        return True


def open_matlab(path: Path, options: ReadOptions, resources: ExitStack) -> TraceSet:
    """Versions 4 to 7. Version 7.3 is HDF5."""
    folder = resources.enter_context(temporary_folder())
    command = [sys.executable, "-P", "-c", _UNPACK, str(path), str(folder)]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode == 3:
        raise no_room(f"{path.name} does not fit into it")
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] if child.returncode == 1 else "it is damaged"
        raise InputError(f"{path} cannot be read as a MATLAB file: {cause}")
    arrays = {
        bytes.fromhex(name).decode(): NpyArray.open(folder / f"{index}.npy", resources)
        for index, name in enumerate(child.stdout.splitlines())
    }
    scalars = {name: arrays.pop(name) for name in [*arrays] if arrays[name].shape == (1, 1)}
    traces = MatlabSet(path, "matlab", arrays, options.channel)
    traces.attributes |= {name: a.load().item() for name, a in scalars.items() if a.dtype.kind in "iuf"}
    return traces
