"""The `slhlab` command: arguments and printing only."""

import errno
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from slhlab import InputError, ToolError, __version__
from slhlab.cli._groups import expand
from slhlab.cli.commands.align import align
from slhlab.cli.commands.bench import bench
from slhlab.cli.commands.bitstream import bitstream
from slhlab.cli.commands.boot import boot
from slhlab.cli.commands.calibrate import calibrate
from slhlab.cli.commands.capture import capture
from slhlab.cli.commands.convert import convert
from slhlab.cli.commands.demo import demo
from slhlab.cli.commands.doctor import doctor
from slhlab.cli.commands.evaluate import evaluate
from slhlab.cli.commands.faults.analyse import analyse
from slhlab.cli.commands.faults.forge import forge
from slhlab.cli.commands.faults.inject import inject
from slhlab.cli.commands.faults.sweep import sweep
from slhlab.cli.commands.info import info
from slhlab.cli.commands.init import init
from slhlab.cli.commands.keygen import keygen
from slhlab.cli.commands.plan import plan
from slhlab.cli.commands.probe import probe
from slhlab.cli.commands.recover import recover
from slhlab.cli.commands.reproduce import reproduce
from slhlab.cli.commands.run import run
from slhlab.cli.commands.sign import sign
from slhlab.cli.commands.synth import synth
from slhlab.cli.commands.timing import timing
from slhlab.cli.commands.tvla import tvla
from slhlab.cli.commands.verify import verify

_COMMANDS: tuple[Callable[..., Any], ...] = (
    *(align, bench, bitstream, boot, calibrate, capture, convert, demo, doctor, evaluate),
    *(info, init, keygen, plan, probe, recover, reproduce, run, sign, synth, timing, tvla, verify),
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


def _group(commands: Iterable[Callable[..., Any]], text: str | None = None) -> typer.Typer:
    app = typer.Typer(help=text, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    for command in commands:
        # The whole first paragraph, which Click would cut off at the line's end.
        app.command(short_help=(inspect.getdoc(command) or "").split("\n\n")[0])(expand(command))
    return app


def _app() -> typer.Typer:
    app, text = _group(_COMMANDS), "Inject faults, grade their outcomes and test countermeasures."
    app.callback()(_root)
    app.add_typer(_group([sweep, inject, forge, analyse], text), name="faults")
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
