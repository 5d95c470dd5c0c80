"""Asks whether two classes that were captured apart differ by more than two runs of one device would."""

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.alignment import likeness
from slhlab.analysis.statistics.sums import Floats
from slhlab.analysis.statistics.ttest import TTest
from slhlab.analysis.statistics.verdict import Assessment

_MOST_FITTED = 1 << 14  # samples
_SHARED = 0.5  # the correlation of two means that have the same pattern
_BROAD = 0.2  # of the samples


def runs_explain(assessment: Assessment, test: TTest | None) -> bool:
    """Whether no leak is left once another offset, gain and trigger delay are taken off the second class.

    Without the sums of a `test` of order 1, what is taken off is the t that all samples share.
    """
    t, critical = assessment.t, assessment.critical_value
    over = np.flatnonzero(np.abs(t) > critical)
    over = over[np.argsort(-np.abs(t[over]), kind="stable")[:_MOST_FITTED]]
    errors: Floats | float
    if test is None or test.order > 1:
        differences, fitted, errors = t[over], np.median(t), 1.0
    else:
        spread = np.arange(0, len(t), -(-len(t) // _MOST_FITTED))
        terms, all_differences, all_errors = _terms(test, spread)
        # A class with only noise in it has a gain of 0. A narrow leak on a flat trace would pass for that.
        first, second = terms[:, 1] + all_differences / 2, terms[:, 1] - all_differences / 2
        used = 3 if likeness(first, second) > _SHARED or assessment.n_over > _BROAD * len(t) else 1
        factors = _robust_fit(terms[:, :used], all_differences, all_errors)
        terms, differences, errors = _terms(test, over)
        fitted = np.einsum("ij,j->i", terms[:, :used], factors)
    # Clipping and rounding bend an offset, so what is left must also be as large as the part that was fitted.
    left = np.abs(differences - fitted)
    return not ((left > critical * errors) & (np.abs(differences) > 2 * np.abs(fitted))).any()


def _terms(test: TTest, samples: NDArray[np.intp]) -> tuple[Floats, Floats, Floats]:
    """What an offset, a gain and a delay add to each sample; the difference of the classes; and its error."""
    last = (test.n_samples or 1) - 1
    before, here, after = (
        np.array([test.moments(label, np.clip(samples + step, 0, last)) for label in range(2)])
        for step in (-1, 0, 1)
    )
    slopes = (after - before)[:, 0].mean(axis=0) / 2
    errors = np.sqrt(np.abs(here[:, 1] / np.array(test.counts)[:, None]).sum(axis=0))
    return (
        np.column_stack([np.ones(len(samples)), here[:, 0].mean(axis=0), slopes]),
        here[0, 0] - here[1, 0],
        errors,
    )


def _robust_fit(terms: Floats, values: Floats, errors: Floats) -> Floats:
    """The factors with the least absolute misfit, which a few leaking samples do not move."""
    scales = np.abs(terms).max(axis=0)
    scales[scales == 0] = 1
    terms, weights = terms / scales, np.ones(len(values))
    least = max(float(np.median(errors)), 1e-9 * float(np.abs(values).max())) or 1.0
    for _ in range(20):
        factors = np.linalg.lstsq(terms * weights[:, None], values * weights, rcond=None)[0]
        weights = np.sqrt(least / np.maximum(np.abs(values - np.einsum("ij,j->i", terms, factors)), least))
    return np.asarray(factors / scales)
