"""Recovers SK.seed from the traces of one key, to grade a target by what its leak is worth."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from slhlab import slhdsa
from slhlab._guard import matches
from slhlab._progress import counted, progress
from slhlab.analysis.recovery import Attempt, Evidence
from slhlab.analysis.recovery.grading import Grader, counts_below, grade
from slhlab.analysis.recovery.search import check_effort, search_for
from slhlab.capture import Preparation, Prepared
from slhlab.capture.recorded import Sources
from slhlab.capture.schedule import NOT_BLIND, is_guessable
from slhlab.errors import InputError, Unavailable
from slhlab.evaluate.check import Check, Cost
from slhlab.evaluate.recovery.profile import (
    UNPROFILED,
    Profile,
    from_set,
    held_values,
    simulate,
    simulated_set,
    sites_within,
)
from slhlab.evaluate.recovery.result import Attack, RecoveryResult, conclude
from slhlab.evaluate.recovery.sets import CapturedSet, Cut, cut_calls
from slhlab.evaluate.recovery.unprofiled import correlate, growth
from slhlab.runner.folder import ANOTHER, OutputFolder
from slhlab.runner.workers import Execution
from slhlab.slhdsa import Params, PublicKey, SecretKey
from slhlab.targets.provenance import Provenance
from slhlab.targets.target import Target
from slhlab.traces import TraceSet, open_traces

USUAL_SECONDS = 30
_TRIALS = 10
_TRIAL_EFFORT = 0.05
_MOST_BYTES = 1 << 29


@dataclass(frozen=True)
class RecoveryCheck(Check[RecoveryResult]):
    """Attacks the traces of one key, with only what an observer has.

    Args:
        profile: A set with random keys in its field sk_seed, or the `attack.profile` of an earlier result.
            By default a set that the lab simulated is profiled on the simulator, and any other not at all.
        key: The true key. It serves only to grade an attack that has failed, after the attack.
        trials: The most trials at each point of the curves of success and entropy, or 0 for no curves.
            By default 10 with an output folder or `key`, and otherwise 0.
        effort: Scales the length of the search.
        target, rtl, firmware: What the set was captured with, if not the built-in sources.
        params: The parameter set, if the sets do not name it.
        channel: As for `open_traces`.
        preparation: What is done to both sets as they are read. They are aligned to one reference.
        profiled: False attacks by correlation alone, as one must who cannot set the key.
    """

    traces: str | Path
    profile: str | Path | Profile | None = None
    key: SecretKey | None = None
    trials: int | None = None
    effort: float = 1.0
    target: Target | str | Path | None = None
    rtl: Path | None = None
    firmware: Path | None = None
    params: Params | str | None = None
    channel: str | None = None
    preparation: Preparation = field(default_factory=Preparation)
    profiled: bool = True

    def __post_init__(self) -> None:
        check_effort(self.effort)
        if (self.trials or 0) < 0:
            raise InputError(f"the number of trials must not be negative: {self.trials}")
        if self.profile and not self.profiled:
            raise InputError("a profile and an attack without one exclude each other")

    def plan(self) -> Cost:
        with open_traces(self.traces, channel=self.channel) as traces:
            try:
                self._captured(traces).public_key()
            except InputError:
                raise Unavailable(
                    "it needs the traces of one key, with the public inputs as fields"
                ) from None
            return Cost(USUAL_SECONDS * self.effort, counted(traces.n_traces, "trace"))

    def _run(self, out: Path, execution: Execution) -> RecoveryResult:
        profile = self.profile.source if isinstance(self.profile, Profile) else self.profile
        with open_traces(self.traces, channel=self.channel) as traces:
            victim = self._captured(traces)
            inputs = [self.traces, profile, self.preparation.align_to]
            settings = self._settings(victim) | {
                "set": str(traces.path.resolve()),
                "public_key": victim.public_key().to_bytes(),
                "first_trace": sha256(traces.read(0, 1).tobytes()).hexdigest()[:16],
                "profile": str(Path(profile).resolve()) if profile else self.profiled,
            }
        with OutputFolder(out, "recover", settings, inputs=inputs) as folder:
            result, earlier = self._attack(_TRIALS), out / "result.json"
            if not result.sk_seed and matches(earlier, rb'"sk_seed": "'):
                raise InputError(f"this attack failed, and {out} holds a recovered key: {ANOTHER}")
            folder.save()
            result.write(out)
        return result

    def answer(self) -> RecoveryResult:
        """The result, without any file."""
        return self._attack(_TRIALS if self.key else 0)

    def _captured(self, traces: TraceSet, schedule: str = "one-key") -> CapturedSet:
        return CapturedSet(traces, schedule, Sources(self.target, self.rtl, self.firmware), self.params)

    def _settings(self, victim: CapturedSet) -> dict[str, Any]:
        return victim.settings | self.preparation.settings() | {"set": str(victim.path)}

    def _attack(self, usual_trials: int) -> RecoveryResult:
        profile, key, effort = self.profile, self.key, self.effort
        with ExitStack() as stack:

            def opened(path: str | Path) -> TraceSet:
                return stack.enter_context(open_traces(path, channel=self.channel))

            victim = self._captured(raw := opened(self.traces))
            steps = self.preparation.following_the_clock_of(raw)
            params, public = victim.conditions.params, victim.public_key()
            if key and key.public_key.to_bytes() != public.to_bytes():
                raise InputError(f"the given key is not the one that {victim.path} was captured with")
            sources = Sources(self.target, self.rtl, self.firmware)
            held = held_values(victim) if self.profiled and not isinstance(profile, Profile) else None
            left_out = victim.target.left_out if victim.target else {}
            if on_simulator := self.profiled and not profile and victim.target is not None:
                profile = (
                    stack.enter_context(simulated_set(victim)) if steps.settings() else simulate(victim, held)
                )
            known = None
            if isinstance(profile, str | Path):
                known = CapturedSet(Prepared(opened(profile), steps), "profile", sources, params)
            like = known.traces if known else profile.prepared if isinstance(profile, Profile) else None
            if isinstance(profile, Profile) and (like.asked if like else Preparation()) != steps:
                raise InputError("the profile's traces were prepared in another way")
            victim = CapturedSet(Prepared(raw, steps, like), "one-key", sources, params)
            if known:
                profile = replace(from_set(victim, known, held), prepared=like)
                profile = replace(profile, source="simulator") if on_simulator else profile
            confirm, guesses = _confirms(params, public), _most_guesses(params, effort)
            if isinstance(profile, Profile):
                if profile.source == UNPROFILED:
                    raise InputError("an attack without a profile leaves none for another set")
                if difference := profile.conditions.difference(victim.conditions):
                    raise InputError(f"the profile and {victim.path} differ in {difference}")
                evidence, correlated = _gather(victim, profile), None
                noise = victim.noise if profile.noise is None else profile.noise
                attempt = _search(evidence, noise, params, public, effort)
                used = [each.calls for each in evidence]
            else:
                attempt, profile, correlated = correlate(victim, confirm, effort, guesses)
                evidence, used, noise = [], [correlated] if correlated else [], profile.noise or 0.0
        n_traces = len(np.unique(used[0].trace)) if used else raw.n_traces
        found = Attack(attempt.sk_seed, attempt.guesses, n_traces, sum(map(len, used)), noise, profile)
        if truth := attempt.sk_seed or (key and key.sk_seed):
            whole, trials = (
                grade(n_traces, [attempt], truth),
                usual_trials if self.trials is None else self.trials,
            )
            found = replace(found, entropy=whole.entropy)
            if trials and evidence:
                grader = Grader(evidence, noise, truth, effort * _TRIAL_EFFORT, guesses)
                found = _with_curves(replace(found, by_traces=[whole]), grader, trials)
            elif trials and correlated:
                found = replace(found, by_traces=growth(correlated, whole, truth, trials, effort, guesses))
        guessable = [NOT_BLIND] if is_guessable(victim.provenance, public) else []
        warnings = [*guessable, *victim.warnings, *profile.warnings]
        settings, provenance = self._settings(victim) | steps.settings(), Provenance.read(victim.provenance)
        return conclude(found, settings, provenance, warnings, victim.of_a_unit, left_out)


def recover(
    traces: str | Path,
    profile: str | Path | Profile | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> RecoveryResult:
    """Try to recover SK.seed from the stored traces of one key, and write a report if `out` is given.

    `profile` is a set with random, known keys, from which the attack learns the device's leakage. A set that
    the lab simulated needs none. The `settings` are options of `slhlab recover`, such as `effort=2`,
    `target="target.toml"` or `profiled=False`.
    """
    check = RecoveryCheck(traces, profile, **settings)
    return check.answer() if out is None else check.run(out)


def _gather(victim: CapturedSet, profile: Profile) -> list[Evidence]:
    """Every call of the set whose points of interest lie in the window."""
    templates, cuts, trace_bytes = [], [], 0
    for kind, template in profile.templates.items():
        own = [site for site in profile.sites if site.kind == kind]
        if template and (sites := sites_within(own, template.points, victim.conditions.n_samples)):
            templates.append(template)
            cuts.append(Cut(sites, template.points))
            trace_bytes += 4 * len(sites) * (len(template.gates) + 3 * len(template.points) + 100)
    if not cuts:
        return []
    total = victim.traces.n_traces
    if (used := min(total, max(1, _MOST_BYTES // trace_bytes))) < total:
        victim.warnings.append(f"only the first {used:,} of the {total:,} traces fit the search's memory")
    found = cut_calls(victim.conditions.params, victim.observed(profile.prefix), victim.batches(used), cuts)
    return [Evidence(*pair) for pair in zip(templates, found, strict=True)]


def _most_guesses(params: Params, effort: float) -> int:
    """A guess costs a whole XMSS tree."""
    return max(1, int(effort * (1 << 13)) >> params.hp)


def _confirms(params: Params, public: PublicKey) -> Callable[[bytes], bool]:
    """`params` are the signer's: a public key does not tell which PRF made it."""
    unknown_sk_prf = bytes(params.n)  # PK.root does not depend on it
    return lambda guess: (
        slhdsa.keygen(params, guess + unknown_sk_prf + public.pk_seed).pk_root == public.pk_root
    )


def _search(
    evidence: list[Evidence], noise: float, params: Params, public: PublicKey, effort: float
) -> Attempt:
    if not evidence:
        return Attempt(None, 0, np.zeros(8 * params.n))
    search = search_for(evidence, noise)
    with progress("Searching, sweeps", search.steps(effort)) as advance:
        return search.attack(_confirms(params, public), effort, _most_guesses(params, effort), advance)


def _with_curves(result: Attack, grader: Grader, trials: int) -> Attack:
    by_traces = {count: min(trials, result.n_traces // count) for count in counts_below(result.n_traces)}
    by_calls = dict.fromkeys(counts_below(result.calls_a_trace), min(trials, result.n_traces))
    with progress("Grading, trials", sum(by_traces.values()) + sum(by_calls.values())) as advance:
        grader = replace(grader, advance=advance)
        rising = grader.curve(grader.by_traces, by_traces, result.by_traces[0])
        single = grader.curve(grader.by_calls, by_calls, replace(rising[0], count=result.calls_a_trace))
    return replace(result, by_traces=rising, by_calls=single)
