"""Experiments, the inputs of their traces, and the devices that make the traces."""

from slhlab.capture.device import Backend, Batch, Device
from slhlab.capture.experiment import Experiment
from slhlab.capture.preparing import Preparation, Prepared
from slhlab.capture.schedule import Schedule
from slhlab.capture.source import Source
from slhlab.targets.inputs import TraceInput

__all__ = ["Backend", "Device", "Experiment", "Source"]
