"""The options that describe an experiment, defined once for every command that runs one."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab.cli._options import FirmwareOption, RtlOption, given, option, refuse

if TYPE_CHECKING:
    from slhlab.capture import Experiment


def _option(kind: Any, flag: str, metavar: str, text: str) -> Any:
    return Annotated[kind | None, option(flag, metavar, text)]


WorkersOption = Annotated[
    int | None, typer.Option("--workers", metavar="N", help="How many cores to use. Default: all.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run on the workers of this dask.distributed scheduler, such as tcp://HOST:8786.",
    ),
]
WaveformOption = Annotated[
    Path | None,
    typer.Option("--waveform", metavar="FILE.vcd", help="Also write every signal of one simulated trace."),
]
WaveformTraceOption = Annotated[
    int | None, option("--waveform-trace", "I", "The trace that --waveform shows. Default: 0.")
]
BenchOption = Annotated[
    list[str] | None,
    typer.Option(
        "--bench",
        metavar="NAME=VALUE|FILE.toml",
        help="For cw305, such as bitstream=FILE, scope=lite or clock-mhz=20; may be repeated.",
    ),
]

# None stands for "not given", so that a TOML file's value or the library's default applies.
_OPTIONS = {
    "target": _option(str, "--target", "T", "The design under test: cpu, accel, masked, or a target file."),
    "params": _option(str, "--params", "SET", "The parameter set. Default: shake-128f."),
    "traces": _option(int, "--traces", "N", "How many traces to take. Default: 1000."),
    "window": _option(str, "--window", "W", "key-load, first-prf (default), sign, all, or A:B in cycles."),
    "noise": _option(float, "--noise", "SIGMA", "Gaussian noise, in toggles. Default: none."),
    "leakage": _option(
        str,
        "--leakage",
        "MODEL",
        "toggles (default), weight, nets or glitches, and any of liberty=FILE, gain.cpu=0.5, samples=4, "
        "low-pass=0.5, jitter=0.02, trigger=3, adc=8 and range=0:3000, joined by commas.",
    ),
    "seed": _option(int, "--seed", "S", "Selects classes, keys, messages, masks and noise. Default: 0."),
    "fixed_key": _option(str, "--fixed-key", "HEX|random", "SK.seed of the fixed class. Default: all zero."),
    "masks": _option(str, "--masks", "on|off", "Off is the masked target's positive control. Default: on."),
    "schedule": _option(
        str, "--schedule", "NAME", "fixed-vs-random (default), random-vs-random, profile or one-key."
    ),
    "key": _option(Path, "--key", "SK.pem", "The key of the one-key schedule."),
    "backend": _option(str, "--backend", "NAME", "auto (default), verilator, model or cw305."),
    "bench": BenchOption,
    "rtl": RtlOption,
    "firmware": FirmwareOption,
    "workers": WorkersOption,
    "scheduler": SchedulerOption,
}


def with_experiment(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the experiment options, in place of its parameter `options`.

    It receives those that the user gave as a dict, for `slhlab.campaign.load_experiment`.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        options = {name: arguments.pop(name) for name in _OPTIONS}
        return command(options=given(**options), **arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        if parameter.name == "options":
            parameters += [
                inspect.Parameter(name, keyword, default=None, annotation=annotation)
                for name, annotation in _OPTIONS.items()
            ]
        else:
            parameters.append(parameter.replace(kind=keyword))
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def write_waveform(experiment: "Experiment", path: Path | None, trace: int | None) -> None:
    from slhlab.capture.waveform import dump_waveform

    if path:
        dump_waveform(experiment, path, trace or 0)
    else:
        refuse("only with --waveform", waveform_trace=trace)
