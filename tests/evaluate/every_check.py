"""Every check, at a small size."""

from dataclasses import replace

from slhlab.campaign import Execution, FlipFlopTest, ProbingCheck, SpecificTest, TimingCheck
from slhlab.errors import Unavailable
from slhlab.evaluate.check import Impossible, Suite
from slhlab.evaluate.faults import SweepCheck
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.evaluate.leakage.several_keys import SeveralKeysCheck
from slhlab.evaluate.recovery.fresh_key import FreshKeyCheck
from slhlab.faults import make_sources
from slhlab.report.result import Result
from slhlab.targets.capabilities import Registers


def run_every_check(experiment, out):
    """The names of those that gave a result. All others must have given a reason."""
    try:
        params = experiment.parameter_set if experiment.signs else None
        faults = SweepCheck(make_sources(None, ["none"], target=experiment.subject, params=params), 2)
    except Unavailable as reason:
        faults = Impossible(str(reason))
    has_a_key_load = experiment.signs and experiment.subject.offers(Registers)
    short = replace(experiment, window="key-load") if has_a_key_load else experiment
    checks = {
        "tvla": LeakageCheck(experiment),
        "keys": SeveralKeysCheck(experiment, 1),
        "specific": LeakageCheck(experiment, test=SpecificTest()),
        "flip-flops": LeakageCheck(short, test=FlipFlopTest()),
        "timing": TimingCheck(replace(experiment, traces=1)),
        "probing": ProbingCheck(replace(experiment, traces=1024)),
        "recovery": FreshKeyCheck(experiment),
        "faults": faults,
    }
    results = dict(Suite(checks).run(out, Execution(1)))
    for name, result in results.items():
        assert isinstance(result, Result) and result.summary
        assert result.verdict == result.to_dict()["verdict"] and result.verdict.text
        coverage = result.coverage
        assert coverage.left_out if result.verdict == "not-run" else coverage.extent
        assert (out / name / "report.html").exists() == (result.verdict != "not-run")
    return {name for name, result in results.items() if result.verdict != "not-run"}
