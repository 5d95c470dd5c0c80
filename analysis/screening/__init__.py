"""Looks for the faults of a measurement that would make a verdict wrong."""

from slhlab.analysis.screening.aligner import Aligner
from slhlab.analysis.screening.defects import Defect
from slhlab.analysis.screening.outliers import Outlier
from slhlab.analysis.screening.screen import Screen, find_outliers
from slhlab.analysis.screening.survey import Sample

__all__ = ["Aligner", "Defect", "Outlier", "Sample", "Screen", "find_outliers"]
