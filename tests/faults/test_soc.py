"""Faults and countermeasures in the Verilated SoC, on small sets."""

import random
from dataclasses import replace

import pytest
from faults.fault_support import REDUNDANT, SMALLEST, SOC_SET, inject_all, soc_source, tally, varied
from targets.soc.sim_support import altered

from slhlab import InputError, ToolError, slhdsa
from slhlab.faults import Request
from slhlab.faults.countermeasures import sign_guarded
from slhlab.faults.grading import Outcome
from slhlab.faults.secret_scan import SecretScan
from slhlab.sim import Signer
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.targets.soc.boot import offer_image, provisioned_loader
from slhlab.targets.soc.design import Design, build_firmware
from slhlab.targets.soc.faults.sites import MODELS, SocFault
from slhlab.targets.soc.regmap import MAP

long = pytest.mark.long
REQUEST = Request.from_seed(slhdsa.get_params(SOC_SET), 0)
BOOT_SKIPS = soc_source("shake:n=16,h=1,d=1,a=4,k=8", "hardened", "boot", models=("skip",))
BUSY_SITES = ("u_cpu.*", "*u_address*", "*u_result*", "*u_sk_seed*")


@pytest.fixture(scope="module")
def plain():
    with soc_source(SOC_SET).open() as injector:
        yield injector


def outcome(injector, *faults):
    return injector.inject_text(faults).injection.grade.outcome


@pytest.mark.parametrize("countermeasure", ["verify", *REDUNDANT])
def test_sign_makes_the_same_signature_under_each_countermeasure(cli, tmp_path, countermeasure):
    message = bytes(MAP.LIMIT_MESSAGE + 5)  # in two pieces
    slhdsa.write_key_pair(REQUEST.key, tmp_path / "sk.pem", tmp_path / "pk.pem")
    (tmp_path / "message").write_bytes(message)
    command = ("sign", "--key", tmp_path / "sk.pem", "--in", tmp_path / "message", "--sig", tmp_path / "sig")
    assert (
        cli(*command, "--deterministic", "--target", "accel", "--countermeasure", countermeasure).status == 0
    )
    assert (tmp_path / "sig").read_bytes() == slhdsa.sign(REQUEST.key, message, deterministic=True)
    (tmp_path / "sig").unlink()
    on_host = cli(*command, "--deterministic", "--countermeasure", countermeasure)
    if countermeasure == "dual":
        on_host.assert_error(2, "needs a simulated target")
    else:
        assert (tmp_path / "sig").read_bytes() == slhdsa.sign(REQUEST.key, message, deterministic=True)
    assert build_firmware(Design("accel", countermeasure=countermeasure)).size <= 16_400


def test_a_detected_fault_is_an_error_and_no_signature():
    signer = Signer(Design("accel", countermeasure="recompute"))
    with pytest.raises(ToolError, match="detected a fault"):
        signer.sign(replace(REQUEST.key, pk_root=bytes(16)), b"")
    with pytest.raises(ToolError, match="detected a fault"):
        sign_guarded(replace(REQUEST.key, pk_root=bytes(16)), b"", "shuffled")


def test_snapshots_and_early_stopping_change_nothing():
    with soc_source(SMALLEST, models=tuple(MODELS), sites=BUSY_SITES).open() as injector:
        replays = [injector.replay(number) for number in range(50)]
        assert replays == [
            injector.graded(injector.injector.inject(number, in_full=True)) for number in range(50)
        ]
        assert all(injector.inject_text([replay.injection.fault]) == replay for replay in replays)
    assert len({replay.injection.grade.outcome for replay in replays}) >= 4


