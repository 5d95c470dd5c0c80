"""slhlab timing."""

from typing import Annotated

from slhlab.cli._groups import Values, settings
from slhlab.cli._options import FailOption, ReportOption
from slhlab.cli._output import JsonOption, show, status

_SETTINGS = settings(
    *("params", "seed", "rtl", "firmware", "workers", "scheduler"),
    target="cpu, accel, masked, or a target file.",
    traces="How many short runs to make. The long runs grow with them. Default: 4 to 1000, by their length.",
    window="Compare only from the key load to its end. Default: every phase.",
)


def timing(
    *,
    out: ReportOption,
    options: Annotated[Values, _SETTINGS],
    fail_on_leak: FailOption = False,
    as_json: JsonOption = False,
) -> int:
    """Test whether a simulated target's timing follows a secret, and name the branch.

    Timing that follows only the message, opt_rand or what the signature shows is no leak.

    \b
    Example:
      slhlab timing --target accel --traces 100 --out out/timing
    """
    from slhlab.capture.experiment_file import load_experiment
    from slhlab.evaluate.timing import TimingCheck

    experiment, execution = load_experiment(**options)
    show(result := TimingCheck(experiment).run(out, execution), out, as_json)
    return status(result, fail_on_leak)
