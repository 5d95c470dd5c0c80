"""Statistics, plots and reports. Everything here takes arrays, wherever they came from."""

from slhlab.analysis.statistics.planning import plan
from slhlab.analysis.statistics.thresholds import critical_value
from slhlab.analysis.statistics.ttest import TTest

__all__ = ["TTest", "critical_value", "plan"]
