"""What every command shares: the --json option and printing."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab._files import to_json

if TYPE_CHECKING:
    from slhlab.report.result import Result

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]


def emit(result: Mapping[str, Any], text: str, as_json: bool) -> None:
    """Print a command's result, for a program or for a person."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # a file's name need not be valid in it
    printable = text.encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(to_json(dict(result)) if as_json else printable, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it ends
        if not isinstance(error, BrokenPipeError):  # a reader that has left changes no verdict
            raise OSError(error.errno, error.strerror, "standard output") from None


def show(result: "Result", out: Path | None, as_json: bool, *more: str, subject: str | None = None) -> None:
    """Print a check's result. `more` lines follow its summary."""
    simulated = " (simulated)" if result.provenance.simulated else ""
    lines = [
        f"{result.verdict.text}: {subject or result.title}{simulated}",
        result.summary,
        *more,
        *result.remarks(),
    ]
    emit(result.to_dict(), "\n".join([*lines, f"Report: {out / 'report.html'}"] if out else lines), as_json)


def status(result: "Result", fail_on_leak: bool) -> int:
    return int(fail_on_leak and result.verdict.tone != "good")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay rows out as plain text. Numbers are right-aligned, and None is a dash."""

    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int):
            return f"{value:,}"
        if isinstance(value, float):
            return f"{value:,.2f}"
        return "-" if value is None else str(value)

    body = list(rows)
    numeric = [any(isinstance(row[i], int | float) for row in body) for i in range(len(header))]
    lines = [list(header), *([cell(value) for value in row] for row in body)]
    widths = [max(len(line[i]) for line in lines) for i in range(len(header))]
    return "\n".join(
        "  ".join(
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(line, widths, numeric, strict=True)
        ).rstrip()
        for line in lines
    )
