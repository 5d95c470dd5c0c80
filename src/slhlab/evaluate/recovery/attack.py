"""Recovers SK.seed from the traces of one key, to grade a target by what its leak is worth."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from slhlab import slhdsa
from slhlab._progress import progress
from slhlab.analysis.recovery import Attempt, Evidence, Search
from slhlab.analysis.recovery.grading import Grader, counts_below, grade
from slhlab.analysis.recovery.search import check_effort
from slhlab.capture import Preparation, Prepared
from slhlab.capture.recorded import Sources
from slhlab.capture.schedule import NOT_BLIND, is_guessable
from slhlab.errors import InputError
from slhlab.evaluate.recovery.profile import (
    UNPROFILED,
    Profile,
    from_set,
    simulate,
    simulated_set,
    sites_within,
)
from slhlab.evaluate.recovery.result import RecoveryResult, check_folder
from slhlab.evaluate.recovery.sets import CapturedSet, Cut, cut_calls
from slhlab.evaluate.recovery.unprofiled import correlate, growth
from slhlab.slhdsa import Params, PublicKey, SecretKey
from slhlab.traces import TraceSet, open_traces

_TRIALS = 10
_TRIAL_EFFORT = 0.05
_MOST_BYTES = 1 << 29


def recover(
    traces: str | Path,
    profile: str | Path | Profile | None = None,
    out: str | Path | None = None,
    *,
    key: SecretKey | None = None,
    trials: int | None = None,
    effort: float = 1.0,
    rtl: Path | None = None,
    firmware: Path | None = None,
    target: str | Path | None = None,
    params: Params | str | None = None,
    channel: str | None = None,
    preparation: Preparation | None = None,
    profiled: bool = True,
) -> RecoveryResult:
    """Attack the traces of one key, with only what an observer has.

    Args:
        profile: A set with random keys in its field sk_seed, or an earlier result's `profile`. By default
            a set that the lab simulated is profiled on the simulator, and one from elsewhere not at all.
        out: A folder for result.json and report.html.
        key: The true key. It serves only to grade an attack that has failed, after the attack.
        trials: The most trials at each point of the curves of success and entropy, or 0 for no curves.
            By default 10 with `out` or `key`, and otherwise 0.
        effort: Scales the length of the search.
        rtl, firmware, target: What the set was captured with, if not the built-in sources.
        params: The parameter set, if the sets do not name it.
        channel: As for `open_traces`.
        preparation: What is done to both sets as they are read. They are aligned to one reference.
        profiled: False attacks by correlation alone, as one must who cannot set the key.
    """
    check_effort(effort)
    if trials is None:
        trials = _TRIALS if out is not None or key else 0
    if trials < 0:
        raise InputError(f"the number of trials must not be negative: {trials}")
    if profile and not profiled:
        raise InputError("--no-profile and --profile exclude each other")
    with ExitStack() as stack:
        sources, steps = Sources(target, rtl, firmware), preparation or Preparation()

        def opened(path: str | Path) -> TraceSet:
            return stack.enter_context(open_traces(path, channel=channel))

        raw = opened(traces)
        victim = CapturedSet(raw, "one-key", sources, params)
        params, public = victim.conditions.params, victim.public_key()
        if key and key.public_key.to_bytes() != public.to_bytes():
            raise InputError(f"the given key is not the one that {victim.path} was captured with")
        if out is not None:
            check_folder(
                Path(out), [traces, None if isinstance(profile, Profile) else profile, steps.align_to]
            )
        if on_simulator := profiled and not profile and victim.target is not None:
            profile = stack.enter_context(simulated_set(victim)) if steps.settings() else simulate(victim)
        known = None
        if isinstance(profile, str | Path):
            known = CapturedSet(Prepared(opened(profile), steps), "profile", sources, params)
        like = known.traces if known else profile.prepared if isinstance(profile, Profile) else None
        if isinstance(profile, Profile) and (like.asked if like else Preparation()) != steps:
            raise InputError("the profile's traces were prepared in another way")
        victim = CapturedSet(Prepared(raw, steps, like), "one-key", sources, params)
        if known:
            profile = replace(from_set(victim, known), prepared=like)
            profile = replace(profile, source="simulator") if on_simulator else profile
        confirm, guesses = _confirms(params, public), _most_guesses(params, effort)
        if isinstance(profile, Profile):
            if profile.source == UNPROFILED:
                raise InputError("an attack without a profile leaves none for another set")
            if difference := profile.conditions.difference(victim.conditions):
                raise InputError(f"the profile and {victim.path} differ in {difference}")
            evidence, correlated = _gather(victim, profile), None
            noise = victim.noise if profile.noise is None else profile.noise
            attempt = _attack(evidence, noise, params, public, effort)
            used = [each.calls for each in evidence]
        else:
            attempt, profile, correlated = correlate(victim, confirm, effort, guesses)
            evidence, used, noise = [], [correlated] if correlated else [], profile.noise or 0.0
    result = RecoveryResult(
        sk_seed=attempt.sk_seed,
        guesses=attempt.guesses,
        path=victim.path,
        n_traces=len(np.unique(used[0].trace)) if used else raw.n_traces,
        n_calls=sum(map(len, used)),
        noise=noise,
        profile=profile,
        settings=victim.settings | steps.settings(),
        provenance=victim.provenance,
        warnings=[
            *[NOT_BLIND] * is_guessable(victim.provenance, public),
            *victim.warnings,
            *profile.warnings,
        ],
    )
    if truth := attempt.sk_seed or (key and key.sk_seed):
        whole = grade(result.n_traces, [attempt], truth)
        result = replace(result, entropy=whole.entropy)
        if trials and evidence:
            grader = Grader(evidence, noise, truth, effort * _TRIAL_EFFORT, guesses)
            result = _with_curves(replace(result, by_traces=[whole]), grader, trials)
        elif trials and correlated:
            result = replace(result, by_traces=growth(correlated, whole, truth, trials, effort, guesses))
    if out is not None:
        result.write(Path(out))
    return result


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


def _attack(
    evidence: list[Evidence], noise: float, params: Params, public: PublicKey, effort: float
) -> Attempt:
    if not evidence:
        return Attempt(None, 0, np.zeros(8 * params.n))
    search = Search(evidence, noise)
    with progress("Searching, sweeps", search.steps(effort)) as advance:
        return search.attack(_confirms(params, public), effort, _most_guesses(params, effort), advance)


def _with_curves(result: RecoveryResult, grader: Grader, trials: int) -> RecoveryResult:
    by_traces = {count: min(trials, result.n_traces // count) for count in counts_below(result.n_traces)}
    by_calls = dict.fromkeys(counts_below(result.calls_a_trace), min(trials, result.n_traces))
    with progress("Grading, trials", sum(by_traces.values()) + sum(by_calls.values())) as advance:
        grader = replace(grader, advance=advance)
        rising = grader.curve(grader.by_traces, by_traces, result.by_traces[0])
        single = grader.curve(grader.by_calls, by_calls, replace(rising[0], count=result.calls_a_trace))
    return replace(result, by_traces=rising, by_calls=single)
