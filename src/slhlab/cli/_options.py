"""Options that unrelated commands share, and the handling of those that default to None."""

from pathlib import Path
from typing import Annotated, Any

import typer

from slhlab import InputError


def option(flag: str, metavar: str, text: str) -> Any:
    """An option whose default, if it has one, is stated in `text`."""
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


RtlOption = Annotated[Path | None, option("--rtl", "DIR", "Your own copy of the RTL, from `slhlab init`.")]
AlphaOption = Annotated[
    float, typer.Option("--alpha", metavar="P", help="The chance of a false alarm in the whole test.")
]


FailOption = Annotated[
    bool, typer.Option("--fail-on-leak", help="Exit with status 1 on anything but a pass.")
]
ReportOption = Annotated[Path, option("--out", "DIR", "The folder for result.json and report.html.")]


def given(**options: Any) -> dict[str, Any]:
    """Those that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def refuse(reason: str, **options: Any) -> None:
    """Raise InputError if the user gave any of these, and spell them as they were typed."""
    if flags := ["--" + name.replace("_", "-") for name in given(**options)]:
        raise InputError(f"{', '.join(flags)}: {reason}")
