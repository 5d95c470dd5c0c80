"""Statistics, plots and reports. Everything here takes arrays, wherever they came from."""

from slhlab.analysis.alignment import elastic_shifts, shifted, static_shifts
from slhlab.analysis.statistics.bivariate import BivariateTTest
from slhlab.analysis.statistics.planning import TracePlan, plan
from slhlab.analysis.statistics.thresholds import critical_value
from slhlab.analysis.statistics.ttest import TTest
from slhlab.analysis.statistics.verdict import Assessment, Leak, assess

__all__ = [
    "Assessment",
    "BivariateTTest",
    "Leak",
    "TTest",
    "TracePlan",
    "assess",
    "critical_value",
    "elastic_shifts",
    "plan",
    "shifted",
    "static_shifts",
]
