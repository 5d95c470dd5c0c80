"""Names the cause of each leak: the hash call, the firmware's line, and the registers that carry it."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from slhlab.analysis.statistics.verdict import Assessment, Leak
from slhlab.campaign.carriers import Carriers, find_carriers
from slhlab.campaign.method import Partition
from slhlab.campaign.origin import Origin
from slhlab.sim.timeline import Timeline, describe_address

_MOST_REGISTERS = 8
# The groups that an instruction writes, and how many cycles after it was in the execute stage.
_WRITTEN_BY_THE_CORE = {"cpu": 0, "cpu.regfile": 1, "ram": 0, "bus": 0, "hash": 0}


def locate(origin: Origin, samples: Sequence[int]) -> list[dict[str, Any]]:
    """What the target does at each of these samples."""
    timeline = origin.timeline
    if not (timeline and samples):
        return [{} for _ in samples]
    cycles = [sample // origin.samples_per_cycle for sample in samples]
    rounds, places = timeline.keccak_rounds(cycles), []
    for sample, cycle in zip(samples, cycles, strict=True):
        call = timeline.latest_call(cycle)
        operation = call and {
            "function": call.function,
            "address": call.address and describe_address(call.address),
            "keccak_round": rounds.get(cycle),
            "under_way": cycle < call.stop,
        }
        places.append(
            {
                "cycle": origin.cycle(sample),
                "phase": timeline.phase_at(cycle),
                "operation": operation,
                "firmware": _instruction(timeline, cycle),
            }
        )
    return places


def attribute(assessment: Assessment, origin: Origin, partition: Partition | None) -> None:
    """Fill in the details of the leaks. Registers are named only where the traces were simulated."""
    leaks = assessment.leaks
    if not (leaks and origin.timeline):
        return
    rate, carriers = origin.samples_per_cycle, []
    if partition and origin.simulated and origin.own_classes:
        carriers = find_carriers(assessment, origin, partition)
    # Behind a filter or a jittering clock, the simulation knows the cycle better than the peak does.
    samples = [each.cycle * rate for each in carriers] or [leak.peak for leak in leaks]
    for leak, place in zip(leaks, locate(origin, samples), strict=True):
        span = {"first_cycle": origin.cycle(leak.start), "last_cycle": origin.cycle(leak.stop - 1)}
        leak.details = {"cycle": place["cycle"]} | span | place | leak.details
    for leak, sample, found in zip_longest(leaks, samples, carriers):
        if found:
            leak.details["register_groups"] = [each._asdict() for each in found.groups]
            leak.details["registers"] = [each._asdict() for each in found.registers[:_MOST_REGISTERS]]
            leak.details["attribution_traces"] = found.n_traces
        if leak.details.get("registers"):
            _blame(leak, origin, sample // rate, found)


def _blame(leak: Leak, origin: Origin, cycle: int, found: Carriers | None) -> None:
    """If the core wrote the leaking register, name that instruction, and the one whose value it replaced."""
    timeline, experiment = origin.timeline, origin.experiment
    assert timeline and experiment
    name = leak.details["registers"][0]["name"]
    register = next(r for r in timeline.recorder.registers if name == r.name or name.startswith(f"{r.name}["))
    delay = _WRITTEN_BY_THE_CORE.get(register.group)
    if delay is None or cycle < delay:
        return
    leak.details["firmware"] = _instruction(timeline, cycle - delay)
    if not found or experiment.leakage_model.counts != "toggles":
        return
    leak.details["firmware"]["overwrites"] = None
    if found.written is not None and found.written >= delay:
        leak.details["firmware"]["overwrites"] = _instruction(timeline, found.written - delay)


def _instruction(timeline: Timeline, cycle: int) -> dict[str, Any]:
    source = timeline.source_at(cycle)
    return {
        "function": source.function,
        "file": source.file,
        "line": source.line,
        "inlined_in": list(source.callers),
        "pc": int(timeline.program_counters[cycle]),
    }
