"""File output that never leaves a half-written file, and strict JSON."""

import hashlib
import io
import json
import math
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from slhlab.errors import ToolError


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield the name of an empty file, which replaces `path` if the block ends well."""
    if path.exists() and not path.is_file():  # a device or pipe cannot be replaced
        yield path
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{name_digest(target)[:6]}{secrets.token_hex(3)}.partial")
    try:
        with open(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "rb") as held:
            _try_lock(held, shared=False)  # tells `remove_partials` that its writer lives
            yield partial
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, partial, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def no_room(cause: OSError | str) -> ToolError:
    """The error for a temporary file that cannot be written, which is no fault of any input."""
    reason = cause if isinstance(cause, str) else cause.strerror or cause
    folder = f" {tempfile.tempdir}" if tempfile.tempdir else ""
    return ToolError(f"cannot write to the temporary folder{folder} ({reason}): make room, or set TMPDIR")


@contextmanager
def temporary_file() -> Iterator[io.BufferedRandom]:
    """Yield a file without a name. Flush what is written, as closing it reports no error."""
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    except OSError as error:
        raise no_room(error) from error
    try:
        yield file
    finally:
        with suppress(OSError):  # what a full disk left in the buffer is no longer needed
            file.close()


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield an empty folder, and remove it afterwards."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="slhlab-")
    except OSError as error:
        raise no_room(error) from error
    with folder as name:
        yield Path(name)


def is_partial(entry: Path) -> bool:
    return re.fullmatch(r"\.[0-9a-f]{12}\.partial", entry.name) is not None


def name_digest(path: Path) -> str:
    """Stands for a name inside that of a temporary file, which might otherwise grow too long."""
    return hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]


def _try_lock(file: BinaryIO, shared: bool) -> bool:
    """False only if someone else has the lock. Some systems and network folders have no locks."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


def is_held(path: Path) -> bool:
    """Whether someone has locked this file. Asking neither makes nor changes it."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return not _try_lock(file, shared=True)
    return False


def remove_partials(path: Path) -> None:
    """Delete what `replacing` left of a file, or of all in a folder, when its process was killed."""
    path = Path(os.path.realpath(path))
    folder, start = (path, "") if path.is_dir() else (path.parent, name_digest(path)[:6])
    for entry in folder.glob(f".{start}*.partial"):
        if is_partial(entry) and not is_held(entry):
            with suppress(OSError):
                entry.unlink()


@contextmanager
def atomic_write(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only once it is complete and on disk."""
    with replacing(path, mode) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        if partial.is_file():
            os.fsync(file.fileno())


def write_bytes(path: Path, data: bytes, mode: int = 0o666) -> None:
    with atomic_write(path, mode) as file:
        file.write(data)


def unshare(path: Path) -> None:
    """Give a hard-linked file contents of its own, so that writing to it leaves its other names alone."""
    if path.is_file() and (status := path.stat()).st_nlink > 1:
        with replacing(path, status.st_mode & 0o777) as partial:
            shutil.copyfile(path, partial)


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy arrays and scalars
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if isinstance(value, Path) else value


def to_json(value: Any) -> str:
    """Strict JSON: infinities become "inf" and "-inf", NaN becomes null, bytes become hex."""
    return json.dumps(_strict(value), indent=2, allow_nan=False)


def as_text(cell: str) -> str:
    """A name for a CSV file. An apostrophe keeps a spreadsheet from running it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell[:1] in ("\t", "\r") else cell
