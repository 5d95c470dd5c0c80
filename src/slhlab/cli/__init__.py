"""The `slhlab` command: arguments and printing only."""

import errno
import inspect
import sys
from typing import Annotated

import typer

from slhlab import InputError, ToolError, __version__
from slhlab.cli.commands import (
    align,
    bench,
    bitstream,
    boot,
    calibrate,
    capture,
    convert,
    demo,
    doctor,
    evaluate,
    faults,
    info,
    init,
    keygen,
    plan,
    probe,
    recover,
    reproduce,
    run,
    sign,
    synth,
    timing,
    tvla,
    verify,
)

_COMMANDS = (
    *(align, bench, bitstream, boot, calibrate, capture, convert, demo, doctor, evaluate, faults, info),
    *(init, keygen, plan, probe, recover, reproduce, run, sign, synth, timing, tvla, verify),
)

_BAD_PATH = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EROFS,
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"slhlab {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A side-channel and fault-injection evaluation lab for SLH-DSA (FIPS 205).

    Exit status: 0 done, 1 a negative answer, 2 bad input, 3 a tool or instrument failed.
    """


def _summarise(app: typer.Typer) -> None:
    """List each command with its whole first paragraph, which Click would cut off at the line's end."""
    for command in app.registered_commands:
        command.short_help = (inspect.getdoc(command.callback) or "").split("\n\n")[0]
    for group in app.registered_groups:
        if group.typer_instance:
            _summarise(group.typer_instance)


def _app() -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for module in _COMMANDS:
        module.register(app)
    _summarise(app)
    return app


def _fail(cause: object, status: int) -> int:
    print("error: " + " ".join(str(cause).splitlines()), file=sys.stderr)
    return status


def main(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return _app()(arguments or ["--help"], prog_name="slhlab", standalone_mode=False) or 0
    except InputError as error:
        return _fail(error, 2)
    except ToolError as error:
        return _fail(error, 3)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        return _fail(cause, 2 if error.errno in _BAD_PATH else 3)
    except MemoryError:
        return _fail("out of memory", 3)
    except (KeyboardInterrupt, typer.Abort):
        return _fail("interrupted", 130)
    except Exception as error:
        # Usage errors are Click's, and Typer's releases differ in where that class lives.
        if hasattr(error, "format_message"):
            return _fail(error.format_message(), 2)
        raise
