"""The functions that do what the commands do. Each writes its result into a folder, and returns it."""

from slhlab.capture.aligning import align
from slhlab.capture.recording import capture
from slhlab.evaluate.evaluation.plan import Claims, Plan
from slhlab.evaluate.evaluation.run import evaluate
from slhlab.evaluate.leakage.check import tvla, tvla_on_set
from slhlab.evaluate.leakage.flip_flops import FlipFlopTest
from slhlab.evaluate.leakage.pairs import BivariateTest
from slhlab.evaluate.leakage.several_keys import tvla_with_keys
from slhlab.evaluate.leakage.specific import SpecificTest
from slhlab.evaluate.probing.check import ProbingCheck
from slhlab.evaluate.recovery.attack import recover
from slhlab.evaluate.timing import TimingCheck
from slhlab.runner.workers import Execution

__all__ = [
    "BivariateTest",
    "Claims",
    "Execution",
    "FlipFlopTest",
    "Plan",
    "ProbingCheck",
    "SpecificTest",
    "TimingCheck",
    "align",
    "capture",
    "evaluate",
    "recover",
    "tvla",
    "tvla_on_set",
    "tvla_with_keys",
]
