"""The attack on a set for which there is no profile."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slhlab._progress import progress
from slhlab.analysis.recovery import Attempt, Calls, Grade
from slhlab.analysis.recovery.grading import counts_below, grade
from slhlab.analysis.recovery.profiling import FEWEST_TRACES
from slhlab.analysis.recovery.unprofiled import Correlator, locate_public
from slhlab.errors import InputError
from slhlab.evaluate.recovery.profile import UNPROFILED, Profile
from slhlab.evaluate.recovery.sets import (
    FIRST,
    MOST_SAMPLES,
    CapturedSet,
    FirstCall,
    first_calls,
    quietest_deviation,
)

_MOST_TRIALS = 3


def correlate(
    victim: CapturedSet, confirm: Callable[[bytes], bool], effort: float, most_guesses: int
) -> tuple[Attempt, Profile, Calls | None]:
    """The attempt, what it took the samples to show, and the calls that it used, if it found any."""
    conditions, total = victim.conditions, victim.traces.n_traces
    if total < FEWEST_TRACES:
        raise InputError(f"without --profile the attack takes at least {FEWEST_TRACES} traces, not {total}")
    if len(np.unique(victim.fields["address" if victim.of_a_unit else "randomizer"], axis=0)) < FEWEST_TRACES:
        raise InputError(f"without --profile the signatures must differ, and those of {victim.path} repeat")
    # The leaf's index is no part of the words that locate the call.
    places = {guess.prefix: locate_public(calls) for guess, calls in first_calls(victim) if not guess.follows}
    regions = {guess: region for guess in FirstCall.each(victim) if (region := places[guess.prefix])}
    attempt, calls, tried = Attempt(None, 0, np.zeros(8 * conditions.params.n)), None, 0
    profile = Profile(conditions, [], {FIRST: None}, UNPROFILED, 0, None)
    for guess, region in regions.items():
        if (used := min(total, MOST_SAMPLES // 4 // len(region))) < total:
            victim.warnings.append(f"only the first {used:,} of the {total:,} traces fit the search's memory")
        if not guess.follows:  # the next guess has the same samples
            samples = guess.cut(victim, region, victim.batches(used)).samples
        found = replace(guess.cut(victim, range(1), [samples]), samples=samples)
        correlator = Correlator(found)
        with progress("Correlating, words of the key", correlator.n_steps) as advance:
            latest, template = correlator.attack(confirm, effort, most_guesses, advance)
        tried += latest.guesses
        if calls is None or latest.sk_seed:
            attempt, calls, noise = latest, found, quietest_deviation(found.samples)
            profile = replace(profile, sites=[guess.site(region)], templates={FIRST: template}, noise=noise)
        if attempt.sk_seed:
            break
    return replace(attempt, guesses=tried), profile, calls


def growth(
    calls: Calls, whole: Grade, sk_seed: bytes, trials: int, effort: float, most_guesses: int
) -> list[Grade]:
    """The attack afresh on ever fewer traces, down to a number at which it always fails."""
    grades, counts = [whole], [count for count in counts_below(len(calls)) if count >= FEWEST_TRACES]
    with progress("Grading, numbers of traces", len(counts)) as advance:
        while counts and grades[0].successes:
            count = counts.pop()
            starts = range(0, len(calls) - count + 1, count)[: min(trials, _MOST_TRIALS)]
            parts = (Correlator(calls.take(slice(start, start + count))) for start in starts)
            attempts = [each.attack(sk_seed.__eq__, effort, most_guesses)[0] for each in parts]
            grades.insert(0, grade(count, attempts, sk_seed))
            advance(1)
    return grades
