"""Fault sweeps, and the grading of the signatures that a glitched device released."""

from slhlab.evaluate.faults import sweep
from slhlab.evaluate.signatures import SignatureCheck

__all__ = ["SignatureCheck", "sweep"]
