"""Loading a key fails closed, and erasing it leaves nothing behind."""

import random
from dataclasses import replace

import pytest

from slhlab import ToolError, slhdsa
from slhlab.sim import Signer
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.regmap import MAP

KEY = slhdsa.keygen("shake:n=16,h=1,d=1,a=1,k=1", bytes(range(48)))
PARTS = KEY.sk_seed, KEY.sk_prf, KEY.pk_seed, KEY.pk_root
SHARES = KeyLoad.split("masked", *PARTS, random.Random(0).randbytes(SPLIT_BYTES))
SIGN = mailbox.sign(KEY.params, b"m", KEY.pk_seed)
long = pytest.mark.long


def load(shares=SHARES, forgotten=()):
    return [each for each in mailbox.load_key(KEY.params, shares) if each[0] not in forgotten]


def assert_signs(soc):
    soc.command(SIGN)
    assert soc.read(MAP.MAILBOX_SIGNATURE, KEY.params.sig_bytes) == slhdsa.sign_internal(
        KEY, b"m", KEY.pk_seed
    )


@pytest.mark.parametrize(
    "forgotten",
    [
        [MAP.MAILBOX_MASK_SEED],
        [MAP.MAILBOX_MASKS, MAP.MAILBOX_UNMASKED],
        [MAP.MAILBOX_MASKS, MAP.MAILBOX_UNMASKED, MAP.MAILBOX_MASK_SEED],
    ],
)
def test_a_host_that_forgets_the_masks_loads_no_key(forgotten):
    soc = BootedSoc("masked")
    with pytest.raises(ToolError, match="seed of zeros"):
        soc.command(load(forgotten=forgotten))
    assert soc.read(MAP.MAILBOX_SK_SEED, 192) == bytes(192)
    assert not any(each.data.any() for each in soc.registers if "u_sk_" in each.name)
    with pytest.raises(ToolError, match="STATUS_NO_KEY"):
        soc.command(SIGN)


@pytest.mark.parametrize("masks", [True, False])
def test_a_seed_or_a_consent_serves_one_load_only(masks):
    soc, shares = BootedSoc("masked"), KeyLoad.split("masked", *PARTS, bytes(range(SPLIT_BYTES)), masks)
    soc.command(load(shares))
    assert_signs(soc)
    with pytest.raises(ToolError, match="seed of zeros"):
        soc.command(load(shares, [MAP.MAILBOX_MASK_SEED, MAP.MAILBOX_UNMASKED]))
    with pytest.raises(ToolError, match="STATUS_NO_KEY"):
        soc.command(SIGN)


def test_every_byte_of_the_seed_counts():
    soc = BootedSoc("masked")
    for at in range(20):
        soc.command(load(replace(SHARES, mask_seed=(1 << 8 * at).to_bytes(20))))
    assert_signs(soc)


def test_shuffled_refuses_to_sign_in_an_order_of_zeros():
    soc = BootedSoc(Design("accel", countermeasure="shuffled"))
    soc.command(load(KeyLoad.split("accel", *PARTS, bytes(SPLIT_BYTES))))
    soc.command(mailbox.sign(KEY.params, b"m", KEY.pk_seed, bytes(range(16))))
    with pytest.raises(ToolError, match="seed of zeros"):
        soc.command(SIGN)


@pytest.mark.parametrize(
    ("target", "family", "countermeasure"),
    [
        ("accel", "shake", "none"),
        ("accel", "sha2", "none"),
        ("masked", "shake", "none"),
        ("masked", "sha2-keccak-prf", "none"),
        ("accel", "sha2", "shuffled"),
        pytest.param("accel", "shake", "dual", marks=long),
        pytest.param("cpu", "sha2", "none", marks=long),
        pytest.param("cpu", "shake", "recompute", marks=long),
    ],
)
def test_after_erasing_no_bit_depends_on_the_key(target, family, countermeasure):
    signer = Signer(Design(target, countermeasure=countermeasure))
    soc = signer._soc

    def state():
        # The multiplier keeps its last product, an offset into the signature.
        held = {each.name: each.data.tobytes() for each in soc.registers if "muldiv" not in each.name}
        return held | {"ram": soc.read(0, MAP.MAILBOX_BASE), "mailbox": soc.read(MAP.MAILBOX_SK_SEED, 192)}

    states = []
    for secrets in (bytes(range(64)), bytes(range(64, 128))):
        key = slhdsa.keygen(f"{family}:n=32,h=1,d=1,a=1,k=1", secrets + bytes(32))
        signature, _ = signer.sign(key, b"m")
        before = state()
        signer.erase()
        states.append((before, state()))
        with pytest.raises(ToolError, match="STATUS_NO_KEY"):
            soc.command(mailbox.sign(key.params, b"m", key.pk_seed, bytes(range(16))))
    (first, first_erased), (second, second_erased) = states
    assert first != second
    assert [name for name in first if first_erased[name] != second_erased[name]] == []

    # The firmware goes on from there.
    soc.command(mailbox.load_key(key.params, KeyLoad.split(target, *astuple(key), bytes(range(SPLIT_BYTES)))))
    request = mailbox.sign(key.params, b"n", key.pk_seed, bytes(range(16)))
    mailbox.transact(soc, request, lambda: soc.step(10**9, start=True))
    assert soc.read(MAP.MAILBOX_SIGNATURE, len(signature)) == slhdsa.sign_internal(key, b"n", key.pk_seed)


def astuple(key):
    return key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root


def test_an_unknown_command_erases_nothing():
    soc = BootedSoc("masked")
    soc.command(load())
    for command in (0, MAP.COMMAND_ERASE + 1):
        with pytest.raises(ToolError, match="STATUS_BAD_COMMAND"):
            soc.command([(MAP.MAILBOX_COMMAND, command.to_bytes(4, "little"))])
    assert_signs(soc)
