"""Fault injection into SLH-DSA signing, the grading of its outcomes, and forgery from them."""

from slhlab.faults.collisions import KeyCollisions
from slhlab.faults.countermeasures import COUNTERMEASURES, sign_guarded
from slhlab.faults.forgery import FaultedSigner, Forgery, forge
from slhlab.faults.grading import Grade, Grader, Outcome, Reuse, WotsKey, fault_free_signer
from slhlab.faults.source import Cost, FaultSource, Injection, Injector, Replay, Request, Survey
from slhlab.faults.sources.hash_level import HashSource, HashTarget
from slhlab.faults.sources.levels import make_sources
from slhlab.faults.sources.rtl_level import BootSource, RtlSource

__all__ = [
    "COUNTERMEASURES",
    "BootSource",
    "Cost",
    "FaultSource",
    "FaultedSigner",
    "Forgery",
    "Grade",
    "Grader",
    "HashSource",
    "HashTarget",
    "Injection",
    "Injector",
    "KeyCollisions",
    "Outcome",
    "Replay",
    "Request",
    "Reuse",
    "RtlSource",
    "Survey",
    "WotsKey",
    "fault_free_signer",
    "forge",
    "make_sources",
    "sign_guarded",
]
