"""slhlab demo."""

from pathlib import Path

from slhlab.cli._groups import Workers
from slhlab.cli._options import ReportOption
from slhlab.cli._output import JsonOption, emit, table


def demo(*, out: ReportOption = Path("out/demo"), options: Workers, as_json: JsonOption = False) -> None:
    """Test cpu, accel, masked, and masked with its masks off, and write one report.

    \b
    Example:
      slhlab demo --out out/demo
    """
    from slhlab.evaluate.demo import demo as run
    from slhlab.runner.workers import Execution

    whole = run(out, Execution(**options))
    rows = [
        [name, result.verdict.text.lower(), found.n_traces, found.max_abs_t, found.critical_value]
        for name, result in whole.runs.items()
        for found in [result.assessment]
    ]
    report = out / "report.html"
    text = table(["simulated target", "verdict", "traces", "max |t|", "critical value"], rows)
    own = "To test a design of your own, start from `slhlab init mine --template firmware`, or rtl, or board."
    emit(whole.to_dict() | {"report": report}, f"{text}\nReport: {report}\n{own}", as_json)
