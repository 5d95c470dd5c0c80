"""The options that describe an experiment, defined once for every command that runs one."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from slhlab.catalog.settings import RunSettings
from slhlab.cli._options import given, option, refuse

if TYPE_CHECKING:
    from slhlab.capture import Experiment


def _option(setting: Field[Any], text: str | None = None) -> Any:
    kind, about = setting.metadata["written"], setting.metadata
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind  # the others are for files
    return Annotated[
        kind | None, option(f"--{setting.name.replace('_', '-')}", about["metavar"], text or about["help"])
    ]


_SETTINGS = {each.name: each for each in fields(RunSettings)}

WaveformOption = Annotated[
    Path | None,
    typer.Option("--waveform", metavar="FILE.vcd", help="Also write every signal of one simulated trace."),
]
WaveformTraceOption = Annotated[
    int | None, option("--waveform-trace", "I", "The trace that --waveform shows. Default: 0.")
]


def with_settings(*names: str, **texts: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command options for these settings of an experiment, or for all, in place of its `options`.

    It receives those that the user gave, as a dict. `texts` replace the usual help of some more.
    """
    options = {name: _option(_SETTINGS[name], texts.get(name)) for name in [*texts, *names] or _SETTINGS}

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(**arguments: Any) -> Any:
            chosen = given(**{name: arguments.pop(name) for name in options})
            return command(options=chosen, **arguments)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = []
        for parameter in inspect.signature(command).parameters.values():
            if parameter.name == "options":
                parameters += [
                    inspect.Parameter(name, keyword, default=None, annotation=annotation)
                    for name, annotation in options.items()
                ]
            else:
                parameters.append(parameter.replace(kind=keyword))
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


EXECUTION = ("workers", "scheduler")


def write_waveform(experiment: "Experiment", path: Path | None, trace: int | None) -> None:
    from slhlab.capture.waveform import dump_waveform

    if path:
        dump_waveform(experiment, path, trace or 0)
    else:
        refuse("only with --waveform", waveform_trace=trace)
