"""Where a notebook's campaigns write, and its copy of an example."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from slhlab.targets.templates import copy_template


@dataclass(frozen=True)
class Folders:
    """Call it with a name to get a path under `root`.

    A campaign refuses a folder with other settings. So each call gives an unused path, and a cell can be
    edited and run again. With `resume`, a name keeps its path, so that a long run survives an interrupt.
    """

    root: str | Path
    resume: bool = False

    def __call__(self, name: str) -> Path:
        Path(self.root).mkdir(parents=True, exist_ok=True)
        if self.resume:
            return Path(self.root) / name
        return next(path for n in count(1) if not (path := Path(self.root) / f"{n}-{name}").exists())


def example(template: str, folder: str | Path) -> Path:
    """Write the files of `slhlab init --template` into `folder`, and return it."""
    copy_template(template, Path(folder))
    return Path(folder)
