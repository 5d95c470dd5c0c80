"""Key recovery on stored sets: profiling a target, the attack, and its report."""

from slhlab.evaluate.recovery.attack import recover
from slhlab.evaluate.recovery.result import RecoveryResult

__all__ = ["RecoveryResult", "recover"]
