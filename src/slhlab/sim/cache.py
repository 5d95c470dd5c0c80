"""The build cache: each product is built once, under a lock, in a folder named by a hash of its inputs."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from slhlab._progress import note, show_step
from slhlab.errors import ToolError

_SEAL = "sha256"


def cache_folder() -> Path:
    return Path(os.environ.get("SLHLAB_CACHE") or user_cache_path("slhlab")).absolute()


def hash_files(root: Path, files: Iterable[Path]) -> str:
    """A hash of the files' contents and of their names below `root`."""
    digest = hashlib.sha256()
    for path in sorted(files):
        digest.update(path.relative_to(root).as_posix().encode() + b"\0")
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _seal(folder: Path) -> bytes:
    return hash_files(
        folder, (path for path in folder.iterdir() if path.is_file() and path.name != _SEAL)
    ).encode()


def _is_whole(folder: Path) -> bool:
    """A truncated library would kill the process that loads it, without a word."""
    try:
        return (folder / _SEAL).read_bytes() == _seal(folder)
    except OSError:
        return False


def cached(name: str, inputs: object, build: Callable[[Path], object], announce: str | None = None) -> Path:
    """Return the folder that `build` fills. The repr of `inputs` must cover all that affects it."""
    folder = cache_folder() / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]}"
    if _is_whole(folder):
        return folder
    partial = folder.with_suffix(".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_whole(folder):
                if (folder / _SEAL).exists():
                    note(f"{folder} is damaged, and is built again")
                if announce:
                    show_step(f"{announce} (once; it is cached)")
                for stale in (folder, partial):
                    shutil.rmtree(stale, ignore_errors=True)
                try:
                    partial.mkdir()
                    build(partial)
                    (partial / _SEAL).write_bytes(_seal(partial))
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise ToolError(
            f"cannot build in {folder.parent}: {error.strerror or error}; SLHLAB_CACHE chooses another folder"
        ) from error
    return folder
