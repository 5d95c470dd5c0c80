"""Keccak from FIPS 202, apart from the lab's, with a choice of its rounds."""

import struct


def next_constant(lfsr):
    """A round's constant, and the register of algorithm 5 after it."""
    constant = 0
    for j in range(7):
        constant |= (lfsr & 1) << (2**j - 1)
        lfsr = (lfsr << 1 ^ (lfsr >> 7) * 0x71) & 0xFF
    return constant, lfsr


def round_constants():
    constants, lfsr = [], 1
    for _ in range(24):
        constant, lfsr = next_constant(lfsr)
        constants.append(constant)
    return constants


def padded(data):
    block = bytearray((data + b"\x1f").ljust(200, b"\0"))
    block[135] ^= 0x80
    return bytes(block)


def one_round(state, constant):
    def rotate(lane, by):
        return (lane << by % 64 | lane >> 64 - by % 64) % 2**64

    a = struct.unpack("<25Q", state)
    c = [a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20] for x in range(5)]
    a = [a[i] ^ c[(i - 1) % 5] ^ rotate(c[(i + 1) % 5], 1) for i in range(25)]
    b, x, y = [a[0], *[0] * 24], 1, 0
    for t in range(24):
        lane, x, y = a[x + 5 * y], y, (2 * x + 3 * y) % 5
        b[x + 5 * y] = rotate(lane, (t + 1) * (t + 2) // 2)
    a = [b[y + x] ^ ~b[y + (x + 1) % 5] & b[y + (x + 2) % 5] for y in range(0, 25, 5) for x in range(5)]
    a[0] ^= constant
    return struct.pack("<25Q", *a)


def keccak(data, rounds):
    state = padded(data)
    for constant in map(round_constants().__getitem__, rounds):
        state = one_round(state, constant)
    return state
