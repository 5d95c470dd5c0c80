"""Recovers SK.seed from the traces of one key, to grade a target by what its leak is worth."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from slhlab import slhdsa
from slhlab._progress import progress
from slhlab.analysis.recovery import Attempt, Evidence, Search
from slhlab.analysis.recovery.grading import Grader, counts_below, grade
from slhlab.analysis.recovery.search import check_effort
from slhlab.capture.recorded import Sources
from slhlab.capture.schedule import NOT_BLIND, is_guessable
from slhlab.errors import InputError
from slhlab.evaluate.recovery.profile import Profile, make_profile, sites_within
from slhlab.evaluate.recovery.result import RecoveryResult, check_folder
from slhlab.evaluate.recovery.sets import CapturedSet, Cut, cut_calls
from slhlab.slhdsa import Params, PublicKey, SecretKey
from slhlab.traces import open_traces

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
) -> RecoveryResult:
    """Attack a set from `capture --schedule one-key`, with only what an observer has.

    Args:
        profile: A set from `capture --schedule profile`, or an earlier result's `profile`.
            By default the target is profiled on the simulator.
        out: A folder for result.json and report.html.
        key: The true key. It serves only to grade an attack that has failed, after the attack.
        trials: The most trials at each point of the curves of success and entropy, or 0 for no curves.
            By default 10 with `out` or `key`, and otherwise 0.
        effort: Scales the length of the search.
        rtl, firmware, target: What the set was captured with, if not the built-in sources.
    """
    check_effort(effort)
    if trials is None:
        trials = _TRIALS if out is not None or key else 0
    if trials < 0:
        raise InputError(f"the number of trials must not be negative: {trials}")
    with open_traces(traces) as opened:
        sources = Sources(target, rtl, firmware)
        victim = CapturedSet(opened, "one-key", sources)
        params, public = victim.conditions.params, victim.public_key()
        if key and key.public_key.to_bytes() != public.to_bytes():
            raise InputError(f"the given key is not the one that {victim.path} was captured with")
        if out is not None:
            check_folder(Path(out), [traces, None if isinstance(profile, Profile) else profile])
        if not isinstance(profile, Profile):
            profile = make_profile(victim, profile, sources)
        elif difference := profile.conditions.difference(victim.conditions):
            raise InputError(f"the profile and {victim.path} differ in {difference}")
        evidence = _gather(victim, profile)
    noise = victim.noise if profile.noise is None else profile.noise
    attempt = _attack(evidence, noise, params, public, effort)
    result = RecoveryResult(
        sk_seed=attempt.sk_seed,
        guesses=attempt.guesses,
        path=victim.path,
        n_traces=len(np.unique(evidence[0].calls.trace)) if evidence else opened.n_traces,
        n_calls=sum(len(each.calls) for each in evidence),
        noise=noise,
        profile=profile,
        settings=victim.settings,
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
            guesses = _most_guesses(params, effort)
            grader = Grader(evidence, noise, truth, effort * _TRIAL_EFFORT, guesses)
            result = _with_curves(replace(result, by_traces=[whole]), grader, trials)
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
    found = cut_calls(victim.conditions.params, victim.fields, victim.batches(used), cuts)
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
        growth = grader.curve(grader.by_traces, by_traces, result.by_traces[0])
        single = grader.curve(grader.by_calls, by_calls, replace(growth[0], count=result.calls_a_trace))
    return replace(result, by_traces=growth, by_calls=single)
