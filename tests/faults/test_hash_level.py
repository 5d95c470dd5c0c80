import pytest
from faults.fault_support import COUNTERMEASURES, REDUNDANT, SMALL, expected_counts, inject_all, tally

from slhlab import InputError
from slhlab.faults import HashSource
from slhlab.faults.grading import Outcome
from slhlab.faults.hash_sites import MODELS, SITES, HashFault
from slhlab.slhdsa import reference, sign_internal
from slhlab.slhdsa.hashes import AddressType, Hashes

EVERY_WAY = {"models": MODELS, "into": ("output", "output", "address", "count")}


@pytest.mark.parametrize("countermeasure", COUNTERMEASURES)
@pytest.mark.parametrize("params", [SMALL, "sha2:n=24,h=6,d=3,a=9,k=1"])
def test_the_shortcut_equals_signing_call_by_call(params, countermeasure):
    choices = [{"faults": 2}, *({"sites": (site,)} for site in SITES)]
    for choice in choices:
        with HashSource(params, countermeasure, **EVERY_WAY, **choice).open() as injector:
            for number in range(12 if "faults" in choice else 2):
                assert injector.replay(number) == injector.replay(number, in_full=True)


def test_the_shortcut_equals_signing_call_by_call_at_full_size():
    with HashSource("shake-128f", **EVERY_WAY).open() as injector:
        for number in range(12):
            assert injector.replay(number) == injector.replay(number, in_full=True)


@pytest.mark.parametrize("countermeasure", COUNTERMEASURES)
@pytest.mark.parametrize(
    "params", [SMALL, "sha2-keccak-prf:n=32,h=18,d=2,a=2,k=3", "kupyna:n=32,h=3,d=3,a=2,k=2"]
)
def test_without_a_fault_each_countermeasure_makes_the_ordinary_signature(params, countermeasure):
    if countermeasure == "layer-cache" and "h=18" in params:
        params = params.replace("h=18", "h=6")  # filling the cache would take 512 large trees
    target = HashSource(params, countermeasure).target()
    request = target.request
    expected = sign_internal(request.key, request.message, request.opt_rand)
    assert [target.sign([], chance)[0] for chance in range(8)] == [expected] * 8


@pytest.mark.parametrize("countermeasure, size", [("layer-cache", 2), ("branch-cache", None)])
@pytest.mark.parametrize("site", ["prf-msg", "h-msg"])
def test_a_cache_is_right_in_the_trees_that_a_faulted_digest_leads_to(site, countermeasure, size):
    params = "sha2:n=16,h=6,d=3,a=2,k=4"
    plain, cached = HashSource(params).target(), HashSource(params, countermeasure, cache_size=size).target()
    for seed in range(12):
        fault = f"{site}:model=random,seed={seed}"
        assert cached.inject(fault, chance=seed) == plain.inject(fault)


def test_a_faulted_signature_equals_that_of_the_faulted_reference(monkeypatch):
    target = HashSource(SMALL).target()
    leaf = target.grader.keys[0].leaf ^ 1  # off the path, where the reference makes each call once too

    class Faulted(Hashes):
        def f(self, adrs, value):
            result = super().f(adrs, value)
            if adrs[:1] + adrs[2:] == (0, AddressType.WOTS_HASH, leaf, 5, 7):
                return result[:1] + bytes([result[1] ^ 2]) + result[2:]
            return result

    monkeypatch.setattr(reference, "Hashes", Faulted)
    expected = reference.sign(target.request.key, target.request.message, target.request.opt_rand)
    assert expected != target.grader.fault_free
    assert target.inject(f"wots-step:layer=0,leaf={leaf},chain=5,step=7,bit=9").output == expected


