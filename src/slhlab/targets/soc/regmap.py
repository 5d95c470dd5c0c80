"""The memory map of rtl/registers.toml, as Python constants, a C header and a SystemVerilog package."""

import tomllib
from pathlib import Path
from types import SimpleNamespace

from slhlab._stored import ADDED_CONSTANTS
from slhlab.errors import InputError

_NOTICE = "Generated from registers.toml; do not edit."
_HOST_INTERFACE = (
    *("MAILBOX_", "LIMIT_", "COMMAND_", "CONSENT_", "BOOT_", "PROBE_", "HALT_"),
    *("STATUS_OK", "STATUS_INVALID", "STATUS_NEED_MESSAGE", "STATUS_FAULT"),
)


def source_folder(name: str) -> Path:
    """The shipped `rtl`, `firmware` or `examples` folder."""
    return (Path(__file__).parents[2] / name).resolve()


def read(rtl: Path) -> dict[str, int]:
    path = rtl / "registers.toml"
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return {f"{t}_{name}".upper(): int(value) for t in tables for name, value in tables[t].items()}
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: not a register description: {error}") from error


def for_firmware(rtl: Path) -> dict[str, int]:
    """The constants of a copy of the RTL, which may be of an earlier release."""
    return {name: getattr(MAP, name) for name in ADDED_CONSTANTS} | read(rtl)


def check_copy(rtl: Path) -> None:
    """The host always goes by the shipped map. With another mailbox it would read the wrong bytes."""
    theirs = for_firmware(rtl)
    for name, value in vars(MAP).items():
        if name.startswith(_HOST_INTERFACE) and theirs.get(name) != value:
            entry = name.lower().replace("_", ".", 1)
            raise InputError(
                f"{rtl / 'registers.toml'}: {entry} must stay {value:#x}, since the host uses it"
            )


def c_header(constants: dict[str, int]) -> str:
    # No suffix on the numbers, so that assembly files can include this too.
    lines = [f"#define {name} {value:#x}" for name, value in constants.items()]
    return "\n".join([f"/* {_NOTICE} */", "#pragma once", *lines, ""])


def sv_package(constants: dict[str, int]) -> str:
    lines = [f"  localparam logic [31:0] {name} = 32'h{value:x};" for name, value in constants.items()]
    head = [f"// {_NOTICE}", "// verilator lint_off UNUSED", "package soc_map;"]
    return "\n".join([*head, *lines, "endpackage", "// verilator lint_on UNUSED", ""])


MAP = SimpleNamespace(**read(source_folder("rtl")))
