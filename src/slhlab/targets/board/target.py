"""A board that a target file names. It has no simulator: only the bench can measure it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slhlab._settings import typed
from slhlab.errors import InputError
from slhlab.sim.cache import hash_files
from slhlab.slhdsa import Params, get_params
from slhlab.targets.capabilities import HashCalls
from slhlab.targets.simulator import Setup
from slhlab.targets.target import Target
from slhlab.targets.user_code import UserCode
from slhlab.targets.window import Window

_MOST_CYCLES_PER_HASH = 1_000_000_000


@dataclass(frozen=True)
class Spec:
    """The keys of the table.

    Attributes:
        image: The file that was flashed. It is only hashed.
        cycles_per_hash: The most that one hash call takes. The time limits follow from it.
    """

    driver: Path
    params: str
    window: str = "0:6000"
    image: Path | None = None
    cycles_per_hash: int = 100_000


@dataclass(frozen=True)
class BoardTarget(Target, HashCalls):
    spec: Spec

    table = "board"
    is_hardware = True
    shows_its_phases = False

    @classmethod
    def from_file(cls, path: Path, name: str, table: dict[str, Any]) -> Target:
        given = typed(table, Spec, where := f"{path} [board]", path.parent)
        if missing := [key for key in ("driver", "params") if not given.get(key)]:
            raise InputError(f"{where} needs `{missing[0]}`")
        for key in ("driver", "image"):
            if key in given and not given[key].is_file():
                raise InputError(f"{where}: the {key} {given[key]} is not a file")
        if ":" not in given.get("window", ":"):
            raise InputError(f"{where}: the window must be A:B, in cycles from the trigger")
        if not 1 <= given.get("cycles_per_hash", 1) <= _MOST_CYCLES_PER_HASH:
            raise InputError(f"{where}: cycles_per_hash must be from 1 to {_MOST_CYCLES_PER_HASH:,}")
        return cls(name, Spec(**given))

    @property
    def params(self) -> Params:
        return get_params(self.spec.params)

    @property
    def left_out(self) -> dict[str, str]:
        return {"the work before the trigger": "the scope counts its cycles from the trigger"}

    def code(self) -> UserCode:
        code = UserCode(self.spec.driver)
        driver = getattr(code.module, "Driver", None)
        if missing := [name for name in ("load_key", "sign", "reset") if not hasattr(driver, name)]:
            raise InputError(f"{self.spec.driver} has no class Driver with the method {missing[0]}")
        return code

    def identity(self) -> dict[str, str]:
        files = {"driver": self.spec.driver, "firmware": self.spec.image}
        return {f"{name}_sha256": hash_files(path.parent, [path]) for name, path in files.items() if path}

    def cautions(self, setup: Setup) -> list[str]:
        return [
            f"the lab cannot see whether the window {setup.window} of {self.name} holds work on SK.seed, "
            "so it gives a pass only if controls on the board show that"
        ]

    def window(self, text: str | None) -> Window:
        """The usual window, also under the name first-prf, is the target file's."""
        text = text or self.spec.window
        if ":" not in text and text.strip().lower() != "first-prf":
            raise InputError(f"unknown window {text!r}: {self.name} takes A:B, in cycles from its trigger")
        return Window.parse(text if ":" in text else self.spec.window)
