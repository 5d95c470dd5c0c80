"""Tables that set each figure of the SLotH paper beside ours, and say whether the two agree."""

from slhlab.paper.reproduce.faults import compare_faults
from slhlab.paper.reproduce.hardware import (
    compare_area,
    compare_cycles,
    compare_hash_calls,
    compare_memory,
    count_cycles,
)
from slhlab.paper.reproduce.leakage import compare_figure_5, compare_figure_6, compare_figure_7

__all__ = [
    "compare_area",
    "compare_cycles",
    "compare_faults",
    "compare_figure_5",
    "compare_figure_6",
    "compare_figure_7",
    "compare_hash_calls",
    "compare_memory",
    "count_cycles",
]
