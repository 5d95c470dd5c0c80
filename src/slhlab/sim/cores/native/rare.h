// The arithmetic that is too rare to have an operation of its own: division, DSP and bit manipulation.
#pragma once

#include "op.h"

#include <algorithm>
#include <iterator>

// clang-format off
enum Function : u32 {
    // Both
    kClz, kReverseBits,
    // Arm. A parallel one has its kind in `imm`, and a saturating one its bits and shift.
    kRev16, kRevsh, kSdiv, kUdiv, kSsat, kUsat, kSsat16, kUsat16, kSxtab16, kUxtab16, kPkhbt, kPkhtb,
    kParallel, kQadd, kSelect, kSmla, kSmlaw, kSmlad, kSmlsd, kSmmla, kSmmls, kUsada8,
    kSmlal, kUmlal, kUmaal, kSmlalHalves, kSmlald, kSmlsld,
    // RISC-V, in the order of the encodings where they share a field
    kMulh, kMulhsu, kMulhu, kDiv, kDivu, kRem, kRemu, kClmul, kClmulr, kClmulh, kMin, kMinu, kMax, kMaxu,
    kCtz, kCpop, kOrcb, kBclr, kBext, kBinv, kBset, kPack, kPackh, kBrev8, kZip, kUnzip,
    kSha256Sum0, kSha256Sum1, kSha256Sig0, kSha256Sig1,
    kSha512Sum0r, kSha512Sum1r, kSha512Sig0l, kSha512Sig1l, kSha512Sig0h, kSha512Sig1h,
};
// clang-format on

// `extra` is the high word of a long result, the new GE bits, or whether the result has saturated.
struct Rare {
    u32 value, extra = 0;
};

namespace rare {

inline i64 low(u32 x) {
    return int16_t(x);
}
inline i64 high(u32 x) {
    return i32(x) >> 16;
}
inline Rare wide(u64 x) {
    return {u32(x), u32(x >> 32)};
}
inline Rare wrapped(i64 x) {
    return {u32(x), x != i32(x)};
}
inline Rare saturated(i64 x, u32 bits, bool is_signed) {
    const i64 most = (i64(1) << (bits - is_signed)) - 1, kept = std::clamp(x, is_signed ? ~most : 0, most);
    return {u32(kept), kept != x};
}
inline u32 halves(u32 bottom, u32 top) {
    return (bottom & 0xffff) | top << 16;
}

inline u32 reversed_in_bytes(u32 x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
}

inline u64 carryless(u32 n, u32 m) {
    u64 sum = 0;
    for (int i = 0; i < 32; i++)
        sum ^= m >> i & 1 ? u64(n) << i : 0;
    return sum;
}

// `kind` has op1 of the encoding in bits 4 to 6, whether it is unsigned in bit 2, and 1 to saturate or 2 to
// halve. ASX and SAX get their second operand with its halves exchanged.
inline Rare parallel(u32 n, u32 m, u32 kind) {
    const u32 op = kind >> 4, bits = op & 3 ? 16 : 8;
    const bool is_signed = !(kind & 4);
    Rare result = {0};
    for (u32 at = 0; at < 32; at += bits) {
        const auto part = [&](u32 x) -> i64 {
            return is_signed ? i64(i32(sign_extended(x >> at, bits))) : i64(bits_of(x, at, bits));
        };
        const bool subtracts = bool(op & 4) != (op & 2 && !at);
        const i64 sum = subtracts ? part(n) - part(m) : part(n) + part(m);
        const u32 kept = kind & 1 ? saturated(sum, bits, is_signed).value : u32(kind & 2 ? sum >> 1 : sum);
        result.value |= bits_of(kept, 0, bits) << at;
        if (is_signed || subtracts ? sum >= 0 : sum >> bits != 0)
            result.extra |= (bits == 8 ? 1 : 3) << at / 8;
    }
    return result;
}

} // namespace rare

