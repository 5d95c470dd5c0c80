"""Where a notebook's campaigns write, and its copy of an example."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from slhlab.errors import InputError
from slhlab.targets.templates import copy_template


@dataclass(frozen=True)
class Folders:
    """Call it with a name to get an unused path under `root`.

    A campaign refuses a folder with other settings, and a cell must run again after an edit. So the path is
    `root/scratch/NAME`, and whatever lay there is deleted first. With `resume` the path is `root/NAME` and
    nothing is deleted, so that a long run survives an interrupt.
    """

    root: str | Path
    resume: bool = False

    def __call__(self, name: str) -> Path:
        if name in ("", "..") or Path(name).name != name:
            raise InputError(f"a folder's name has no slashes and is not empty, unlike {name!r}")
        parent = Path(self.root) if self.resume else Path(self.root) / "scratch"
        parent.mkdir(parents=True, exist_ok=True)
        path = parent / name
        if self.resume:
            return path
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        return path


def example(template: str, folder: str | Path) -> Path:
    """Write the files of `slhlab init --template` into `folder`, and return it."""
    copy_template(template, Path(folder))
    return Path(folder)
