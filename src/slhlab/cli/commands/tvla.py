"""slhlab tvla."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab import InputError
from slhlab.cli._experiment import WaveformOption, WaveformTraceOption, with_settings, write_waveform
from slhlab.cli._options import AlphaOption, FailOption, given, refuse
from slhlab.cli._output import JsonOption, show, status
from slhlab.cli._traces import (
    AlignOption,
    AlignToOption,
    BandPassOption,
    ChannelOption,
    ClockOption,
    CyclesOption,
    DecimalOption,
    DtypeOption,
    LabelFieldOption,
    LabelOrderOption,
    LabelsOption,
    ResampleOption,
    SamplesOption,
    ScopeOption,
    SumCyclesOption,
    TriggerOption,
)

if TYPE_CHECKING:
    from slhlab.evaluate.leakage.method import Method


@with_settings()
def tvla(
    *,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[SET | EXPERIMENT.toml]", help="Stored traces, a waveform, or an experiment's file."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder for t.npy, result.json and report.html.")
    ],
    options: dict[str, Any],
    order: Annotated[int, typer.Option("--order", metavar="1|2|3", help="The moment to compare.")] = 1,
    specific: Annotated[
        str | None,
        typer.Option(
            "--specific",
            metavar="NAMES",
            help="Specific t-tests and SNR instead, on prf-output, chain-value, theta-output, or all.",
        ),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(
            "--by", metavar="VIEWS", help="For --specific: value, transition, overwrite. Default: all."
        ),
    ] = None,
    bits: Annotated[
        str | None,
        typer.Option(
            "--bits", metavar="A:B", help="For --specific: split by the weight of these bits alone."
        ),
    ] = None,
    flip_flops: Annotated[
        str | None,
        typer.Option(
            "--flip-flops",
            metavar="UNIT",
            help="A t-test for each flip-flop instead, of a register group such as hash.keccak, or of all.",
        ),
    ] = None,
    bivariate: Annotated[
        str | None,
        typer.Option(
            "--bivariate", metavar="A:B", help="A second-order test on all pairs of these samples instead."
        ),
    ] = None,
    fixed_keys: Annotated[
        str | None,
        typer.Option(
            "--fixed-keys",
            metavar="N|HEX,HEX",
            help="Repeat the test with N fixed keys (the usual one, then random ones), or with these.",
        ),
    ] = None,
    alpha: AlphaOption = 1e-5,
    fail_on_leak: FailOption = False,
    waveform: WaveformOption = None,
    waveform_trace: WaveformTraceOption = None,
    labels: LabelsOption = None,
    label_field: LabelFieldOption = None,
    label_order: LabelOrderOption = None,
    samples: SamplesOption = None,
    band_pass: BandPassOption = None,
    align: AlignOption = None,
    align_to: AlignToOption = None,
    resample: ResampleOption = None,
    sum_cycles: SumCyclesOption = None,
    exclude_outliers: Annotated[
        bool,
        typer.Option("--exclude-outliers", help="Leave out a stored set's outliers, chosen without labels."),
    ] = False,
    channel: ChannelOption = None,
    dtype: DtypeOption = None,
    decimal: DecimalOption = None,
    clock: ClockOption = None,
    scope: ScopeOption = None,
    trigger: TriggerOption = None,
    cycles: CyclesOption = None,
    as_json: JsonOption = False,
) -> int:
    """Test a target or a stored trace set for leakage.

    An experiment is analysed as it is captured, and no traces are stored. Run the same command again to
    resume it, or with more --traces to extend it.

    \b
    Examples:
      slhlab tvla --target accel --traces 10000 --out out/accel
      slhlab tvla --target masked --flip-flops hash --traces 2000 --out out/flip-flops
      slhlab tvla traces.trs --labels classes.npy --order 2 --out out/board
    """
    from slhlab.capture.experiment_file import load_experiment
    from slhlab.capture.preparing import Preparation
    from slhlab.evaluate.leakage import check, several_keys
    from slhlab.traces import load_labels, open_traces

    test = _choose_test(specific, by, bits, flip_flops, bivariate)
    steps = Preparation(samples, band_pass, align, align_to, resample, sum_cycles)
    reading: dict[str, Any] = dict(channel=channel, dtype=dtype, decimal=decimal)
    reading |= dict(clock=clock, scope=scope, trigger=trigger, cycles=cycles)
    if file and file.suffix.lower() != ".toml":
        workers, params = options.pop("workers", None), options.pop("params", None)
        sources = {name: options.pop(name, None) for name in ("target", "rtl", "firmware")}
        reason = f"only for an experiment; the set {file} is tested whole, as it is"
        refuse(reason, **options, waveform=waveform, waveform_trace=waveform_trace, fixed_keys=fixed_keys)
        with open_traces(file, **reading) as traces:
            unlabelled = specific is not None and not (labels or label_field or label_order)
            classes = None if unlabelled else load_labels(traces, labels, label_field, order=label_order)
            result = check.tvla_on_set(
                traces,
                out,
                classes,
                order=order,
                alpha=alpha,
                workers=workers,
                test=test,
                preparation=steps,
                params=params,
                exclude_outliers=exclude_outliers,
                **sources,
            )
    else:
        refuse(
            "only for a stored trace set, and none is named",
            labels=labels,
            label_field=label_field,
            **reading,
            label_order=label_order,
            **steps.settings(),
            exclude_outliers=exclude_outliers or None,
        )
        experiment, execution = load_experiment(file, **options)
        write_waveform(experiment, waveform, waveform_trace)
        if fixed_keys is None:
            result = check.tvla(experiment, out, execution, order=order, alpha=alpha, test=test)
        else:
            counted = re.fullmatch(r"\s*-?[0-9]{1,9}\s*", fixed_keys)
            keys = int(fixed_keys) if counted else fixed_keys.split(",")
            result = several_keys.tvla_with_keys(
                experiment, keys, out, execution, order=order, alpha=alpha, test=test
            )

    show(result, out, as_json, subject=None if test else result.subject)
    return status(result, fail_on_leak)


def _choose_test(
    specific: str | None, by: str | None, bits: str | None, flip_flops: str | None, bivariate: str | None
) -> "Method | None":
    from slhlab.evaluate.leakage.flip_flops import FlipFlopTest
    from slhlab.evaluate.leakage.pairs import BivariateTest
    from slhlab.evaluate.leakage.specific import SpecificTest

    if len(tests := given(specific=specific, flip_flops=flip_flops, bivariate=bivariate)) > 1:
        refuse("a run makes one kind of test", **tests)
    if specific is not None:
        return SpecificTest(specific, "all" if by is None else by, bits)
    if by is not None or bits is not None:
        raise InputError("--by and --bits apply to --specific")
    if flip_flops is not None:
        return FlipFlopTest(flip_flops)
    return None if bivariate is None else BivariateTest(bivariate)


def register(app: typer.Typer) -> None:
    app.command()(tvla)
