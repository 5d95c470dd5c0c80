"""The tables and plots of the notebooks. Each shows itself in Jupyter, and fits into a report."""

from slhlab.paper.lessons import (
    Folders,
    call_map,
    example,
    false_alarms,
    first_traces,
    forgeries,
    noise_t,
    parameter_sets,
    plans,
    power,
    secret_flow,
    side_by_side,
    signed_digits,
    stored_run,
    thresholds,
)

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