def test_each_class_of_fault_has_its_known_outcome():
    target = HashSource("shake-128f").target()
    on, top = target.grader.keys[5].leaf, target.grader.keys[21].leaf
    cases = {
        "prf-msg": (Outcome.VALID, None),
        "h-msg:model=random": (Outcome.INVALID, None),
        "fors-key": (Outcome.EXPLOITABLE_INVALID, 0),
        f"wots-key:layer=5,leaf={on ^ 1}": (Outcome.EXPLOITABLE_VALID, 6),
        f"wots-key:layer=5,leaf={on ^ 1},into=count,model=skip": (Outcome.EXPLOITABLE_VALID, 6),
        f"wots-key:layer=5,leaf={on ^ 2},into=tree,bit=63": (Outcome.EXPLOITABLE_VALID, 6),
        f"chain-loop:layer=5,leaf={on ^ 1},chain=3,model=skip": (Outcome.EXPLOITABLE_VALID, 6),
        f"wots-key:layer=5,leaf={on}": (Outcome.EXPLOITABLE_INVALID, 6),
        f"wots-secret:layer=5,leaf={on},chain=0,model=zero": (Outcome.EXPLOITABLE_VALID, 6),
        "checksum:layer=5,model=zero": (Outcome.EXPLOITABLE_INVALID, 5),
        "digit:layer=5,chain=32,bit=3": (Outcome.INVALID, None),  # a later position discloses nothing
        f"wots-key:layer=21,leaf={top ^ 1}": (Outcome.INVALID, None),
        "tree-node:layer=21,height=3,node=0": (Outcome.HARMLESS, None),
    }
    for fault, expected in cases.items():
        grade = target.inject(fault).injection.grade
        assert (grade.outcome, grade.reuse and grade.reuse.key.layer) == expected, fault


def test_every_single_fault_of_a_small_set_is_counted_as_theory_says():
    source = HashSource("shake:n=16,h=3,d=3,a=3,k=12")
    injections = inject_all(source)
    exploitable, verifies, _ = expected_counts(source.target())
    assert len({injection.fault.partition("model")[0] for injection in injections}) == len(injections)
    counts = tally(injections)
    assert (counts["injections"], counts["exploitable"], counts["verifies"]) == (3648, exploitable, verifies)


@pytest.mark.parametrize("countermeasure", REDUNDANT)
def test_redundancy_releases_nothing_changed_for_any_single_fault(countermeasure):
    params = "shake:n=16,h=2,d=2,a=2,k=2"
    for choice in ({}, {"sites": ("digit", "checksum", "chain-loop")}):
        counts = tally(inject_all(HashSource(params, countermeasure, **EVERY_WAY, **choice)))
        assert counts["changed"] == 0 and counts["detected"] > 0.6 * counts["injections"]


def test_a_row_of_text_repeats_its_injection():
    for choice in ({"faults": 3}, {"sites": SITES}):
        with HashSource(SMALL, "recompute", **EVERY_WAY, **choice).open() as injector:
            for number in range(100):
                replay = injector.replay(number)
                assert injector.inject_text([replay.injection.fault]) == replay


def test_double_faults_defeat_recompute_and_blind_ones_rarely_defeat_the_others():
    def share(countermeasure, double):
        return (
            tally(inject_all(HashSource("shake-128f", countermeasure, double=double), 300))["exploitable"]
            / 300
        )

    assert share("recompute", "same-time") > 0.9
    assert share("shuffled", "same-time") < 0.02
    assert share("dual", "same-time") == 0
    assert share("dual", "same-site") > 0.9


def test_a_shuffled_pass_puts_each_part_first_about_equally_often():
    target = HashSource(SMALL, "shuffled").target()
    first_call = [HashFault(target.calls[0] + 2)]
    sites = [target.sign(first_call, chance)[1][0].site for chance in range(1400)]
    assert len(set(sites)) == 7 and all(150 < sites.count(site) < 250 for site in set(sites))


@pytest.mark.parametrize(
    "fault, cause",
    [
        ("wots-step:layer=22,leaf=0,chain=0,step=0", "no layer 22: it runs from 0 to 21"),
        ("wots-step:layer=0,leaf=0,chain=0,step=15", "from 0 to 14"),
        ("wots-key:layer=-1,leaf=0", "from 0 to 21"),
        ("wots-key:layer=0", "leaf is missing: it runs from 0 to 7"),
        ("fors-node:tree=0,height=5,node=2", "from 0 to 1"),
        ("fors-node:tree=0,height=0,node=0", "from 1 to 6"),
        ("call:number=105196", "from 0 to 105,195"),
        ("fors-key:bit=128", "from 0 to 127"),
        ("fors-key:pass=2", "from 1 to 1"),
        ("fors-key:model=zero,bit=1", "bit does not apply"),
        ("fors-key:bit=1,bit=2", "each field once"),
        ("h-msg:into=layer", "into does not apply"),
        ("laser", "choose from prf-msg"),
        (";", "no fault"),
    ],
)
def test_a_site_that_does_not_exist_is_refused(fault, cause):
    with pytest.raises(InputError, match=cause):
        HashSource("shake-128f").target().inject(fault)


def test_a_site_that_a_pass_never_visits_is_refused():
    with pytest.raises(InputError, match="never gets there"):
        HashSource(SMALL, "verify").target().inject("wots-secret:layer=0,leaf=0,chain=0,pass=2")
