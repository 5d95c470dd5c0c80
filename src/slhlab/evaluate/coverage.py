"""Which part of a target's work a window covers."""

from collections.abc import Iterable, Sequence

from slhlab._progress import counted
from slhlab.capture import Experiment
from slhlab.report.coverage import SECRETS, Coverage
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.timeline import Timeline

PHASES = ("key load", "message hashing", "FORS", "WOTS+")
_PHASE_OF = {"Key load": PHASES[0], "PRF_msg": PHASES[1], "H_msg": PHASES[1], "FORS": PHASES[2]}
_OUTSIDE = "the window does not reach them"


def phases_of(names: Iterable[str]) -> list[str]:
    """Those of `PHASES` to which a timeline's phases belong."""
    return list(dict.fromkeys(_PHASE_OF.get(name, PHASES[3]) for name in names))


def _extent(experiment: Experiment, cycles: int) -> str:
    return f"the window {experiment.setup.window}, {counted(cycles, 'cycle')}"


def run_coverage(experiment: Experiment, secrets: Sequence[str], cycles: int) -> Coverage:
    """That of a test of `secrets` in so many cycles of a driver's run."""
    whole = experiment.setup.window.is_whole
    left_out = experiment.subject.left_out | ({} if whole else {"the other cycles": _OUTSIDE})
    phase = "PRF calls of FORS and WOTS+" if experiment.is_of_one_call else "the driver's run"
    return Coverage(secrets, [phase], _extent(experiment, cycles), 1.0 if whole else None, left_out)


def window_coverage(
    experiment: Experiment, timeline: Timeline | None, secrets: Sequence[str], cycles: int, why: str
) -> Coverage:
    """That of a test of `secrets` in so many cycles. `why` says why a signer's others are left out."""
    if experiment.is_of_one_call or not experiment.signs:
        return run_coverage(experiment, secrets, cycles)
    extent = _extent(experiment, cycles)
    left_out = experiment.subject.left_out | {name: why for name in SECRETS if name not in secrets}
    if timeline is None:
        return Coverage(
            secrets, (), extent, None, left_out | {"the phases": "the lab cannot see into the target"}
        )
    phases = phases_of(phase.name for phase in timeline.phases)
    calls, whole_calls = len(timeline.calls), signing_hash_calls(experiment.parameter_set)
    left_out |= {name: _OUTSIDE for name in PHASES if name not in (*phases, *left_out)}
    if not calls:
        return Coverage(secrets, phases, extent, None, left_out)
    extent += f", with {calls:,} of a signature's {max(calls, whole_calls):,} hash calls"
    extent += "" if experiment.parameter_set.standard else f" in {experiment.parameter_set.name}"
    return Coverage(secrets, phases, extent, min(1.0, calls / whole_calls), left_out)
