"""A copy of the shipped RTL and firmware, for users to change."""

import shutil
import tempfile
from pathlib import Path

from slhlab.errors import InputError
from slhlab.targets.soc.regmap import source_folder

_FOLDERS = ("rtl", "firmware")


def copy_sources(folder: str | Path) -> tuple[Path, Path]:
    """Write `folder`/rtl and `folder`/firmware, and return them. Nothing that exists is replaced."""
    root = Path(folder)
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is not a folder")
    for name in _FOLDERS:
        if (root / name).exists() or (root / name).is_symlink():
            raise InputError(
                f"{root / name} already exists, and may hold your changes: choose another folder"
            )
        if root.resolve().is_relative_to(source_folder(name)):
            raise InputError(f"{root} lies within slhlab's own sources: choose another folder")
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".slhlab-", dir=root) as partial:
        for name in _FOLDERS:
            # Contents only, since an installed package may be read-only. firmware/host is not for the SoC.
            for path in source_folder(name).rglob("*"):
                relative = path.relative_to(source_folder(name))
                if path.is_file() and relative.parts[0] not in ("host", "__pycache__", "__init__.py"):
                    (Path(partial) / name / relative).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, Path(partial) / name / relative)
        for name in _FOLDERS:
            (Path(partial) / name).rename(root / name)
    return root / "rtl", root / "firmware"