def test_a_left_out_flip_has_the_effect_of_the_next_listed_one():
    source = soc_source(SMALLEST, "recompute", exhaustive=True, sites=("u_cpu.*", "u_ram.*"))
    with varied(source, exhaustive=False).open() as injector:
        end = injector.injector.cycles.stop
    with varied(source, window=f"{end - 150}:{end - 90}").open() as injector:
        listed = {injector.injector.faults(number)[0] for number in range(injector.survey().population)}
        sites = sorted({(fault.site, fault.bit) for fault in listed})
        assert len(listed) < len(sites) * 60 / 3
        generator, changed = random.Random(0), 0
        for _ in range(1500):
            fault = stand_in = SocFault(
                "flip", generator.choice(injector.injector.window), *generator.choice(sites)
            )
            while stand_in not in listed:
                stand_in = stand_in._replace(cycle=stand_in.cycle + 1)
            ours, theirs = (
                injector.inject_text([injector.injector.sites.text(each)]) for each in (fault, stand_in)
            )
            assert (ours.output, ours.injection.grade) == (theirs.output, theirs.injection.grade), fault
            changed += fault != stand_in and ours.injection.grade.outcome is not Outcome.HARMLESS
        assert changed > 50


def test_hangs_and_crashes_are_outcomes(plain):
    assert outcome(plain, "stuck0:cycle=5000,register=g_hash.u_hash.u_result.full_q") is Outcome.HANG
    assert outcome(plain, "stuck0:cycle=5000,register=u_cpu.valid_q") is Outcome.HANG
    assert outcome(plain, "stuck1:cycle=5000,register=u_cpu.pc_q,bit=31") is Outcome.CRASH
    assert outcome(plain, "flip:cycle=5000,address=0x20000") is Outcome.HARMLESS
    assert (
        outcome(plain, f"flip:cycle={plain.injector.cycles[-1]},address={MAP.MAILBOX_SIGNATURE + 99}")
        is Outcome.INVALID
    )


@pytest.mark.parametrize(
    "fault, cause",
    [
        ("skip:cycle=99999999", r"runs from 0 to \d\d,\d\d\d"),
        ("flip:cycle=1,register=u_cpu.pc_q,bit=32", "from 0 to 31"),
        ("flip:cycle=1,register=u_cpu.pc", "nearest are u_cpu.pc_q"),
        ("flip:cycle=1,address=0x40000", "from 0 to 262,143"),
        ("skip:cycle=1,instance=2", "from 1 to 1"),
        ("flip:cycle=1", "register is missing"),
    ],
)
def test_a_site_that_does_not_exist_is_refused(plain, fault, cause):
    with pytest.raises(InputError, match=cause):
        plain.inject_text([fault])


def test_a_secret_anywhere_in_the_mailbox_is_caught(plain):
    def spelled(word):
        bits = [bit for bit in range(32) if int.from_bytes(word, "little") >> bit & 1]
        return plain.inject_text([f"flip:cycle=9,address={0x3F000 + bit // 8},bit={bit % 8}" for bit in bits])

    assert spelled(REQUEST.key.sk_prf[4:8]).injection.grade.secret == "SK.prf"
    assert spelled(b"open").injection.grade.secret == ""


def test_the_scan_tells_withheld_values_from_published_ones():
    key, signature = REQUEST.key, slhdsa.sign_internal(REQUEST.key, REQUEST.message, REQUEST.opt_rand)
    scan, hashes = SecretScan(REQUEST, signature), Hashes(key.params, key.pk_seed)
    assert scan.find(signature, False) == ""
    keys = [(tree, leaf) for tree in range(2) for leaf in range(2)]
    for kind, name in ((AddressType.FORS_PRF, "FORS secret"), (AddressType.WOTS_PRF, "WOTS+ secret")):
        addresses = [
            Address(0, tree, kind, leaf, *at) for tree, leaf in keys for at in ((0, 0), (0, 1), (1, 0))
        ]
        values = b"".join(hashes.prf(address, key.sk_seed) for address in addresses)
        assert scan.find(signature + values, False) == name


