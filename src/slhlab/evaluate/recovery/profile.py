"""Learns a target's templates, from a stored profile set or on the simulator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab._settings import differences
from slhlab.analysis.recovery import Calls, Template, fit_template
from slhlab.analysis.recovery.profiling import FEWEST_TRACES, PASSES
from slhlab.capture import Source
from slhlab.capture.backends.simulated import Simulated
from slhlab.capture.experiment_file import recorded_experiment
from slhlab.capture.recorded import Sources
from slhlab.errors import InputError
from slhlab.evaluate.recovery.sets import (
    KINDS,
    WOTS,
    CapturedSet,
    Conditions,
    Cut,
    Site,
    cut_calls,
    quietest_deviation,
)
from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import Address, AddressType
from slhlab.targets.inputs import MESSAGE_BYTES
from slhlab.targets.target import Setup
from slhlab.targets.window import Window
from slhlab.traces import open_traces

_CLEAN_TRACES = 400
_MOST_CALLS = 4000
_MOST_SAMPLES = 1 << 27
_CALLS_A_TRACE = 8
_SPARE_CYCLES = 50_000  # the most that is simulated to reach a further call
_BATCH = 20


@dataclass(frozen=True)
class Profile:
    """What is known of a target before the attack. One profile serves any number of sets.

    Attributes:
        sites: The PRF calls of the window.
        templates: For each kind of call in the window, its template, or None if no sample shows the key.
        source: "simulator", or the path of the profile set.
        noise: The noise that the profile showed, where a set's settings cannot state it.
    """

    conditions: Conditions
    sites: Sequence[Site]
    templates: dict[str, Template | None]
    source: str
    n_traces: int
    noise: float | None
    warnings: Sequence[str] = ()


def make_profile(victim: CapturedSet, stored: str | Path | None, sources: Sources) -> Profile:
    if stored is None:
        return _simulate(victim)
    with open_traces(stored) as traces:
        return _from_set(victim, CapturedSet(traces, "profile", sources))


def _other_build(victim: CapturedSet) -> str | None:
    """What the set was captured with that the simulator here lacks."""
    remedies = {
        "rtl_sha256": "other RTL (name it with --rtl)",
        "firmware_sha256": "other firmware (name it with --firmware)",
        "riscv_gcc": "firmware from another compiler",
    }
    changed = [each.split()[0] for each in differences(victim.conditions.build, victim.target.identity())]
    if not any(victim.conditions.build.values()):
        return "sources that it does not name"
    return " and ".join(remedies.get(name, "other sources") for name in changed) or None


def _sites(victim: CapturedSet, params: Params, window: Window) -> list[Site]:
    """Every call starts on the same cycle in every trace, so one simulated run places them all."""
    scale, setup = (
        victim.conditions.samples_per_cycle,
        Setup(params, window, 1, victim.conditions.message_bytes),
    )
    return [
        Site(scale * call.start, scale * call.stop, call.address, call.follows)
        for call in victim.target.inspector(setup).timeline.calls
        if call.function == "PRF" and call.address
    ]


def _window_sites(victim: CapturedSet) -> list[Site]:
    conditions = victim.conditions
    if not (sites := _sites(victim, conditions.params, conditions.window)):
        raise InputError(
            f"the window {conditions.window} of {victim.path} holds no PRF call: capture first-prf instead"
        )
    return sites


def _spans(conditions: Conditions, sites: Sequence[Site]) -> Iterator[tuple[str, Cut]]:
    """For each kind, the most of a call that the window shows, and the calls that show as much."""
    for kind in KINDS:
        if own := [site for site in sites if site.kind == kind]:
            shown = (range(max(0, -site.start), site.stop - site.start) for site in own)
            offsets = np.array(max(shown, key=len))
            yield kind, Cut(sites_within(own, offsets, conditions.n_samples), offsets)


def sites_within(sites: Sequence[Site], offsets: NDArray[np.intp], n_samples: int) -> list[Site]:
    return [site for site in sites if -offsets[0] <= site.start < n_samples - offsets[-1]]


def _fit(kind: str, calls: Calls, keys: NDArray[np.uint8], cut: Cut, noise: float) -> Template | None:
    with progress(f"Fitting the template of {kind} calls, passes", PASSES) as advance:
        template = fit_template(calls, keys[calls.trace], noise, advance)
    return template and replace(template, points=cut.offsets[template.points])


def _from_set(victim: CapturedSet, known: CapturedSet) -> Profile:
    conditions, total = known.conditions, known.traces.n_traces
    if difference := conditions.difference(victim.conditions):
        raise InputError(f"the profile {known.path} and {victim.path} differ in {difference}")
    if not conditions.counts_toggles and known.noise != victim.noise:
        raise InputError(f"under a leakage model, {known.path} and {victim.path} must have the same noise")
    if total < FEWEST_TRACES:
        raise InputError(f"the profile {known.path} has {total} traces, and needs at least {FEWEST_TRACES}")
    if other := _other_build(victim):
        # Profiling finds a call wherever it lies. Only the first one's address is known without a schedule.
        sites = [Site(0, conditions.n_samples, Address(type=AddressType.FORS_PRF))]
        if conditions.window.name != "first-prf":
            raise InputError(f"{known.path} was captured with {other}, so its PRF calls cannot be placed")
    else:
        sites = _window_sites(victim)
    spans = dict(_spans(conditions, sites))
    rows = min(
        _MOST_CALLS, max(FEWEST_TRACES, _MOST_SAMPLES // sum(len(cut.offsets) for cut in spans.values()))
    )
    used = min(total, rows)
    if used < total:
        known.warnings.append(f"only the first {used:,} of the {total:,} traces of {known.path} were used")
    cuts = [_spread(cut, min(_CALLS_A_TRACE, rows // used)) for cut in spans.values()]
    found = cut_calls(conditions.params, known.fields, known.batches(used), cuts)
    shown = None
    if not conditions.counts_toggles:
        shown = quietest_deviation(known.traces.read(0, used, slice(0, min(conditions.n_samples, 4096))))
    templates = {
        kind: _fit(kind, calls, known.fields["sk_seed"], cut, known.noise if shown is None else shown)
        for kind, calls, cut in zip(spans, found, cuts, strict=True)
    }
    return Profile(conditions, sites, templates, str(known.path), used, shown, known.warnings)


def _spread(cut: Cut, count: int) -> Cut:
    chosen = np.unique(np.linspace(0, len(cut.sites) - 1, count).astype(int))
    return Cut([cut.sites[i] for i in chosen], cut.offsets)


def _simulate(victim: CapturedSet) -> Profile:
    conditions = victim.conditions
    remedy = "pass --profile with a set from `slhlab capture --schedule profile`"
    if not conditions.simulated:
        raise InputError(f"{victim.path} is not simulated, so the simulator cannot stand in for it: {remedy}")
    if other := _other_build(victim):
        raise InputError(f"{victim.path} was captured with {other}; or else {remedy}")
    if conditions.message_bytes != MESSAGE_BYTES:
        raise InputError(f"{victim.path} has messages of {conditions.message_bytes} bytes: {remedy}")
    sites = _window_sites(victim)
    # Added noise is best left out here, and allowed for in the search. A filter or an ADC mixes it in.
    noise = 0.0 if conditions.counts_toggles else victim.noise
    count = _MOST_CALLS // 2 if noise else _CLEAN_TRACES
    templates, shown = {}, None
    for kind, span in _spans(conditions, sites):
        params, window, cut = conditions.params, str(conditions.window), Cut(span.sites[:1], span.offsets)
        if victim.target.has_a_schedule:
            # The earliest calls of a kind stand for all. With next to no FORS, WOTS+ comes early too.
            params = replace(params, a=1, k=1) if kind == WOTS else params
            cut = Cut(_earliest(victim, params, kind)[: _MOST_CALLS // count], span.offsets)
            window = f"0:{(cut.sites[-1].start + int(cut.offsets[-1])) // conditions.samples_per_cycle + 1}"
        settings = victim.settings | {"window": window, "noise": noise, "schedule": "profile"}
        experiment = replace(recorded_experiment(settings, victim.target, count), params=params)
        source = Source(experiment, Simulated(experiment, quietly=True))
        stored = source.schedule.fields([source.schedule[i] for i in range(count)])
        known = {name: np.array([list(row) for row in rows], np.uint8) for name, rows in stored.items()}
        opening: list[NDArray[Any]] = []
        (calls,) = cut_calls(params, known, _record(source, kind, opening), [cut])
        if not conditions.counts_toggles:
            shown = quietest_deviation(np.concatenate(opening))
        templates[kind] = _fit(kind, calls, known["sk_seed"], cut, shown or 0.0)
    return Profile(conditions, sites, templates, "simulator", count, shown)


def _record(source: Source, kind: str, opening: list[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Batches of traces. The first samples of each also go to `opening`."""
    count = source.experiment.traces
    with source.backend.open() as device, progress(f"Profiling {kind} calls, traces", count) as advance:
        for start in range(0, count, _BATCH):
            traces = source.acquire(device, range(start, min(count, start + _BATCH)), advance).traces
            opening.append(traces[:, :4096].copy())
            yield traces


def _earliest(victim: CapturedSet, params: Params, kind: str) -> list[Site]:
    """The first calls of a kind in a signature."""
    conditions, stop, own = victim.conditions, 1 << 10, list[Site]()
    while not own or own[0].stop == stop * conditions.samples_per_cycle:
        stop *= 4
        try:
            window, whole = Window.parse(f"0:{stop}"), False
            sites = _sites(victim, params, window)
        except InputError:  # the signature is shorter than that
            sites, whole = _sites(victim, params, Window("sign")), True
        own = [site for site in sites if site.kind == kind]
        if whole:
            break
    latest = own[0].start + _SPARE_CYCLES * conditions.samples_per_cycle
    return [site for site in own if site.start <= latest][:_CALLS_A_TRACE]
