"""Small sets, and what theory expects of them."""

from dataclasses import replace

from slhlab.catalog.countermeasures import countermeasures_at
from slhlab.faults import HashSource, make_sources
from slhlab.faults.grading import signed_digits
from slhlab.faults.sweep.counts import totals
from slhlab.faults.sweep.tally import Tally
from slhlab.targets.faulting import Faults
from slhlab.targets.lookup import find_target

SMALL = "shake:n=16,h=4,d=2,a=3,k=4"
SOC_SET = "shake:n=16,h=2,d=2,a=2,k=2"
SMALLEST = "shake:n=16,h=1,d=1,a=1,k=1"
COUNTERMEASURES = list(countermeasures_at("hash"))
REDUNDANT = ("recompute", "shuffled", "dual")


def soc_source(params, countermeasure="none", level="rtl", **settings):
    return make_sources(level, [countermeasure], params=params, **settings)[0]


def varied(source, firmware=None, **settings):
    if isinstance(source, HashSource):
        return replace(source, **settings)
    if firmware:
        target = find_target(source.target.name, firmware=firmware)
        source = replace(source, target=target, faults=target.get(Faults))
    return replace(source, spec=replace(source.spec, **settings))


def inject_all(source, count=None):
    """`count` random injections, or else every one."""
    with varied(source, exhaustive=count is None).open() as injector:
        return [injector.replay(number).injection for number in range(count or injector.survey().population)]


def tally(injections):
    counted = Tally()
    for injection in injections:
        counted.add(injection)
    return totals(counted)


def expected_counts(target):
    """How many single faults are exploitable and how many verify, and Genet's count of the latter.

    He takes every call on the verifier's path as invalidating. But up to the value that is revealed, signer
    and verifier go on from the same faulty value: in each FORS tree, and in each chain below the top.
    """
    p, request = target.params, target.request
    fors, tree = p.k * (3 * 2**p.a - 1) + 1, 2**p.hp * (16 * p.len + 2) - 1
    off_path = 1 + fors - p.k * (p.a + 2) - 1 + (p.d - 1) * (tree - 16 * p.len - 1 - p.hp)
    digits = list(signed_digits(request.key.public_key, request.message, target.grader.fault_free).values())
    before_revealed = p.k + sum(digit + 1 for layer in digits[:-1] for digit in layer)
    return fors + (p.d - 1) * tree, off_path + before_revealed, off_path
