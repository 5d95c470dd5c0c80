"""What users start from: the folders of examples/, or a copy of the built-in RTL and firmware."""

import shutil
import tempfile
from pathlib import Path

from slhlab._settings import choose
from slhlab.errors import InputError
from slhlab.targets.soc.regmap import source_folder

TARGET_FILE = "target.toml"
_FOLDERS = ("rtl", "firmware")


def templates() -> list[str]:
    return sorted(path.name for path in source_folder("examples").iterdir() if path.is_dir())


def copy_template(name: str, folder: Path) -> list[Path]:
    """Write the example's files into `folder`, and return them. Nothing that exists is replaced."""
    source = source_folder("examples") / choose("template", name.strip().lower(), templates())
    files = sorted(path for path in source.rglob("*") if path.is_file() and path.suffix != ".pyc")
    copies = [folder / path.relative_to(source) for path in files]
    if source.name == "board":  # it runs the firmware example's signer
        signer = sorted(source.with_name("firmware").glob("*.[ch]"))
        files, copies = files + signer, copies + [folder / path.name for path in signer]
    if folder.resolve().is_relative_to(source.parent):
        raise InputError(f"{folder} lies within slhlab's own sources: choose another folder")
    for copy in copies:
        if blocked := [each for each in copy.parents if each.exists() and not each.is_dir()]:
            raise InputError(f"{blocked[0]} is not a folder")
        if copy.exists() or copy.is_symlink():
            raise InputError(f"{copy} already exists, and may hold your changes: choose another folder")
    for path, copy in zip(files, copies, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)  # contents only, since an installed package may be read-only
    return copies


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
