"""Finds the nets behind each leak of a gate-level model: traces are made again, with a t-test on each net."""

from collections import Counter

import numpy as np

from slhlab._progress import progress
from slhlab.analysis import critical_value
from slhlab.analysis.statistics.verdict import Assessment
from slhlab.capture import Experiment, Schedule
from slhlab.evaluate.leakage.method import Partition
from slhlab.sim.gates.engine import LANES

_MOST_LEAKS = 16
_MOST_TRACES = 16 * LANES
_MOST_CYCLES = 200_000  # of a batch, in all
_MOST_NAMES = 8
_ALPHA = 1e-3  # of naming a net that carries nothing, for each leak


def name_nets(assessment: Assessment, experiment: Experiment, partition: Partition, rate: int) -> None:
    """Add `nets` and `rtl_lines` to the details of the strongest leaks.

    A sum of nets may leak where none does.
    """
    power, schedule = experiment.gate_power(), Schedule(experiment)
    netlist, cycles = (
        power.bench.netlist,
        {i: leak.peak // rate for i, leak in enumerate(assessment.leaks[:_MOST_LEAKS])},
    )
    batches = max(1, _MOST_CYCLES // (power.bench.window.start + max(cycles.values()) + 1000))
    n_traces = min(assessment.n_traces, _MOST_TRACES, batches * LANES)
    sums = {i: np.zeros((netlist.n_nets, 2, 2)) for i in cycles}
    counts = {i: np.zeros(2) for i in cycles}
    with progress("attributing, traces", n_traces) as advance:
        for first in range(0, n_traces, LANES):
            inputs = [schedule[index] for index in range(first, min(n_traces, first + LANES))]
            classes = dict(zip(cycles, partition(inputs, cycles), strict=True))
            # Leaks with the same classes share a run.
            while classes:
                labels = next(iter(classes.values()))
                alike = {cycles[i]: i for i in classes if np.array_equal(classes[i], labels)}
                power.by_net(inputs, labels, {cycle: sums[i] for cycle, i in alike.items()})
                for i in alike.values():
                    counts[i] += np.bincount(classes.pop(i) + 1, minlength=3)[1:]
            advance(len(inputs))
    for i, n in counts.items():
        if n.min() < 5:
            continue
        mean = sums[i][:, :, 0] / n
        error = np.sqrt(((sums[i][:, :, 1] / n - mean**2).clip(0) / (n - 1)).sum(axis=1))
        difference = mean[:, 0] - mean[:, 1]
        t = np.divide(
            difference, error, out=np.where(difference, np.copysign(np.inf, difference), 0), where=error > 0
        )
        over = np.flatnonzero(np.abs(t) > critical_value(netlist.n_nets, (int(n[0]), int(n[1])), _ALPHA, 1))
        over = over[np.argsort(-np.abs(t[over]), kind="stable")]
        lines = Counter(filter(None, map(netlist.line, over.tolist())))
        assessment.leaks[i].details |= {
            "nets": [
                {
                    "name": netlist.name(net),
                    "line": netlist.line(net) or None,
                    "t": float(t[net]),
                    "difference": float(difference[net]),
                }
                for net in over[:_MOST_NAMES].tolist()
            ],
            "n_nets": len(over),
            "rtl_lines": [{"line": line, "nets": number} for line, number in lines.most_common(_MOST_NAMES)],
            "attribution_traces": int(n.sum()),
        }
