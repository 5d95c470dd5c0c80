"""Several results in one table, a stored run, and a look at raw traces."""

from collections.abc import Mapping
from itertools import cycle

from slhlab.analysis.charts import COLOURS
from slhlab.analysis.figures import Growth, embed, legend, new_figure, plot_growth
from slhlab.analysis.statistics.planning import TracePlan
from slhlab.evaluate.leakage.result import TvlaResult
from slhlab.faults.forgery import Forgery
from slhlab.paper.reproduce.leakage import origin_of, t_plot
from slhlab.paper.stored import load_stored
from slhlab.report.page import Badge, Figure, Section, Table, Text
from slhlab.traces import TraceSet

_SAMPLES_SHOWN = 2000


def side_by_side(results: Mapping[str, TvlaResult]) -> Section:
    """The verdicts with their doubts and warnings, and how each run's largest |t| grew."""
    rows = [
        [name, result.verdict.badge, found.n_traces, found.max_abs_t, found.critical_value]
        for name, result in results.items()
        for found in [result.assessment]
    ]
    remarks = [
        Text(f"{name}, {kind}: {text}.")
        for name, result in results.items()
        for kind, texts in (("why it has no verdict", result.doubts), ("a warning", result.warnings))
        for text in texts
    ]
    remarks += [
        Text(f"{name}: {result.summary}")
        for name, result in results.items()
        if result.leaks and not result.assessment.leaks
    ]
    growth = plot_growth([Growth(name, result.growth) for name, result in results.items()])
    caption = "A leak grows with the traces, while chance stays level. Critical values are dashed."
    table = Table(["Run", "Verdict", "Traces", "Largest |t|", "Critical value"], rows)
    simulated = all(result.provenance.simulated for result in results.values())
    return Section("Simulated runs" if simulated else "Runs", [table, *remarks, embed(growth, caption)])


def stored_run(name: str) -> Section:
    """A run that ships with slhlab, labelled with its command and its true size."""
    run = load_stored(name)
    return Section(f"A stored run of {run.n_traces:,} traces", [t_plot(run), Text(str(origin_of(run)))])


def plans(named: Mapping[str, TracePlan]) -> Table:
    """A table of the results of `analysis.plan`, each under its name."""
    rows = [
        [name, p.n_samples, p.traces, p.effect, p.critical_value, f"{p.power:.0%}"]
        for name, p in named.items()
    ]
    return Table(["Test", "Samples", "Traces", "Effect", "Critical value", "Power"], rows)


def forgeries(named: Mapping[str, Forgery]) -> Table:
    """A table of the results of `faults.forge`, each under the name of its countermeasure."""
    rows = [
        [
            name,
            f.queries,
            f.released,
            f.trees,
            Badge("Forged", "bad") if f.signature else Badge("Not forged", "good"),
        ]
        for name, f in named.items()
    ]
    header = ["Countermeasure", "Faulted queries", "Signatures released", "Trees built", "Outcome"]
    return Table(header, rows, "The faults are simulated. A forgery counts only if it verifies.")


def first_traces(traces: TraceSet, samples: slice | None = None, count: int = 4) -> Figure:
    """The first traces of a set, one over the other. By default, their first samples."""
    samples = samples or slice(0, min(traces.n_samples, _SAMPLES_SHOWN))
    canvas, axes = new_figure("Sample", "Value", 2.6)
    rows = traces.read(0, min(count, traces.n_traces), samples)
    for (index, row), colour in zip(enumerate(rows), cycle(COLOURS)):
        axes.plot(range(traces.n_samples)[samples], row, color=colour, linewidth=0.8, label=f"trace {index}")
    axes.margins(x=0.005)
    legend(axes)
    return embed(canvas, f"{traces.path.name}: {traces.n_traces:,} traces of {traces.n_samples:,} samples.")
