"""Trace sets: our own store, and readers and writers for the files of other tools."""

from slhlab.traces._base import Signals, TraceSet
from slhlab.traces._convert import convert
from slhlab.traces._labels import load_labels
from slhlab.traces._open import open_traces
from slhlab.traces._quality import QualityCheck, check_quality
from slhlab.traces._store import StoreWriter

__all__ = ["StoreWriter", "check_quality", "convert", "load_labels", "open_traces"]
