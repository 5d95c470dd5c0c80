"""Fault injection into SLH-DSA signing, the grading of its outcomes, and forgery from them."""

from slhlab.faults.forgery import forge
from slhlab.faults.hash_level import HashSource, HashTarget
from slhlab.faults.levels import make_sources
from slhlab.faults.victims import FaultedSigner
from slhlab.targets.faulting import Request

__all__ = ["FaultedSigner", "HashSource", "HashTarget", "Request", "forge", "make_sources"]
