"""Learns a target's templates, from a stored profile set or on the simulator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._files import temporary_folder
from slhlab._progress import progress, show_step
from slhlab._stored import differences
from slhlab.analysis.recovery import Calls, Template, fit_template
from slhlab.analysis.recovery.held import Held, find_held
from slhlab.analysis.recovery.profiling import FEWEST_TRACES, PASSES, confirmed, locate
from slhlab.capture import Prepared, Schedule, Source, TraceInput
from slhlab.capture.backends.simulated import Simulated
from slhlab.capture.experiment_file import recorded_experiment
from slhlab.capture.recording import capture
from slhlab.errors import InputError
from slhlab.evaluate.recovery.sets import (
    FIRST,
    KINDS,
    MOST_SAMPLES,
    WOTS,
    CapturedSet,
    Conditions,
    Cut,
    Fields,
    Site,
    cut_calls,
    first_calls,
    quietest_deviation,
)
from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import Address, AddressType
from slhlab.targets.bit_histories import TRACES, changes
from slhlab.targets.capabilities import HashCalls, Registers
from slhlab.targets.inputs import MESSAGE_BYTES
from slhlab.targets.simulator import Setup
from slhlab.targets.target import Target
from slhlab.targets.window import Window

UNPROFILED = "none"

_CLEAN_TRACES = 400
_MOST_CALLS = 4000
_CALLS_A_TRACE = 8
_SPARE_CYCLES = 50_000  # the most that is simulated to reach a further call
_BATCH = 20
_NO_IDLE_CYCLE = (
    0.0  # to judge the noise by, in hardware. It then counts as what a template leaves unexplained
)
_OF_A_UNIT = Address(type=AddressType.FORS_PRF)  # a set of a hash unit gives each true address


@dataclass(frozen=True)
class Profile:
    """What is known of a target before the attack. One profile serves any number of sets.

    Attributes:
        sites: The PRF calls of the window.
        templates: For each kind of call in the window, its template, or None if no sample shows the key.
        source: "simulator", the path of the profile set, or "none" if the templates are the attack's own.
        noise: The noise that the profile showed, where a set's settings cannot state it.
        prefix: What goes before the sets' messages to give M'.
        prepared: How the profile's traces were prepared, and so how any others must be.
    """

    conditions: Conditions
    sites: Sequence[Site]
    templates: dict[str, Template | None]
    source: str
    n_traces: int
    noise: float | None
    warnings: Sequence[str] = ()
    prefix: bytes = b""
    prepared: Prepared | None = field(default=None, repr=False)


def _target(of: CapturedSet) -> Target:
    assert of.target
    return of.target


@contextmanager
def simulated_set(victim: CapturedSet) -> Iterator[Path]:
    """A profile set like `victim`, for traces that must both be prepared in the same way."""
    _check_simulator(victim)
    settings = victim.settings | {"schedule": "profile"}
    with temporary_folder() as folder:
        experiment = recorded_experiment(settings, _target(victim), _MOST_CALLS // 4)
        yield capture(experiment, folder / "simulator").path


def _other_build(victim: CapturedSet) -> str | None:
    """What the set was captured with that the simulator here lacks."""
    remedies = {
        "rtl_sha256": "other RTL (name it with --rtl)",
        "firmware_sha256": "other firmware (name it with --firmware)",
        "riscv_gcc": "firmware from another compiler",
    }
    changed = [each.split()[0] for each in differences(victim.conditions.build, _target(victim).identity())]
    if not any(victim.conditions.build.values()):
        return "sources that it does not name"
    return " and ".join(remedies.get(name, "other sources") for name in changed) or None


def _sites(victim: CapturedSet, params: Params, window: Window) -> list[Site]:
    """Every call starts on the same cycle in every trace, so one simulated run places them all."""
    scale, setup = (
        victim.conditions.samples_per_cycle,
        Setup(params, window, 1, victim.conditions.message_bytes),
    )
    timeline = _target(victim).get(Registers).inspector(setup).timeline
    sites = [
        Site(scale * call.start, scale * call.stop, call.address or _OF_A_UNIT, call.follows)
        for call in timeline.calls
        if call.function == "PRF"
    ]
    # Nothing says that a user's design makes its calls alike. So the first is used, with all before it.
    return [site._replace(start=0) for site in sites[:1]] if _is_opaque(victim) else sites


def _is_opaque(victim: CapturedSet) -> bool:
    """Whether it is of a design of which the lab knows only what its registers show."""
    target = victim.target
    return bool(target and target.offers(Registers) and not target.get(HashCalls).shows_its_phases)


def _known_fields(schedule: Schedule, inputs: Sequence[TraceInput]) -> Fields:
    stored = schedule.fields(inputs)
    return {name: np.array([list(row) for row in rows], np.uint8) for name, rows in stored.items()}


def held_values(victim: CapturedSet) -> Held | None:
    """What the registers of the set's design hold of its first PRF call, if they can be watched here."""
    if not _is_opaque(victim) or _other_build(victim):
        return None
    settings, site = victim.settings | {"schedule": "profile"}, _window_sites(victim)[0]
    experiment = recorded_experiment(settings, _target(victim), TRACES)
    schedule, inspector = Schedule(experiment), _target(victim).get(Registers).inspector(experiment.setup)
    known = _known_fields(schedule, inputs := [schedule[i] for i in range(TRACES)])
    (calls,) = cut_calls(
        experiment.parameter_set, known, [np.zeros((TRACES, 1))], [Cut([site], np.arange(1))]
    )
    show_step(f"Looking up what the registers of {experiment.subject.name} hold")
    cycles = site.stop // victim.conditions.samples_per_cycle
    return find_held(calls, known["sk_seed"], changes(inspector, inputs, cycles))