// A long function has the old result in `a` (low) and `top`.
inline Rare compute(u32 function, u32 n, u32 m, u32 a, u32 top, u32 imm) {
    using namespace rare;
    const u64 sum = u64(top) << 32 | a;
    const i64 sn = i32(n), sm = i32(m), sa = i32(a), half = imm & 1 ? high(n) : low(n);
    const auto shifted = [&] { return imm >> 16 ? sn >> (imm >> 8 & 31) : i32(n << (imm >> 8 & 31)); };
    Rare result = {0};
    // clang-format off
    switch (Function(function)) {
    case kClz: return {m ? u32(__builtin_clz(m)) : 32};
    case kReverseBits: return {__builtin_bswap32(reversed_in_bytes(m))};
    case kRev16: return {rotated(__builtin_bswap32(m), 16u)};
    case kRevsh: return {u32(low(__builtin_bswap32(m) >> 16))};
    case kSdiv: return {m ? u32(sn / sm) : 0};
    case kUdiv: return {m ? n / m : 0};
    case kSsat: case kUsat: return saturated(shifted(), imm & 63, function == kSsat);
    case kSsat16: case kUsat16: {
        const Rare bottom = saturated(low(n), imm, function == kSsat16);
        result = saturated(high(n), imm, function == kSsat16);
        return {halves(bottom.value, result.value), bottom.extra | result.extra};
    }
    case kSxtab16: return {halves(n + int8_t(m), (n >> 16) + int8_t(m >> 16))};
    case kUxtab16: return {halves(n + u8(m), (n >> 16) + u8(m >> 16))};
    case kPkhbt: return {halves(n, m << imm >> 16)};
    case kPkhtb: return {halves(u32(sm >> (imm ? imm : 32)), n >> 16)};
    case kParallel: return parallel(n, m, imm);
    case kQadd: { // bit 0 of imm doubles, and bit 1 subtracts
        const Rare other = saturated(imm & 1 ? 2 * sn : sn, 32, true);
        result = saturated(imm & 2 ? sm - i32(other.value) : sm + i32(other.value), 32, true);
        return {result.value, result.extra | other.extra};
    }
    case kSelect:
        for (int i = 0; i < 4; i++)
            result.value |= (a >> i & 1 ? n : m) & 0xffu << 8 * i;
        return result;
    case kSmla: return wrapped(half * low(m) + sa);
    case kSmlaw: return wrapped((sn * low(m) >> 16) + sa);
    case kSmlad: return wrapped(low(n) * low(m) + high(n) * high(m) + sa);
    case kSmlsd: return wrapped(low(n) * low(m) - high(n) * high(m) + sa);
    case kSmmla: return {u32(((u64(a) << 32) + u64(sn * sm) + (u64(imm) << 31)) >> 32)};
    case kSmmls: return {u32(((u64(a) << 32) - u64(sn * sm) + (u64(imm) << 31)) >> 32)};
    case kUsada8:
        for (int at = 0; at < 32; at += 8)
            a += std::max(u8(n >> at), u8(m >> at)) - std::min(u8(n >> at), u8(m >> at));
        return {a};
    case kSmlal: return wide(sum + u64(sn * sm));
    case kUmlal: return wide(sum + u64(n) * m);
    case kUmaal: return wide(u64(n) * m + a + top);
    case kSmlalHalves: return wide(sum + u64(half * low(m)));
    case kSmlald: return wide(sum + u64(low(n) * low(m) + high(n) * high(m)));
    case kSmlsld: return wide(sum + u64(low(n) * low(m) - high(n) * high(m)));

    case kMulh: return {u32(sn * sm >> 32)};
    case kMulhsu: return {u32(sn * i64(m) >> 32)};
    case kMulhu: return {u32(u64(n) * m >> 32)};
    case kDiv: return {m ? u32(sn / sm) : ~0u};
    case kDivu: return {m ? n / m : ~0u};
    case kRem: return {m ? u32(sn % sm) : n};
    case kRemu: return {m ? n % m : n};
    case kClmul: return {u32(carryless(n, m))};
    case kClmulr: return {u32(carryless(n, m) >> 31)};
    case kClmulh: return {u32(carryless(n, m) >> 32)};
    case kMin: return {sn < sm ? n : m};
    case kMinu: return {std::min(n, m)};
    case kMax: return {sn < sm ? m : n};
    case kMaxu: return {std::max(n, m)};
    case kCtz: return {m ? u32(__builtin_ctz(m)) : 32};
    case kCpop: return {u32(__builtin_popcount(m))};
    case kOrcb:
        for (int at = 0; at < 32; at += 8)
            result.value |= u8(m >> at) ? 0xffu << at : 0;
        return result;
    case kBclr: return {n & ~(1u << m % 32)};
    case kBext: return {n >> m % 32 & 1};
    case kBinv: return {n ^ 1u << m % 32};
    case kBset: return {n | 1u << m % 32};
    case kPack: return {halves(n, m)};
    case kPackh: return {u32(u8(n) | u8(m) << 8)};
    case kBrev8: return {reversed_in_bytes(m)};
    case kZip: case kUnzip:
        for (u32 i = 0; i < 32; i++) {
            const u32 apart = i / 2 + i % 2 * 16;
            result.value |= function == kZip ? (m >> apart & 1) << i : (m >> i & 1) << apart;
        }
        return result;
    case kSha256Sum0: return {rotated(m, 2u) ^ rotated(m, 13u) ^ rotated(m, 22u)};
    case kSha256Sum1: return {rotated(m, 6u) ^ rotated(m, 11u) ^ rotated(m, 25u)};
    case kSha256Sig0: return {rotated(m, 7u) ^ rotated(m, 18u) ^ m >> 3};
    case kSha256Sig1: return {rotated(m, 17u) ^ rotated(m, 19u) ^ m >> 10};
    case kSha512Sum0r: return {n << 25 ^ n << 30 ^ n >> 28 ^ m >> 7 ^ m >> 2 ^ m << 4};
    case kSha512Sum1r: return {n << 23 ^ n >> 14 ^ n >> 18 ^ m >> 9 ^ m << 18 ^ m << 14};
    case kSha512Sig0l: return {n >> 1 ^ n >> 7 ^ n >> 8 ^ m << 31 ^ m << 25 ^ m << 24};
    case kSha512Sig0h: return {n >> 1 ^ n >> 7 ^ n >> 8 ^ m << 31 ^ m << 24};
    case kSha512Sig1l: return {n << 3 ^ n >> 6 ^ n >> 19 ^ m >> 29 ^ m << 26 ^ m << 13};
    case kSha512Sig1h: return {n << 3 ^ n >> 6 ^ n >> 19 ^ m >> 29 ^ m << 13};
    }
    // clang-format on
    return result;
}

inline Op rare_op(Function function, u32 rd, u32 rn, u32 rm, u32 ra = kZero) {
    return Op::of(Kind::Rare, rd, rn, rm).field(0, function).second(ra);
}
