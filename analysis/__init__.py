"""The statistics of a leakage test, on plain arrays from any source."""

from slhlab.analysis.statistics.planning import plan
from slhlab.analysis.statistics.thresholds import critical_value
from slhlab.analysis.statistics.ttest import TTest

__all__ = ["TTest", "critical_value", "plan"]
