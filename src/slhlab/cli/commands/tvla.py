"""slhlab tvla."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slhlab import InputError
from slhlab.cli._groups import Everything, Labels, Reading, Steps, Waveform, write_waveform
from slhlab.cli._options import AlphaOption, FailOption, given, option, refuse
from slhlab.cli._output import JsonOption, show, status
from slhlab.cli._traces import classes_of

if TYPE_CHECKING:
    from slhlab.evaluate.leakage.method import Method


def tvla(
    *,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[SET | EXPERIMENT.toml]", help="Stored traces, a waveform, or an experiment's file."
        ),
    ] = None,
    out: Annotated[Path, option("--out", "DIR", "The folder for t.npy, result.json and report.html.")],
    options: Everything,
    order: Annotated[int, typer.Option("--order", metavar="1|2|3", help="The moment to compare.")] = 1,
    specific: Annotated[
        str | None,
        option(
            "--specific",
            "NAMES",
            "Specific t-tests and SNR instead, on prf-output, chain-value, theta-output, sha2-rounds, or "
            "all.",
        ),
    ] = None,
    by: Annotated[
        str | None, option("--by", "VIEWS", "For --specific: value, transition, overwrite. Default: all.")
    ] = None,
    bits: Annotated[
        str | None, option("--bits", "A:B", "For --specific: split by the weight of these bits alone.")
    ] = None,
    flip_flops: Annotated[
        str | None,
        option(
            "--flip-flops",
            "UNIT",
            "A t-test for each flip-flop instead, of a register group such as hash.keccak, or of all.",
        ),
    ] = None,
    bivariate: Annotated[
        str | None, option("--bivariate", "A:B", "A second-order test on all pairs of these samples instead.")
    ] = None,
    fixed_keys: Annotated[
        str | None,
        option(
            "--fixed-keys",
            "N|HEX,HEX",
            "Repeat the test with N fixed keys (the usual one, then random ones), or with these.",
        ),
    ] = None,
    alpha: AlphaOption = 1e-5,
    fail_on_leak: FailOption = False,
    dump: Waveform,
    labelling: Labels,
    preparing: Steps,
    exclude_outliers: Annotated[
        bool,
        typer.Option("--exclude-outliers", help="Leave out a stored set's outliers, chosen without labels."),
    ] = False,
    reading: Reading,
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
    from slhlab.traces import open_traces

    test = _choose_test(specific, by, bits, flip_flops, bivariate)
    if file and file.suffix.lower() != ".toml":
        own = {name: options.pop(name, None) for name in ("target", "rtl", "firmware", "params", "workers")}
        refuse(
            f"only for an experiment; the set {file} is tested whole, as it is",
            **options,
            **dump,
            fixed_keys=fixed_keys,
        )
        own |= {"preparation": Preparation(**preparing), "exclude_outliers": exclude_outliers}
        with open_traces(file, **reading) as traces:
            classes = classes_of(traces, labelling) if labelling or specific is None else None
            result = check.tvla_on_set(traces, out, classes, order=order, alpha=alpha, test=test, **own)
    else:
        of_a_set = labelling | reading | preparing | {"exclude_outliers": exclude_outliers or None}
        refuse("only for a stored trace set, and none is named", **of_a_set)
        experiment, execution = load_experiment(file, **options)
        write_waveform(experiment, **dump)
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
