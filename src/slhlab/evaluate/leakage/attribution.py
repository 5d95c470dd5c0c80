"""Names the cause of each leak: the hash call, the firmware's line, and the registers that carry it."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from slhlab.analysis.statistics.verdict import Assessment, Leak
from slhlab.catalog.leakage_models import TOGGLES
from slhlab.evaluate.leakage.leaking_registers import LeakingRegisters, find_leaking_registers
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Partition
from slhlab.evaluate.leakage.nets import name_nets
from slhlab.runner.workers import Execution

_MOST_REGISTERS = 8


def locate(measurement: Measurement, samples: Sequence[int]) -> list[dict[str, Any]]:
    """What the target does at each of these samples."""
    if not (measurement.timeline and samples):
        return [{} for _ in samples]
    places = measurement.timeline.locate([sample // measurement.samples_per_cycle for sample in samples])
    return [
        {"cycle": measurement.cycle(sample)} | place for sample, place in zip(samples, places, strict=True)
    ]


def attribute(
    assessment: Assessment, measurement: Measurement, partition: Partition | None, execution: Execution
) -> None:
    """Fill in the details of the leaks. Registers are named only where the traces were simulated."""
    leaks = assessment.leaks
    if not (leaks and measurement.inspector):
        return
    rate, registers = measurement.samples_per_cycle, []
    if partition and measurement.provenance.simulated and measurement.own_classes:
        if measurement.experiment and measurement.experiment.leakage_model.on_gates:
            name_nets(assessment, measurement.experiment, partition, rate)
        else:
            registers = find_leaking_registers(assessment, measurement, partition, execution)
    # Behind a filter or a jittering clock, the simulation knows the cycle better than the peak does.
    samples = [each.cycle * rate for each in registers] or [leak.peak for leak in leaks]
    for leak, place in zip(leaks, locate(measurement, samples), strict=True):
        span = {"first_cycle": measurement.cycle(leak.start), "last_cycle": measurement.cycle(leak.stop - 1)}
        leak.details = {"cycle": place["cycle"]} | span | place | leak.details
    for leak, sample, found in zip_longest(leaks, samples, registers):
        if found:
            leak.details["register_groups"] = [each._asdict() for each in found.groups]
            leak.details["registers"] = [each._asdict() for each in found.registers[:_MOST_REGISTERS]]
            leak.details["attribution_traces"] = found.n_traces
        if leak.details.get("registers"):
            _blame(leak, measurement, sample // rate, found)


def _blame(leak: Leak, measurement: Measurement, cycle: int, found: LeakingRegisters | None) -> None:
    """If an instruction wrote the leaking register, name it, and the one whose value it replaced."""
    inspector, experiment = measurement.inspector, measurement.experiment
    assert inspector and experiment
    name = leak.details["registers"][0]["name"]
    register = next(r for r in inspector.registers if name == r.name or name.startswith(f"{r.name}["))
    if not (writer := inspector.timeline.instruction(cycle, register)):
        return
    leak.details["firmware"] = writer
    if found and experiment.leakage_model.counts is TOGGLES:
        earlier = found.written
        writer["overwrites"] = None if earlier is None else inspector.timeline.instruction(earlier, register)
