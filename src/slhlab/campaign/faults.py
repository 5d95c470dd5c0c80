"""Fault sweeps: many injections, in parallel and resumable, with a CSV file and a report."""

from slhlab.faults.sweep.counts import Counts
from slhlab.faults.sweep.result import SweepResult
from slhlab.faults.sweep.rows import replay_row
from slhlab.faults.sweep.run import sweep

__all__ = ["Counts", "SweepResult", "replay_row", "sweep"]
