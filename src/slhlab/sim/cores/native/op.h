// The operations that both instruction sets are decoded into. execute.h gives them their meaning.
#pragma once

#include <cstdint>

#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define RARELY(condition) __builtin_expect(bool(condition), 0)
#define EXPORT extern "C" __attribute__((visibility("default")))

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i32 = int32_t;
using i64 = int64_t;

// As in sim/cores/models.py.
enum Core : u32 { kRv32, kCortexM0, kCortexM3, kCortexM4, kCortexM33 };

// Arm has r0 to r14, and s0 to s31 from kFloats on. RISC-V has x1 to x31, and its CSRs from kCsrs on.
enum Register : u8 {
    kFloats = 16,
    kCsrs = 32,
    kZero = 48, // stands for an operand that is absent
    kSink,      // takes the results that are dropped
    kN,         // in bit 31
    kZ,         // set where this word is 0
    kC,
    kV,
    kQ,
    kGe,
    kMonitor,
    kPrimask,
    kBasepri,
    kFaultmask,
    kControl,
    kFpscr,
    kProcessStack,
    kStackLimit,
    kRegisters
};

// "The operand" is rm, rotated right by `rot`, ANDed with `mask` and ORed with `imm`.
enum class Kind : u8 {
    Undecoded,
    Undefined,
    NoCode,
    Trap,
    Return, // to the lab
    Random, // slhlab_random
    Nop,
    // rd = rn and the operand. A logical one takes its carry from bit `sub` of rm or imm, unless kKeepCarry.
    And,
    Or,
    Xor,
    AndNot,
    OrNot,
    XorNot,
    Add,
    Sub,
    Rsb,
    Adc,
    Sbc,
    Less,   // signed, if kSigned
    Shift,  // rn by the operand; `sub` is a ShiftType
    Mul,    // register `sub` plus rn * rm, or minus if kSigned
    Insert, // the operand, into the bits `mask` of rn
    Extend, // rn plus the operand, whose sign is its bit `sub`
    Swap,   // the bytes of rm
    Rare,   // function `mask` of rare.h, of rn, rotated rm, register `sub` and `imm`
    Long,   // the same, into rd and register `sub`, which it also reads if kBack
    Move2,  // rd = rn, and register `sub` = rm
    ReadFlags,
    WriteFlags, // from rn: NZCVQ if kSets, and GE if kBack
    // Those from here on touch memory or the program counter.
    Load,   // `sub` bytes at rn plus the operand
    Store,  // of rd
    Load2,  // rd and register `sub`
    Store2, //
    LoadPc,
    LoadMany,  // the registers rd + i for each bit i of `mask`, from rn + imm upwards
    StoreMany, //
    LoadExclusive,
    StoreExclusive, // of rm; rd gets the status
    Csr,            // rd = register `sub`, which rn | imm then replaces, sets or clears: `rot` is 1, 2 or 3
    It,             // `sub` is the new state
    Branch,         // to imm, if the Arm condition `sub` holds
    Compare,        // to imm, if rn and rm meet RISC-V's condition `sub`
    Jump,           // to rn + imm; rd = mask
    Table,          // to imm, plus twice the `sub` bytes at rn + rm * sub
};

enum Flag : u8 {
    kSets = 1,      // the condition flags; a rare function sets Q
    kOutsideIt = 2, // but not within an IT block
    kSigned = 4,    // the operand's bits outside `mask` repeat its sign; a load extends the sign
    kRrx = 8,       // the operand's top bit is the carry
    kAfter = 16,    // the address is rn alone
    kBack = 32,     // rn gets the sum; a rare function writes GE
    kVaries = 64,   // its time follows its operands
    kStrict = 128,  // the address must be aligned; a jump's target must be odd
};

enum ShiftType : u8 { kLsl, kLsr, kAsr, kRor, kRol };
constexpr u8 kKeepCarry = 0xff;

struct Op {
    Kind kind;
    u8 size; // in halfwords
    u8 rd, rn, rm, rot, flags, sub;
    u32 mask, imm;

    static Op of(Kind kind, u32 rd = kSink, u32 rn = kZero, u32 rm = kZero) {
        return {kind, 0, u8(rd), u8(rn), u8(rm), 0, 0, kKeepCarry, ~0u, 0};
    }

    Op &with(u32 more) { return flags |= u8(more), *this; }
    Op &value(u32 constant) { return imm = constant, *this; }
    Op &second(u32 number) { return sub = u8(number), *this; }
    Op &field(u32 rotation, u32 bits) { return rot = rotation & 31, mask = bits, *this; }

    // By 0 to 32 bits.
    Op &shifted(u32 type, u32 amount) {
        if (!amount)
            return *this;
        if (type == kLsl)
            return field(32 - amount, ~0u << amount).second(32 - amount);
        field(amount, type == kRor ? ~0u : u32(0xffffffffull >> amount)).second(amount - 1);
        return with(type == kAsr ? kSigned : 0);
    }
};

inline u32 bits_of(u32 word, u32 low, u32 count) {
    return word >> low & u32((1ull << count) - 1);
}

inline u32 sign_extended(u32 value, u32 bits) {
    return u32(i32(value << (32 - bits)) >> (32 - bits));
}

template <class Word, class Amount> INLINE Word rotated(Word x, Amount right) {
    return x >> (right & 31u) | x << ((0u - right) & 31u);
}
