"""Runs the probing test as a campaign whose items are cycles."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from slhlab._progress import show_step
from slhlab._settings import choose
from slhlab.analysis.statistics.thresholds import ALPHA
from slhlab.capture import Experiment, Schedule
from slhlab.errors import InputError, Unavailable
from slhlab.evaluate.check import Cost, StatisticalCheck
from slhlab.evaluate.probing.result import Probing, Tally
from slhlab.evaluate.probing.tools import ProbingTools
from slhlab.report.coverage import SECRETS
from slhlab.report.result import Result, leak_verdict
from slhlab.runner.budget import INTERPRETER_BYTES, Estimate
from slhlab.runner.folder import OutputFolder
from slhlab.runner.loop import even_shards, run_campaign
from slhlab.runner.workers import Advance, Execution, WorkerResources
from slhlab.sim.gates.engine import LANES
from slhlab.sim.gates.prober import MODELS, ProbedCycles, Test
from slhlab.sim.gates.proofs import Proofs
from slhlab.targets.capabilities import Gates
from slhlab.targets.inputs import SPLIT_BYTES, TraceInput
from slhlab.targets.window import Window

_STEP = 2 * LANES
_USUAL_TRACES = {True: 65_536, False: 16_384}  # by whether the design is small
_TABLE_BITS = {True: 20, False: 16}  # by whether it is tiny
_SMALL, _TINY = 1 << 17, 1 << 11  # bits of storage and ports, times cycles
_MOST_TRACES = 1 << 24
_MOST_CYCLES = 200_000
_USUAL_SECONDS = 200
_MOST_PAIRS = 1 << 31
_SHARDS_EACH = {True: 3, False: 1}  # for a worker, by whether it is cheap that each simulates from the start
_CHEAP_TO_SIMULATE = 10**8  # gates times cycles
_SECONDS_A_PROBE = 1e-5, 1e-9  # and for each of its traces. Roughly, as they vary tenfold with the cone


def _open_tools(experiment: Experiment, window: Window) -> ProbingTools:
    """The fixed class has the experiment's fixed key and, in a signer, a fixed SK.prf. All else is held."""
    schedule, bench = (
        Schedule(experiment),
        experiment.subject.get(Gates).gates(replace(experiment.setup, window=window)),
    )
    if len(bench.window) > _MOST_CYCLES:
        raise InputError(f"at most {_MOST_CYCLES:,} cycles can be probed: choose a shorter window")
    fixed = bench.for_probing(schedule.varied(0, None, 0))
    n = len(fixed.sk_seed)

    def given(index: int, is_random: bool, masks: bool) -> TraceInput:
        """Its number is -1, since answers need not be right while public values are held."""
        stream = hashlib.shake_128(b"slhlab probing 1/%d/%d" % (experiment.seed, index))
        drawn = stream.digest(SPLIT_BYTES + 2 * n)
        secrets = (drawn[-2 * n : -n], drawn[-n:]) if is_random else (fixed.sk_seed, fixed.sk_prf)
        load = experiment.subject.key_load(*secrets, fixed.pk_seed, fixed.pk_root, drawn[:SPLIT_BYTES], masks)
        return TraceInput(-1, is_random, *secrets, *fixed[4:8], load, 0, fixed.address)

    return ProbingTools(bench, cache(given), experiment.masks, schedule.samples())


@dataclass(frozen=True)
class _Job:
    experiment: Experiment
    window: Window
    test: Test | None = None
    proofs: Proofs | None = None

    @contextmanager
    def open(self) -> Iterator[ProbingTools]:
        yield _open_tools(self.experiment, self.window)

    def run(self, tools: ProbingTools, indices: range, advance: Advance) -> ProbedCycles:
        assert self.test and self.proofs
        return tools.probe(self.test, self.proofs, self.test.active[indices.start : indices.stop], advance)