def _window_sites(victim: CapturedSet) -> list[Site]:
    conditions = victim.conditions
    assert conditions.window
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


def _fit(
    kind: str, calls: Calls, keys: NDArray[np.uint8], cut: Cut, noise: float, held: Held | None, exact: bool
) -> Template | None:
    """What registers hold is the whole truth about `exact` counts of their toggles, and else one guess."""
    keys = keys[calls.trace]
    found = [held.template(calls, keys, noise, exact)] if held else []
    if not (exact and any(found)):
        # Where no register holds the key, a guess is checked on a part of the calls that it has not seen.
        count = max(FEWEST_TRACES, len(calls) // 2) if held and not held.cycles else len(calls)
        with progress(f"Fitting the template of {kind} calls, passes", PASSES) as advance:
            guess = fit_template(calls.take(slice(count)), keys[:count], noise, advance)
        if guess and len(calls) - count >= FEWEST_TRACES:
            guess = confirmed(guess, calls.take(slice(count, None)), keys[count:])
        found.append(guess)

    def information(template: Template) -> float:
        return float(np.log1p(template.signal / (template.unexplained + noise**2 + 1e-9)).sum())

    best = max(filter(None, found), key=information, default=None)
    return best and replace(best, points=cut.offsets[best.points])


def _located(known: CapturedSet) -> tuple[list[Site], bytes]:
    """The first PRF call, wherever it lies in the traces, and what the messages lack."""
    found = []
    for guess, calls in first_calls(known):
        if located := locate(calls, known.fields["sk_seed"][: len(calls)], 0):
            found.append((located.strength, guess.site(located.region), guess.prefix))
    if not found:
        return [], b""
    _, site, prefix = max(found, key=lambda each: each[0])
    return [site], prefix


def from_set(victim: CapturedSet, known: CapturedSet, held: Held | None) -> Profile:
    conditions, total = known.conditions, known.traces.n_traces
    if difference := conditions.difference(victim.conditions):
        raise InputError(f"the profile {known.path} and {victim.path} differ in {difference}")
    if not (placed := victim.target and known.target):
        conditions = replace(conditions, window=None)
    elif not conditions.counts_toggles and known.noise != victim.noise:
        raise InputError(f"under a leakage model, {known.path} and {victim.path} must have the same noise")
    if (n_keys := len(np.unique(known.fields["sk_seed"], axis=0))) < FEWEST_TRACES:
        raise InputError(
            f"the profile {known.path} has {n_keys} keys in {total} traces, and needs at least "
            f"{FEWEST_TRACES}"
        )
    sites, prefix = (_window_sites(victim), b"") if placed and not _other_build(victim) else _located(known)
    if not sites:
        return Profile(conditions, [], {FIRST: None}, str(known.path), total, None, known.warnings)
    spans = dict(_spans(conditions, sites))
    rows = min(
        _MOST_CALLS, max(FEWEST_TRACES, MOST_SAMPLES // sum(len(cut.offsets) for cut in spans.values()))
    )
    used = min(total, rows)
    if used < total:
        known.warnings.append(f"only the first {used:,} of the {total:,} traces of {known.path} were used")
    cuts = [_spread(cut, min(_CALLS_A_TRACE, rows // used)) for cut in spans.values()]
    found = cut_calls(conditions.params, known.observed(prefix), known.batches(used), cuts)
    shown = None
    if not conditions.counts_toggles and (held or known.of_a_unit):
        shown = _NO_IDLE_CYCLE
    elif not conditions.counts_toggles:
        shown = quietest_deviation(
            np.vstack(
                [
                    rows
                    for _, rows in known.traces.batches(
                        0, min(used, 1000), slice(0, min(conditions.n_samples, 4096))
                    )
                ]
            )
        )
    noise, exact = known.noise if shown is None else shown, conditions.counts_toggles
    templates = {
        kind: _fit(kind, calls, known.fields["sk_seed"], cut, noise, held, exact)
        for kind, calls, cut in zip(spans, found, cuts, strict=True)
    }
    return Profile(conditions, sites, templates, str(known.path), used, shown, known.warnings, prefix)


def _spread(cut: Cut, count: int) -> Cut:
    chosen = np.unique(np.linspace(0, len(cut.sites) - 1, count).astype(int))
    return Cut([cut.sites[i] for i in chosen], cut.offsets)


def _check_simulator(victim: CapturedSet) -> None:
    conditions = victim.conditions
    remedy = "pass --profile with a set from `slhlab capture --schedule profile`, or --no-profile"
    if not conditions.simulated:
        raise InputError(f"{victim.path} is not simulated, so the simulator cannot stand in for it: {remedy}")
    if other := _other_build(victim):
        raise InputError(f"{victim.path} was captured with {other}; or else {remedy}")
    if conditions.message_bytes != MESSAGE_BYTES:
        raise InputError(f"{victim.path} has messages of {conditions.message_bytes} bytes: {remedy}")


def simulate(victim: CapturedSet, held: Held | None) -> Profile:
    _check_simulator(victim)
    conditions, sites = victim.conditions, _window_sites(victim)
    # Added noise is best left out here, and allowed for in the search. A filter or an ADC mixes it in.
    noise = 0.0 if conditions.counts_toggles else victim.noise
    count = _MOST_CALLS // 2 if noise or (held and not held.cycles) else _CLEAN_TRACES
    templates, shown = {}, None
    for kind, span in _spans(conditions, sites):
        params, window, cut = conditions.params, str(conditions.window), Cut(span.sites[:1], span.offsets)
        if _target(victim).get(HashCalls).has_a_schedule:
            # The earliest calls of a kind stand for all. With next to no FORS, WOTS+ comes early too.
            params = replace(params, a=1, k=1) if kind == WOTS else params
            cut = Cut(_earliest(victim, params, kind)[: _MOST_CALLS // count], span.offsets)
            window = f"0:{(cut.sites[-1].start + int(cut.offsets[-1])) // conditions.samples_per_cycle + 1}"
        settings = victim.settings | {"window": window, "noise": noise, "schedule": "profile"}
        experiment = replace(recorded_experiment(settings, _target(victim), count), params=params)
        source = Source(experiment, Simulated(experiment, quietly=True))
        known = _known_fields(source.schedule, [source.schedule[i] for i in range(count)])
        opening: list[NDArray[Any]] = []
        (calls,) = cut_calls(params, known, _record(source, kind, opening), [cut])
        if not conditions.counts_toggles:
            shown = _NO_IDLE_CYCLE if held else quietest_deviation(np.concatenate(opening))
        templates[kind] = _fit(
            kind, calls, known["sk_seed"], cut, shown or 0.0, held, conditions.counts_toggles
        )
    return Profile(conditions, sites, templates, "simulator", count, shown)


def _record(source: Source, kind: str, opening: list[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Batches of traces. The first samples of each also go to `opening`."""
    count = source.experiment.n_traces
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
