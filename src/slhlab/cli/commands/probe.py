"""slhlab probe."""

from typing import Annotated

from slhlab.cli._groups import Values, settings
from slhlab.cli._options import AlphaOption, FailOption, ReportOption, option
from slhlab.cli._output import JsonOption, show, status

_SETTINGS = settings(
    *("params", "seed", "fixed_key", "rtl", "firmware", "workers", "scheduler"),
    target="masked, accel, cpu, or an [rtl] target file.",
    traces="Rounded up to 1024s. Default: 65536, or 16384 for a large design.",
    window="As for tvla. Default: all of your RTL; on masked, two key loads and a short signature.",
)


def probe(
    *,
    out: ReportOption,
    options: Annotated[Values, _SETTINGS],
    model: Annotated[
        str, option("--model", "M", "What a probe sees: values, transitions, glitches, or both of the last.")
    ] = "glitches+transitions",
    order: Annotated[int, option("--order", "1|2", "How many probes at once.")] = 1,
    alpha: AlphaOption = 1e-5,
    fail_on_leak: FailOption = False,
    as_json: JsonOption = False,
) -> int:
    """Test every net of a design in every cycle, in the robust probing model.

    It finds what glitches and transitions can recombine, which a count of toggles does not show.

    \b
    Example:
      slhlab probe --target masked --out out/probe
    """
    from slhlab.capture.experiment_file import load_experiment
    from slhlab.evaluate.probing.check import ProbingCheck

    experiment, execution = load_experiment(**options)
    parts = sorted(part.strip() for part in model.lower().replace(",", "+").split("+"))
    show(result := ProbingCheck(experiment, "+".join(parts), order, alpha).run(out, execution), out, as_json)
    return status(result, fail_on_leak)
