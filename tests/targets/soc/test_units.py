"""The hash units, driven through their registers, against hashlib and published vectors."""

import hashlib
import random
import struct
from pathlib import Path

import pytest

from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import Design, build_firmware
from slhlab.targets.soc.regmap import MAP

READ, PLAY = 0x100, 3


class Unit:
    def __init__(self, target):
        firmware = build_firmware(Design(target), [Path(__file__).with_name("register_script.c")])
        self.soc = BootedSoc(target, firmware=firmware)
        self.shares = self.soc.design.keccak_shares
        if self.shares == 3:
            self.play(words(MAP.REG_MASK_SEED, bytes(range(20))) + command(MAP.OP_REMASK))

    def execute(self, code, data, answer_bytes):
        self.soc.write(MAP.MAILBOX_COMMAND, struct.pack("<I", code))
        self.soc.write(MAP.MAILBOX_MESSAGE_BYTES, struct.pack("<I", len(data)))
        self.soc.write(MAP.MAILBOX_MESSAGE, data)
        assert self.soc.step(100_000, start=True)[0] is Stop.DONE
        return self.soc.read(MAP.MAILBOX_SIGNATURE, answer_bytes)

    def play(self, script):
        data = b"".join(struct.pack("<II", *step) for step in script)
        return self.execute(PLAY, data, 4 * sum(register >= READ for register, _ in script))

    def sponge(self, padded, rate, rounds=24, windows=7):
        script = config(16, rounds, rate // 4) + command(MAP.OP_RAW) + absorb(padded)
        return b"".join(self.read(script * (i == 0) + command(MAP.OP_EMIT, type=i)) for i in range(windows))

    def read(self, script, register=MAP.REG_RESULT):
        """Play the script, and return the 32 bytes of the result or the tap."""
        reads = [(READ + register + i, 0) for i in reversed(range(8))]
        answer = self.play(script + reads + [(READ + MAP.REG_RESULT, 0)] * (register == MAP.REG_TAP))
        return b"".join(answer[i : i + 4] for i in range(28, -4, -4))

    def load_key(self, register, key):
        masks = [random.Random(i).randbytes(32) for i in range(self.shares - 1)]
        first = int.from_bytes(key.ljust(32, b"\0"))
        for mask in masks:
            first ^= int.from_bytes(mask)
        self.play(words(register, b"".join([first.to_bytes(32), *masks])))


def words(first, data):
    return [(first + i, word) for i, (word,) in enumerate(struct.iter_unpack("<I", data))]


def absorb(data):
    return [(MAP.REG_DATA, word) for _, word in words(0, data)]


def config(n, rounds=24, rate=34):
    return [(MAP.REG_CONFIG, (n // 8 - 2) | rounds << MAP.CONFIG_ROUNDS | rate << MAP.CONFIG_RATE)]


def command(op, **fields):
    return [(MAP.REG_COMMAND, op + sum(v << getattr(MAP, f"FIELD_{k.upper()}") for k, v in fields.items()))]


def pad(message, rate, domain):
    padded = bytearray(message + bytes([domain]) + bytes(-(len(message) + 1) % rate))
    padded[-1] |= 0x80
    return bytes(padded)


@pytest.fixture(params=["accel", "masked"])
def unit(request):
    return Unit(request.param)


def test_streams_agree_with_hashlib_at_every_length(unit):
    data = random.Random(1).randbytes(300)
    for length in range(len(data)):
        message = data[:length]
        assert unit.execute(MAP.CORE_KECCAK, message, 128) == hashlib.shake_256(message).digest(128)
        assert unit.execute(MAP.CORE_SHA256, message, 32) == hashlib.sha256(message).digest()
        assert unit.execute(MAP.CORE_SHA512, message, 64) == hashlib.sha512(message).digest()


def test_other_rates(unit):
    message = random.Random(2).randbytes(400)
    assert unit.sponge(pad(message, 168, 0x1F), 168)[:168] == hashlib.shake_128(message).digest(168)
    assert unit.sponge(pad(message, 72, 0x06), 72)[:64] == hashlib.sha3_512(message).digest()


def test_the_raw_permutation_reads_and_writes_the_whole_state(unit):
    state = unit.sponge(pad(b"abc", 136, 0x1F), 136)[:200]
    second = unit.sponge(state, 200)
    assert state[:136] + second[:136] == hashlib.shake_256(b"abc").digest(272)


def test_twelve_rounds_give_turboshake(unit):
    # RFC 9861, section 5: TurboSHAKE128 of the empty message, D = 0x1F.
    expected = "1e415f1c5983aff2169217277d17bb538cd945a397ddec541f1ce41af2c1b74c"
    assert unit.sponge(pad(b"", 168, 0x1F), 168, rounds=12, windows=1).hex() == expected


@pytest.mark.parametrize("n", [16, 24, 32])
def test_a_chain_and_each_of_its_taps(unit, n):
    rng = random.Random(n)
    pk_seed, sk_seed = rng.randbytes(n), rng.randbytes(n)
    layer, tree, keypair, chain = 21, rng.getrandbits(64), 0xABCDEF, 66

    def tweak(kind, step, value):
        adrs = struct.pack(">IIQIIII", layer, 0, tree, kind, keypair, chain, step)
        return hashlib.shake_256(pk_seed + adrs + value).digest(n)

    values = [tweak(5, 0, sk_seed)]
    for step in range(15):
        values.append(tweak(0, step, values[-1]))

    unit.load_key(MAP.REG_SK_SEED, sk_seed)
    setup = config(n) + words(MAP.REG_PK_SEED, pk_seed)
    setup += words(MAP.REG_LAYER, struct.pack("<III", layer, tree >> 32, tree & 0xFFFFFFFF))
    setup += words(MAP.REG_KEYPAIR, struct.pack("<III", keypair, chain, 0))
    assert unit.read(setup + command(MAP.OP_SECRET, steps=15))[:n] == values[15]
    for step in range(16):
        tapping = command(MAP.OP_SECRET, steps=15, tap_step=step, tap_enable=1)
        assert unit.read(setup + tapping, MAP.REG_TAP)[:n] == values[step]


@pytest.mark.parametrize("n", [16, 24, 32])
@pytest.mark.parametrize(("core", "function"), [(1, hashlib.sha256), (2, hashlib.sha512)])
def test_sha2_pads_a_tweakable_hash_at_every_position(n, core, function):
    unit, rng = Unit("accel"), random.Random(core)
    block, adrs = rng.randbytes(n).ljust(64 * core, b"\0"), bytes([0] * 9 + [1] + [0] * 12)
    unit.play(config(n) + command(MAP.OP_RAW, core=core) + absorb(block) + command(MAP.OP_SAVE, core=core))
    for length in range(0, 280, 4):
        data = rng.randbytes(length)
        script = [(MAP.REG_INDEX, 0), *command(MAP.OP_OPEN, core=core, type=1), *absorb(data)]
        got = unit.read(script + command(MAP.OP_CLOSE, core=core, type=1))
        assert got == function(block + adrs + data).digest()[:32]


def test_a_keyed_state_gives_only_its_output(unit):
    key = random.Random(3).randbytes(16)
    unit.load_key(MAP.REG_SK_SEED, key)
    # One round would give the key away, so PRF must ignore the setting.
    prf = unit.read(config(16, rounds=1) + command(MAP.OP_SECRET))
    state = hashlib.shake_256(bytes(16 + 19) + b"\5" + bytes(12) + key).digest(136)
    assert prf == state[:16] + bytes(16)
    for window in range(7):
        assert unit.read(command(MAP.OP_EMIT, type=window)) == prf
    for register in (MAP.REG_SK_SEED, MAP.REG_SK_PRF):
        assert unit.read(command(MAP.OP_EMIT), register) == prf  # these addresses read the result


def test_sk_prf_cannot_be_read_back_before_it_is_hashed():
    unit, key = Unit("masked"), bytes(range(1, 33))
    unit.load_key(MAP.REG_SK_PRF, key)
    assert unit.read(config(32) + command(MAP.OP_KEYED) + command(MAP.OP_EMIT)) == bytes(32)
    hashed = unit.read(absorb(pad(key, 136, 0x1F)[32:]) + command(MAP.OP_EMIT))
    assert hashed == hashlib.shake_256(key).digest(32)