@pytest.mark.parametrize(
    "countermeasure, expected",
    [("none", Outcome.EXPLOITABLE_VALID), *((name, Outcome.DETECTED) for name in REDUNDANT)],
)
def test_a_fault_in_fors_gets_out_only_without_redundancy(countermeasure, expected):
    with soc_source(SOC_SET, countermeasure, after="auto").open() as injector:
        found = outcome(injector, f"flip:cycle={injector.injector.cycles[0]},address=0x27000")
    assert found.exploitable if expected.exploitable else found is expected


@pytest.mark.parametrize("countermeasure", ["recompute", "dual"])
def test_the_same_fault_in_both_passes_gets_through(countermeasure):
    source = soc_source(SOC_SET, countermeasure, sites=("*u_address.tree_high_q",), window="2000:25000")
    assert tally(inject_all(varied(source, double="same-site"), 8))["exploitable"] > 0
    assert tally(inject_all(source, 8))["changed"] == 0


def test_one_fault_in_the_comparator_lets_no_faulty_signature_past():
    sites = ("*gate*", "delay_q", "host_*")
    counts = tally(
        inject_all(soc_source(SMALLEST, "dual", sites=sites, window="decision", after="auto"), 600)
    )
    assert (counts["changed"], counts["secret"]) == (0, 0)
    source = soc_source(SMALLEST, "dual", sites=("*gate*",), models=("flip", "stuck0", "stuck1"))
    counts = tally(inject_all(varied(source, window="decision", after="auto")))
    assert counts["detected"] == counts["injections"] > 2000


def test_the_decision_window_starts_after_a_standing_fault_within_it():
    source = varied(BOOT_SKIPS, window="decision")
    with source.open() as injector:
        late = injector.injector.window[50]
    with varied(source, after=f"flip:cycle={late},address=0x27000").open() as injector:
        assert injector.injector.window.start == late + 1


def test_no_skip_in_the_comparison_lets_a_faulty_signature_past():
    counts = tally(
        inject_all(soc_source(SMALLEST, "recompute", models=("skip",), window="decision", after="auto"))
    )
    assert (counts["exploitable"], counts["secret"]) == (0, 0) and counts["detected"] > 1000


def test_that_sweep_finds_the_skip_once_all_rests_on_one_comparison(tmp_path):
    old, new = (
        "&& !guard_doubt && guard_release",
        "&& (slh_copy(SECOND, FIRST, p->sig_bytes / 4), guard_doubt = 0, 1) && guard_release",
    )
    design = altered(tmp_path, "accel", "firmware", "guard/guard.c", old, new)
    source = soc_source(SMALLEST, "recompute", models=("skip",), window="decision", after="auto")
    assert tally(inject_all(varied(source, firmware=design.firmware)))["exploitable"] > 0


@pytest.mark.parametrize("target", ["accel", pytest.param("cpu", marks=long)])
def test_no_flip_in_the_answer_sends_a_word_of_the_key_along(target):
    source = soc_source(SMALLEST, "recompute", target=target, sites=("u_cpu.*", "u_ram.*"))
    with source.open() as injector:
        end = injector.injector.cycles.stop
    counts = tally(inject_all(varied(source, window=f"{end - 70}:{end}")))
    assert (counts["exploitable"], counts["secret"]) == (0, 0) and counts["injections"] > 10_000


@pytest.mark.parametrize("countermeasure", ["verify", *REDUNDANT])
def test_a_bit_that_is_stuck_from_the_start_gets_past_no_redundant_build(countermeasure):
    prefix = "u_first." if countermeasure == "dual" else ""
    with soc_source(SOC_SET, countermeasure).open() as injector:
        # The top layer is layer 1, so its root still comes out as PK.root.
        found = outcome(injector, f"stuck1:cycle=0,register={prefix}g_hash.u_hash.u_address.layer_q,bit=0")
    assert found.exploitable if countermeasure == "verify" else found is Outcome.DETECTED


