"""The `slhlab` command: arguments and printing only."""

import errno
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from slhlab import InputError, ToolError, __version__
from slhlab.cli._groups import expand
from slhlab.cli._help import CommandsByTask, OptionsByTopic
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

_TASKS: dict[str, list[Callable[..., Any]]] = {
    "Get started": [demo, doctor, init],
    "Test a design or its traces": [evaluate, tvla, timing, probe, recover, plan],
    "Capture and prepare traces": [capture, info, convert, align, calibrate],
    "Make keys and signatures": [keygen, sign, verify],
    "Build and run the built-in targets": [synth, bitstream, run, boot],
    "Measure the lab itself": [bench, reproduce],
}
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

    Start with `slhlab demo`. Each command's --help lists its options, with an example.

    Exit status: 0 done, 1 a negative answer, 2 bad input, 3 a tool or instrument failed.
    """


def _group(tasks: dict[str, list[Callable[..., Any]]]) -> typer.Typer:
    app = typer.Typer(
        cls=CommandsByTask, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for task, commands in tasks.items():
        for command in commands:
            app.command(cls=OptionsByTopic, rich_help_panel=task)(expand(command))
    return app


def _app() -> typer.Typer:
    app = _group(_TASKS)
    app.callback()(_root)
    app.add_typer(
        _group({"Commands": [sweep, inject, forge, analyse]}),
        name="faults",
        help="Inject faults, grade their outcomes and test countermeasures.",
        rich_help_panel="Test a design or its traces",
    )
    return app


def _fail(cause: object, status: int) -> int:
    print("error: " + " ".join(str(cause).splitlines()), file=sys.stderr)
    return status


def main(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments in ([], ["faults"]):
        arguments = [*arguments, "--help"]
    try:
        return _app()(arguments, prog_name="slhlab", standalone_mode=False) or 0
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
