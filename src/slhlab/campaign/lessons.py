"""The tables and plots of the notebooks. Each shows itself in Jupyter."""

from slhlab.faults.grading import signed_digits
from slhlab.paper.lessons.chance import false_alarms, noise_t, power, thresholds
from slhlab.paper.lessons.folders import Folders, example
from slhlab.paper.lessons.runs import first_traces, forgeries, plans, side_by_side, stored_run
from slhlab.paper.lessons.tour import call_map, parameter_sets, secret_flow

__all__ = [
    "Folders",
    "call_map",
    "example",
    "false_alarms",
    "first_traces",
    "forgeries",
    "noise_t",
    "parameter_sets",
    "plans",
    "power",
    "secret_flow",
    "side_by_side",
    "signed_digits",
    "stored_run",
    "thresholds",
]
