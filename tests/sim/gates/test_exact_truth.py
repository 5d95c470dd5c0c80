"""The probing test against exact enumeration, on random circuits. `-m long -s` prints the docs' table."""

from collections import Counter

import pytest
from sim.gates.random_circuits import grade

from slhlab.sim.gates.prober import MODELS

_VERDICTS = ("proved", "tested", "inconclusive", "leak")
_WEAKER = ((0, 1), (0, 2), (1, 3), (2, 3))  # places in MODELS


def _print(title, graded):
    counts = Counter((each.leaks, each.verdict) for each in graded)
    sound, leaking = ([counts[leaks, verdict] for verdict in _VERDICTS] for leaks in (False, True))
    print(f"{title}: sound {dict(zip(_VERDICTS, sound, strict=True))}, leaking {leaking}")


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.long)])
def test_no_verdict_is_wrong_and_few_are_missing(count):
    graded = [grade(seed, MODELS[:1])[0] for seed in range(count)]
    traits = sorted({trait for each in graded for trait in each.traits})
    for trait in traits:
        _print(trait, [each for each in graded if trait in each.traits])
    _print("all", graded)
    for seed, each in enumerate(graded):
        assert not each.wrong_probes, seed
        assert each.verdict == "inconclusive" or (each.verdict == "leak") == each.leaks, seed
    for leaks in (False, True):
        verdicts = [each.verdict for each in graded if each.leaks == leaks]
        assert len(verdicts) > count / 5 and verdicts.count("inconclusive") <= 0.05 * len(verdicts)
    assert len(traits) == 9


@pytest.mark.parametrize("with_algebra", [True, False])
@pytest.mark.parametrize("count", [30, pytest.param(300, marks=pytest.mark.long)])
def test_a_stronger_model_finds_all_that_a_weaker_one_does(count, with_algebra):
    """Without the algebra, which a design may be too involved for, the search alone must see to that."""
    graded = [grade(seed, MODELS, with_algebra) for seed in range(10_000, 10_000 + count)]
    for model, column in zip(MODELS, zip(*graded, strict=True), strict=True):
        _print(model, column)
        assert {each.leaks for each in column} == {False, True}
    for seed, row in enumerate(graded):
        found = [each.verdict == "leak" for each in row]
        assert all(found[stronger] >= found[weaker] for stronger, weaker in _WEAKER), seed
        assert all(each.leaks for each in row if each.verdict == "leak"), seed
        assert not any(each.wrong_probes for each in row), seed
        assert not (row[0].leaks and row[0].verdict in ("proved", "tested")), seed