@dataclass(frozen=True)
class ProbingCheck(StatisticalCheck[Result]):
    """Probes every net of the experiment's target in every cycle, with its public inputs held fixed.

    Unless the experiment names them, the number of traces and the window follow from the design: all of a
    user's RTL, and on `masked` two key loads and a short signature up to its first WOTS+ chain. `sized` and
    `usual_window` take those even where it does name them.
    """

    experiment: Experiment
    model: str = MODELS[0]
    order: int = 1
    alpha: float = ALPHA
    sized: bool = False
    usual_window: bool = False

    def __post_init__(self) -> None:
        choose("probing model", self.model, MODELS)
        choose("probing order", self.order, (1, 2))
        if not 0 < self.alpha < 1:
            raise InputError(f"alpha must lie between 0 and 1, not {self.alpha}")
        if self.experiment.n_traces > _MOST_TRACES:
            raise InputError(f"probing takes at most {_MOST_TRACES:,} traces")
        if self.experiment.schedule != "fixed-vs-random" or self.experiment.noise or self.experiment.leakage:
            raise InputError(
                "probing compares a fixed secret with random ones, without noise or a leakage model"
            )

    def plan(self) -> Cost:
        self.experiment.subject.get(Gates)
        if self.experiment.on_the_bench:
            raise Unavailable("it needs a simulated netlist")
        return Cost(_USUAL_SECONDS, f"order {self.order}, {self.model.replace('+', ' and ')}")

    def _run(self, out: Path, execution: Execution) -> Result:
        self.plan()
        experiment, target, tally = self.experiment, self.experiment.subject, Tally()
        window = (
            target.get(Gates).probed
            if self.usual_window or not experiment.window
            else experiment.setup.window
        )
        with closing(WorkerResources(_Job(experiment, window).open)) as resources:
            with resources.borrow() as tools:
                test = self._plan(tools)
            settings = {
                key: value
                for key, value in Schedule(experiment).settings().items()
                if key not in ("schedule", "noise")
            }
            settings |= {"window": str(window), "model": self.model, "order": self.order}
            settings |= {"traces": test.traces, "alpha": self.alpha}
            settings |= {"ideal_generator": list(tools.bench.ideal)} if tools.bench.ideal else {}
            with OutputFolder(out, "probe", settings | target.identity()) as folder:
                Tally.drop_outdated(folder)
                with resources.borrow() as tools:
                    exposures = tools.exposures()
                    test, proofs = tools.prove(test, target.masked)
                execution = self._state_the_cost(test, proofs, tools, execution, folder.done, out)
                each = _SHARDS_EACH[len(tools.bench.netlist.gates) * test.n_cycles < _CHEAP_TO_SIMULATE]
                shards = even_shards(-(-len(test.active) // (each * execution.threads)))
                job = _Job(experiment, window, test, proofs)
                run_campaign(
                    job, tally, shards, len(test.active), folder, execution, "cycles", resources=resources
                )
                with resources.borrow() as tools:
                    control = tools.control(test) if target.masked and experiment.masks else None
                    found = Probing(test, tools.bench, proofs, tally, exposures, control)
                doubts, leaks = found.doubts(), bool(found.leaks)
                secrets = (
                    SECRETS[: None if tools.bench.probes_chains else 2]
                    if experiment.signs and not experiment.is_of_one_call
                    else target.secrets
                )
                result = Result(
                    title=f"Probing of {experiment.label}, {self.model}, order {self.order}",
                    verdict=leak_verdict(leaks, doubts),
                    summary=found.summary(bool(doubts)),
                    coverage=found.coverage(secrets, str(window)),
                    provenance=target.provenance(yosys=tools.bench.netlist.yosys),
                    settings=settings,
                    findings=[found],
                    facts=found.facts(),
                    doubts=[] if leaks else doubts,
                    warnings=[*target.cautions(experiment.setup), *(map(str, doubts) if leaks else ())],
                )
                if not test.active:
                    folder.save()
                result.write(out)
        return result

    def _plan(self, tools: ProbingTools) -> Test:
        active, netlist = tools.active(self.experiment.masks), tools.bench.netlist
        size = (len(netlist.sinks) + netlist.n_sources) * len(active)
        size = math.comb(size + self.order - 1, self.order)
        traces = (not self.sized and self.experiment.traces) or _USUAL_TRACES[size < _SMALL]
        bits, cycles = _TABLE_BITS[size < _TINY], len(tools.bench.window) + 1
        test = Test(
            self.model, self.order, -(-traces // _STEP) * _STEP, self.alpha, cycles, active, bits, bits
        )
        probes = test.most_probes(netlist)
        if self.order == 2 and probes > _MOST_PAIRS:
            raise InputError(
                f"second order would take up to {probes:,} pairs of probes, and the limit is "
                f"{_MOST_PAIRS:,}: choose a shorter window, or test a part of the design"
            )
        return test

    @staticmethod
    def _state_the_cost(
        test: Test, proofs: Proofs, tools: ProbingTools, execution: Execution, done: int, out: Path
    ) -> Execution:
        if not test.active:
            return execution
        netlist = tools.bench.netlist
        each = test.memory_bytes(netlist) + 1000 * test.traces
        if execution.workers is None and not execution.scheduler:
            execution = replace(execution, workers=max(1, min(execution.threads, (16 << 30) // each)))
        threads = 1 if execution.scheduler else execution.threads
        proved = proofs.counts["idle"] + proofs.counts["linear"] if test.order == 1 else 0
        probes = (
            min(test.most_probes(netlist), test.n_probes(netlist) - proved)
            if proved
            else test.most_probes(netlist)
        )
        probes = probes * (len(test.active) - done) // len(test.active)
        seconds = probes * (_SECONDS_A_PROBE[0] + _SECONDS_A_PROBE[1] * test.traces) / threads
        estimate = Estimate(seconds, INTERPRETER_BYTES + threads * each, 1 << 20)
        estimate.check(out)
        show_step(
            f"Testing up to {probes:,} {'probes' if test.order == 1 else 'pairs of probes'} in "
            f"{len(netlist.gates):,} gates, with {test.traces:,} traces: up to about {estimate}"
        )
        return execution
