"""Runs the probing test as a campaign whose items are cycles."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from slhlab._progress import note
from slhlab._settings import choose
from slhlab.analysis.statistics.thresholds import ALPHA
from slhlab.capture import Experiment, Schedule
from slhlab.errors import InputError, Unavailable
from slhlab.evaluate.check import Cost, StatisticalCheck
from slhlab.evaluate.probing.result import Probing, Tally
from slhlab.report.coverage import SECRETS
from slhlab.report.result import Result, leak_verdict
from slhlab.runner.budget import INTERPRETER_BYTES, Estimate
from slhlab.runner.folder import OutputFolder
from slhlab.runner.loop import even_shards, run_campaign
from slhlab.runner.workers import Advance, Execution, WorkerResources
from slhlab.sim.gates.engine import LANES, Recording
from slhlab.sim.gates.prober import GUIDES, MODELS, ProbedCycles, Test, probe
from slhlab.targets.capabilities import Gates
from slhlab.targets.inputs import SPLIT_BYTES, TraceInput
from slhlab.targets.window import Window

_STEP = 2 * LANES
_USUAL_TRACES = {True: 65_536, False: 16_384}  # by whether the design is small
_SMALL = 1 << 17  # probes
_MOST_TRACES = 1 << 24
_MOST_CYCLES = 200_000
_USUAL_SECONDS = 200
_MOST_PAIRS = 1 << 31
_SHARDS_EACH = 3  # for a worker. Each simulates from the start again
_SECONDS_A_PROBE = 1e-5, 1e-9  # and for each of its traces. Roughly, as they vary tenfold with the cone


class _Tools:
    """The fixed class has the experiment's fixed key and, in a signer, a fixed SK.prf. All else is held."""

    def __init__(self, experiment: Experiment, window: Window) -> None:
        self._experiment, self._schedule = experiment, Schedule(experiment)
        self.bench = experiment.subject.get(Gates).gates(replace(experiment.setup, window=window))
        if len(self.bench.window) > _MOST_CYCLES:
            raise InputError(f"at most {_MOST_CYCLES:,} cycles can be probed: choose a shorter window")
        self._fixed = self.bench.for_probing(self._schedule.varied(0, None, 0))
        self._inputs: dict[tuple[int, bool], list[TraceInput]] = {}
        self.engine = self.bench.open_with_cells(self.inputs(0, experiment.masks))
        self.bench.check(self.engine, self._schedule.samples())
        self.engine.declare_public(*self.bench.public_nets())

    def _input(self, index: int, is_random: bool, masks: bool) -> TraceInput:
        """Its number is -1, since answers need not be right while public values are held."""
        experiment, fixed, n = self._experiment, self._fixed, len(self._fixed.sk_seed)
        drawn = hashlib.shake_128(b"slhlab probing 1/%d/%d" % (experiment.seed, index)).digest(
            SPLIT_BYTES + 2 * n
        )
        secrets = (drawn[-2 * n : -n], drawn[-n:]) if is_random else (fixed.sk_seed, fixed.sk_prf)
        load = experiment.subject.key_load(*secrets, fixed.pk_seed, fixed.pk_root, drawn[:SPLIT_BYTES], masks)
        return TraceInput(-1, is_random, *secrets, *fixed[4:8], load, 0)

    def inputs(self, traces: int, masks: bool) -> list[TraceInput]:
        if (traces, masks) not in self._inputs:
            kinds = [(i % LANES, i >= LANES) for i in range(_STEP)]
            kinds += [(i, i >= GUIDES + traces // 2) for i in range(_STEP, GUIDES + traces)]
            self._inputs[traces, masks] = [self._input(*kind, masks) for kind in kinds]
        return self._inputs[traces, masks]

    def active(self, masks: bool) -> list[int]:
        """The first cycle, and those in which anything that differs between traces has moved."""
        varied = np.zeros((len(self.bench.window), 2), np.uint32)
        with self.engine.recording(Recording(self.bench.window, varied=varied)):
            self.bench.play(self.engine, self.inputs(0, masks)[:_STEP])
        return list(np.flatnonzero(np.r_[1, varied[:, 1]] + np.r_[varied[:, 0], 0]).tolist())

    def probe(
        self, test: Test, masks: bool, judged: Sequence[int], advance: Advance, until_a_leak: bool = False
    ) -> ProbedCycles:
        bench, engine, inputs = self.bench, self.engine, self.inputs(test.traces, masks)
        plays = (lambda: bench.play(engine, inputs[:_STEP], beyond=True), lambda: bench.play(engine, inputs))
        return probe(engine, bench.window, *plays, test, judged, advance, until_a_leak)


@dataclass(frozen=True)
class _Job:
    experiment: Experiment
    window: Window
    test: Test | None = None

    @contextmanager
    def open(self) -> Iterator[_Tools]:
        yield _Tools(self.experiment, self.window)

    def run(self, tools: _Tools, indices: range, advance: Advance) -> ProbedCycles:
        assert self.test
        return tools.probe(
            self.test, self.experiment.masks, self.test.active[indices.start : indices.stop], advance
        )


@dataclass(frozen=True)
class ProbingCheck(StatisticalCheck[Result]):
    """Probes every net of the experiment's target in every cycle, with its public inputs held fixed.

    Unless the experiment names them, the number of traces and the window follow from the design: all of a
    user's RTL, and on `masked` from the key load to the end of the third PRF call. `sized` and `usual_window`
    take those even where it does name them.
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
            with OutputFolder(out, "probe", settings | target.identity()) as folder:
                execution = self._state_the_cost(test, tools, execution, folder.done, out)
                shards = even_shards(-(-len(test.active) // (_SHARDS_EACH * execution.threads)))
                job = _Job(experiment, window, test)
                run_campaign(
                    job, tally, shards, len(test.active), folder, execution, "cycles", resources=resources
                )
                with resources.borrow() as tools:
                    found = Probing(test, tools.bench, tally, self._control(test, tools))
                doubts, leaks = found.doubts(), bool(tally.counts["leaking"])
                secrets = SECRETS[:2] if experiment.signs else target.secrets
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
                result.write(out)
        return result

    def _plan(self, tools: _Tools) -> Test:
        test = Test(self.model, self.order, 0, self.alpha, tools.active(self.experiment.masks))
        probes = test.most_probes(tools.bench.netlist)
        if self.order == 2 and probes > _MOST_PAIRS:
            raise InputError(
                f"second order would take up to {probes:,} pairs of probes, and the limit is "
                f"{_MOST_PAIRS:,}: choose a shorter window, or test a part of the design"
            )
        traces = (not self.sized and self.experiment.traces) or _USUAL_TRACES[probes < _SMALL]
        return replace(test, traces=-(-traces // _STEP) * _STEP)

    @staticmethod
    def _state_the_cost(test: Test, tools: _Tools, execution: Execution, done: int, out: Path) -> Execution:
        netlist = tools.bench.netlist
        each = test.memory_bytes(netlist) + 1000 * test.traces
        if execution.workers is None and not execution.scheduler:
            execution = replace(execution, workers=max(1, min(execution.threads, (16 << 30) // each)))
        threads = 1 if execution.scheduler else execution.threads
        probes = test.most_probes(netlist) * (len(test.active) - done) // len(test.active)
        seconds = probes * (_SECONDS_A_PROBE[0] + _SECONDS_A_PROBE[1] * test.traces) / threads
        estimate = Estimate(seconds, INTERPRETER_BYTES + threads * each, 1 << 20)
        estimate.check(out)
        note(
            f"Up to {probes:,} {'probes' if test.order == 1 else 'pairs of probes'} in "
            f"{len(netlist.gates):,} gates, with {test.traces:,} traces: up to about {estimate}"
        )
        return execution

    def _control(self, test: Test, tools: _Tools) -> bool | None:
        """Whether the design leaks with its masks off. None if that is the test itself."""
        if not (self.experiment.subject.masked and self.experiment.masks):
            return None
        control = replace(test, order=1, traces=min(test.traces, 4 * _STEP), active=tools.active(False))
        return bool(tools.probe(control, False, control.active, lambda _: None, True).counts["leaking"])
