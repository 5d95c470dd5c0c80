"""Campaigns join a source of traces or faults to an analysis: shards, workers and resuming."""

from slhlab.capture.aligning import AlignResult, align
from slhlab.capture.experiment_file import load_experiment
from slhlab.capture.recording import CaptureResult, capture
from slhlab.capture.waveform import dump_waveform
from slhlab.evaluate.demo import demo
from slhlab.evaluate.evaluation.plan import Claims, Plan
from slhlab.evaluate.evaluation.run import evaluate
from slhlab.evaluate.leakage.check import tvla, tvla_on_set
from slhlab.evaluate.leakage.flip_flops import FlipFlopTest
from slhlab.evaluate.leakage.pairs import BivariateTest
from slhlab.evaluate.leakage.result import TvlaResult
from slhlab.evaluate.leakage.several_keys import tvla_with_keys
from slhlab.evaluate.leakage.specific import SpecificTest
from slhlab.evaluate.probing.check import ProbingCheck
from slhlab.evaluate.recovery import RecoveryResult, recover
from slhlab.evaluate.timing import TimingCheck
from slhlab.runner.workers import Execution

__all__ = [
    "AlignResult",
    "BivariateTest",
    "CaptureResult",
    "Claims",
    "Execution",
    "FlipFlopTest",
    "Plan",
    "ProbingCheck",
    "RecoveryResult",
    "SpecificTest",
    "TimingCheck",
    "TvlaResult",
    "align",
    "capture",
    "demo",
    "dump_waveform",
    "evaluate",
    "load_experiment",
    "recover",
    "tvla",
    "tvla_on_set",
    "tvla_with_keys",
]