def test_one_skip_defeats_the_plain_boot_loader_but_not_the_hardened_one(cli, tmp_path):
    options = "--level boot --countermeasure all --model skip --window decision --injections all --json"
    result = cli("faults", "sweep", *options.split(), "--out", tmp_path).json
    plain, hardened = result["countermeasures"]
    assert plain["exploitable"] > 0 and hardened["exploitable"] == 0 and hardened["injections"] > 50
    assert cli("faults", "inject", tmp_path, "--row", 100, "--json").json["matches_row"]


def test_the_hardened_loader_runs_a_good_image_only():
    key, image = slhdsa.keygen("shake-128f", bytes(48)), bytes.fromhex("1305d00c73001000")
    signature = slhdsa.sign(key, image)
    soc = provisioned_loader(Design("accel"), key.public_key, "boot/hardened_boot.c")
    assert not offer_image(soc, image + bytes(4), signature, 10**6).booted
    assert offer_image(soc, image, signature, 10**6).a0 == 205


def test_a_skip_while_the_image_is_hashed_misleads_only_one_of_the_two_roots(tmp_path):
    with BOOT_SKIPS.open() as injector:
        start, stop = injector.injector.trials.events["cycle"][:2]  # the first H_msg
    source = varied(BOOT_SKIPS, window=f"{start}:{stop}")
    assert tally(inject_all(source))["exploitable"] == 0
    one_root = altered(tmp_path, "accel", "firmware", "boot/hardened_boot.c", "roots[1][i]", "roots[0][i]")
    assert tally(inject_all(varied(source, firmware=one_root.firmware)))["exploitable"] > 0


@long
def test_no_skip_anywhere_defeats_the_hardened_loader():
    assert tally(inject_all(BOOT_SKIPS))["exploitable"] == 0


@long
@pytest.mark.parametrize("target", ["accel", "masked"])
@pytest.mark.parametrize("countermeasure", REDUNDANT)
def test_random_flips_release_nothing_exploitable(target, countermeasure):
    counts = tally(inject_all(soc_source(SOC_SET, countermeasure, target=target), 1000))
    assert (counts["exploitable"], counts["secret"]) == (0, 0) and counts["detected"] > 50


@long
@pytest.mark.parametrize(
    "target, countermeasure, after",
    [
        ("accel", "recompute", None),
        ("accel", "recompute", "auto"),
        ("accel", "dual", None),
        ("accel", "dual", "auto"),
    ],
)
def test_every_flip_in_the_comparison_and_release(target, countermeasure, after):
    counts = tally(
        inject_all(soc_source(SMALLEST, countermeasure, target=target, window="decision", after=after))
    )
    assert (counts["exploitable"], counts["secret"]) == (0, 0)


@pytest.mark.parametrize("countermeasure", ["recompute", "shuffled"])
def test_a_pointer_that_strays_into_the_mailbox_writes_nothing_faulty_there(countermeasure):
    """One flip of bit 17 turns an address in a draft into one that the host can read."""
    drafts, stack = range(MAP.GUARD_FIRST_DRAFT, MAP.GUARD_SECOND_DRAFT + 4096), MAP.MAILBOX_BASE - 4096
    grades = []
    with soc_source(SOC_SET, countermeasure).open() as injector:
        trials = injector.injector.trials
        for cycle in (3_000, 20_000, 67_000, 85_000):
            trials.stop_at(cycle)
            registers, words = trials.soc.register("u_cpu.u_regfile.x_q"), trials.soc.read(stack, 4096)
            sites = [
                f"register={registers.name},bit={32 * x + 17}"
                for x in range(32)
                if registers.value(x) in drafts
            ]
            for at in range(0, 4096, 4):
                if int.from_bytes(words[at : at + 4], "little") in drafts:
                    sites.append(f"address={stack + at + 2},bit=1")
            grades += [injector.inject_text([f"flip:cycle={cycle},{site}"]).injection.grade for site in sites]
    assert len(grades) > 20 and not any(grade.secret or grade.outcome.exploitable for grade in grades)
