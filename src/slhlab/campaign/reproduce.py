"""Sets each published figure beside ours. Every mark follows from the results, by the rule of its table."""

from slhlab.paper.reproduce import (
    Comparison,
    Comparisons,
    Mark,
    Reproduction,
    compare_area,
    compare_cycles,
    compare_faults,
    compare_figure_5,
    compare_figure_6,
    compare_figure_7,
    compare_hash_calls,
    compare_memory,
    count_cycles,
    reproduce,
)

__all__ = [
    "Comparison",
    "Comparisons",
    "Mark",
    "Reproduction",
    "compare_area",
    "compare_cycles",
    "compare_faults",
    "compare_figure_5",
    "compare_figure_6",
    "compare_figure_7",
    "compare_hash_calls",
    "compare_memory",
    "count_cycles",
    "reproduce",
]
