"""Key recovery on a target: the lab captures the traces of a fresh key, and attacks them."""

from dataclasses import dataclass, replace
from pathlib import Path

from slhlab import slhdsa
from slhlab.capture import Experiment
from slhlab.capture.recording import capture
from slhlab.evaluate.check import Check, Cost
from slhlab.evaluate.recovery.attack import USUAL_SECONDS, RecoveryCheck
from slhlab.evaluate.recovery.result import RecoveryResult
from slhlab.runner.workers import Execution
from slhlab.targets.capabilities import Registers, require_standard
from slhlab.targets.faulting import Draws


@dataclass(frozen=True)
class FreshKeyCheck(Check[RecoveryResult]):
    """The key follows from the seed, so that the run repeats. The attack is never given it."""

    experiment: Experiment

    def plan(self) -> Cost:
        require_standard(self.experiment.subject)
        if not self.experiment.on_the_bench:
            self.experiment.subject.get(Registers)  # to place the calls in the simulated profile
        return Cost(USUAL_SECONDS, f"one fresh key, {self.experiment.n_traces:,} traces")

    def _run(self, out: Path, execution: Execution) -> RecoveryResult:
        self.plan()
        base, params, profile = self.experiment, self.experiment.parameter_set, None
        key = slhdsa.keygen(params, Draws(base.seed, "evaluation").take(3 * params.n))
        victim = capture(replace(base, schedule="one-key", key=key), out / "victim.zarr", execution).path
        if base.on_the_bench:
            profile = capture(replace(base, schedule="profile"), out / "profile.zarr", execution).path
        return RecoveryCheck(victim, profile, trials=0, target=base.subject).run(out)
