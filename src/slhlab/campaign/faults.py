"""Fault sweeps: many injections, in parallel and resumable, with a report; and a device's signatures."""

from slhlab.evaluate.signatures import SignatureCheck
from slhlab.faults.sweep.counts import Counts
from slhlab.faults.sweep.result import SweepResult
from slhlab.faults.sweep.rows import replay_row
from slhlab.faults.sweep.run import sweep
from slhlab.slhdsa.form import MessageForm

__all__ = ["Counts", "MessageForm", "SignatureCheck", "SweepResult", "replay_row", "sweep"]
