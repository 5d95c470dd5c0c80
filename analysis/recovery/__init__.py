"""Recovery of SK.seed from PRF calls: arrays in, candidates out."""

from slhlab.analysis.recovery.calls import Calls
from slhlab.analysis.recovery.grading import Grade
from slhlab.analysis.recovery.profiling import fit_template
from slhlab.analysis.recovery.search import Attempt, Evidence, Search
from slhlab.analysis.recovery.template import Template
