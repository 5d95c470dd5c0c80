// Decodes the Thumb instructions of Cortex-M cores, in the order of the architecture manuals' tables.
//
// Of the floating-point unit it knows the moves, loads and stores. An encoding that a core lacks is
// Undefined, and so is one that the manuals call unpredictable because it names the program counter.
#pragma once

#include "rare.h"

class ThumbDecoder {
  public:
    // `word` has the first halfword in its low bits.
    static Op decode(u32 word, u32 pc, Core core) {
        const bool wide = (word & 0xffff) >= 0xe800;
        ThumbDecoder decoder(wide ? rotated(word, 16u) : word & 0xffff, pc, core);
        Op op = wide ? decoder.wide() : decoder.narrow();
        if (decoder.refused_)
            op = undefined();
        else if (core == kCortexM0 && op.kind >= Kind::Load && op.kind <= Kind::StoreMany)
            op.with(kStrict);
        op.size = wide ? 2 : 1;
        return op;
    }

  private:
    static constexpr u32 kSp = 13, kLr = 14, kPc = 15, kSetsOutsideIt = kSets | kOutsideIt;

    ThumbDecoder(u32 word, u32 pc, Core core) : word_(word), pc_(pc + 4), core_(core) {}

    u32 at(u32 low, u32 count) const { return bits_of(word_, low, count); }
    void require(bool condition) { refused_ |= !condition; }
    void needs(Core core) { require(core_ >= core); }
    u32 reg(u32 low) { return require(at(low, 4) != kPc), at(low, 4); }
    u32 reg_or(u32 low, u32 instead) const { return at(low, 4) == kPc ? instead : at(low, 4); }
    u32 literal() const { return pc_ & ~3u; }

    static Op undefined() { return Op::of(Kind::Undefined); }
    static Op move(u32 rd, u32 rm) { return Op::of(Kind::Or, rd, kZero, rm); }
    static Op constant(u32 rd, u32 value) { return move(rd, kZero).value(value); }
    static Op jump(u32 rn, u32 offset) { return Op::of(Kind::Jump, kSink, rn).value(offset); }
    static Op by_register(u32 type, u32 rd, u32 rn, u32 rm) {
        return Op::of(Kind::Shift, rd, rn, rm).field(0, 0xff).second(type);
    }
    static Op access(bool loads, u32 bytes, u32 rt, u32 rn, u32 rm = kZero) {
        return Op::of(loads ? Kind::Load : Kind::Store, rt, rn, rm).second(bytes);
    }
    static Op extend(bool is_signed, u32 bits, u32 rd, u32 rn, u32 rm, u32 rotation) {
        Op op = Op::of(is_signed ? Kind::Extend : Kind::Add, rd, rn, rm);
        return op.field(rotation, bits_of(~0u, 0, bits)).second(bits - 1);
    }
    static Op &shifted(Op &op, u32 type, u32 amount) {
        if (type == kRor && !amount)
            return op.shifted(kLsr, 1).with(kRrx);
        return op.shifted(type, amount || type == kLsl ? amount : 32);
    }
    Op call(Op op, u32 bytes) const { return op.rd = kLr, op.field(0, (pc_ - 4 + bytes) | 1); }
    Op many(bool loads, u32 rn, u32 list, bool down, bool back, u32 first = 0) {
        require(list);
        Op op = Op::of(loads ? Kind::LoadMany : Kind::StoreMany, first, rn).field(0, list).with(kStrict);
        return op.value(down ? -4 * __builtin_popcount(list) : 0).with(back ? kBack : 0);
    }

    Op narrow() {
        const u32 rd = at(0, 3), rn = at(3, 3), rm = at(6, 3), high = at(8, 3), imm5 = at(6, 5),
                  imm8 = at(0, 8);
        const bool loads = at(11, 1);
        Op op = move(rd, rn);
        // clang-format off
        switch (at(11, 5)) {
        case 0: case 1: case 2: return shifted(op, at(11, 2), imm5).with(kSetsOutsideIt);
        case 3:
            op = Op::of(at(9, 1) ? Kind::Sub : Kind::Add, rd, rn, at(10, 1) ? u32(kZero) : rm);
            return op.value(at(10, 1) ? rm : 0).with(kSetsOutsideIt);
        case 4: return constant(high, imm8).with(kSetsOutsideIt);
        case 5: return Op::of(Kind::Sub, kSink, high).value(imm8).with(kSets);
        case 6: return Op::of(Kind::Add, high, high).value(imm8).with(kSetsOutsideIt);
        case 7: return Op::of(Kind::Sub, high, high).value(imm8).with(kSetsOutsideIt);
        case 8: return at(10, 1) ? special() : narrow_arithmetic(rd, rn);
        case 9: return access(true, 4, high, kZero).value(literal() + 4 * imm8);
        case 10: case 11: {
            constexpr u8 bytes[] = {4, 2, 1, 1, 4, 2, 1, 2};
            return access(at(9, 3) > 2, bytes[at(9, 3)], rd, rn, rm).with(at(9, 2) == 3 ? kSigned : 0);
        }
        case 12: case 13: return access(loads, 4, rd, rn).value(4 * imm5);
        case 14: case 15: return access(loads, 1, rd, rn).value(imm5);
        case 16: case 17: return access(loads, 2, rd, rn).value(2 * imm5);
        case 18: case 19: return access(loads, 4, high, kSp).value(4 * imm8);
        case 20: return constant(high, literal() + 4 * imm8);
        case 21: return Op::of(Kind::Add, high, kSp).value(4 * imm8);
        case 22: case 23: return narrow_other(rd, rn, imm8);
        case 24: case 25: return many(loads, high, imm8, false, !(loads && imm8 >> high & 1));
        case 26: case 27:
            if (at(9, 3) == 7)
                return Op::of(Kind::Trap);
            return Op::of(Kind::Branch).second(at(8, 4)).value(pc_ + sign_extended(2 * imm8, 9));
        }
        // clang-format on
        return jump(kZero, pc_ + sign_extended(2 * at(0, 11), 12));
    }

    Op narrow_arithmetic(u32 rd, u32 rm) const {
        const auto of = [&](Kind kind) { return Op::of(kind, rd, rd, rm).with(kSetsOutsideIt); };
        const auto test = [&](Kind kind) { return Op::of(kind, kSink, rd, rm).with(kSets); };
        // clang-format off
        switch (const u32 code = at(6, 4)) {
        case 0: return of(Kind::And);
        case 1: return of(Kind::Xor);
        case 2: case 3: case 4: return by_register(code - 2, rd, rd, rm).with(kSetsOutsideIt);
        case 5: return of(Kind::Adc);
        case 6: return of(Kind::Sbc);
        case 7: return by_register(kRor, rd, rd, rm).with(kSetsOutsideIt);
        case 8: return test(Kind::And);
        case 9: return Op::of(Kind::Rsb, rd, rm).with(kSetsOutsideIt);
        case 10: return test(Kind::Sub);
        case 11: return test(Kind::Add);
        case 12: return of(Kind::Or);
        case 13: return of(Kind::Mul).second(kZero);
        case 14: return of(Kind::AndNot);
        }
        // clang-format on
        return Op::of(Kind::OrNot, rd, kZero, rm).with(kSetsOutsideIt);
    }

    // Those that reach the high registers.
    Op special() {
        const u32 rd = at(7, 1) << 3 | at(0, 3), rm = reg_or(3, kZero), pc = rm == kZero ? pc_ : 0;
        switch (at(8, 2)) {
        case 0:
            return rd == kPc ? jump(reg(3), pc_) : Op::of(Kind::Add, rd, rd, rm).value(pc);
        case 1:
            return require(rd != kPc), Op::of(Kind::Sub, kSink, rd, reg(3)).with(kSets);
        case 2:
            return rd == kPc ? jump(rm, pc) : move(rd, rm).value(pc);
        }
        const Op op = jump(reg(3), 0).with(kStrict);
        return require(!at(0, 3)), at(7, 1) ? call(op, 2) : op;
    }

    Op narrow_other(u32 rd, u32 rm, u32 imm8) {
        // clang-format off
        switch (at(8, 4)) {
        case 0: return Op::of(at(7, 1) ? Kind::Sub : Kind::Add, kSp, kSp).value(4 * at(0, 7));
        case 1: case 3: case 9: case 11:
            needs(kCortexM3);
            return Op::of(Kind::Compare, kSink, rd).second(at(11, 1)).value(pc_ + 64 * at(9, 1) + 2 * at(3, 5));
        case 2: return extend(!at(7, 1), at(6, 1) ? 8 : 16, rd, kZero, rm, 0);
        case 4: case 5: return many(false, kSp, at(8, 1) << kLr | imm8, true, true);
        case 12: case 13: return many(true, kSp, at(8, 1) << kPc | imm8, false, true);
        case 6:
            require(at(5, 3) == 3 && (at(0, 4) == 1 || at(0, 4) == 2));
            return constant(at(1, 1) ? kPrimask : kFaultmask, at(4, 1));
        case 10: return require(at(6, 2) != 2), reversal(at(6, 2), rd, rm);
        case 14: return Op::of(Kind::Trap);
        case 15:
            if (!at(0, 4))
                return Op::of(Kind::Nop);
            needs(kCortexM3), require(at(4, 4) < 14 || (at(4, 4) == 14 && __builtin_popcount(at(0, 4)) == 1));
            return Op::of(Kind::It).second(imm8);
        }
        // clang-format on
        return undefined();
    }

    static Op reversal(u32 code, u32 rd, u32 rm) {
        constexpr Function functions[] = {kRev16, kReverseBits, kRevsh};
        return code ? rare_op(functions[code - 1], rd, kZero, rm) : Op::of(Kind::Swap, rd, kZero, rm);
    }

    // From here on the first halfword is in bits 16 to 31.
    Op wide() {
        if (at(27, 2) == 2 && at(15, 1))
            return control();
        needs(kCortexM3);
        if (at(27, 2) == 2)
            return at(25, 1) ? plain_immediate() : modified_immediate();
        if (at(26, 1))
            return at(28, 1) ? undefined() : floating();
        if (at(27, 2) == 1)
            return at(25, 1) ? shifted_register() : at(22, 1) ? dual() : multiple();
        if (!at(25, 1))
            return single();
        return !at(24, 1) ? registers() : at(23, 1) ? long_multiply() : multiply();
    }

    Op multiple() {
        const u32 rn = reg(16), list = at(0, 16);
        const bool loads = at(20, 1), back = at(21, 1);
        require(at(23, 1) != at(24, 1) && !at(kSp, 1) && (loads || !at(kPc, 1)) && !(back && list >> rn & 1));
        return many(loads, rn, list, at(24, 1), back);
    }

    // With 8 bits of offset, and the bits that say whether it is added, when, and whether it is kept.
    Op &indexed(Op &op, u32 offset, bool before, bool adds, bool back) {
        op.value(adds ? offset : 0 - offset).with((before ? 0 : kAfter) | (back ? kBack : 0));
        if (op.rn == kPc)
            require(!back), op.rn = kZero, op.imm += literal();
        return require(!back || op.rn != op.rd), op;
    }

    Op dual() {
        const bool loads = at(20, 1);
        if (at(24, 1) || at(21, 1)) {
            Op op = Op::of(loads ? Kind::Load2 : Kind::Store2, reg(12), loads ? at(16, 4) : reg(16));
            require(!(at(21, 1) && op.rn == at(8, 4)));
            return indexed(op.second(reg(8)).with(kStrict), 4 * at(0, 8), at(24, 1), at(23, 1), at(21, 1));
        }
        if (!at(23, 1))
            return require(!loads || at(8, 4) == 15), exclusive(4, at(8, 4)).value(4 * at(0, 8));
        if (at(4, 4) < 2) {
            require(loads && at(8, 8) == 0xf0);
            Op op = Op::of(Kind::Table, kSink, reg_or(16, kZero), reg(0)).second(1 + at(4, 1));
            return op.value(pc_).field(0, op.rn == kZero ? pc_ : 0);
        }
        const u32 bytes = 1 << at(4, 2);
        require(at(8, 4) == 15 && bytes < 8 && (at(7, 1) || at(5, 2) == 2));
        require((at(6, 1) && !loads) || at(0, 4) == 15);
        if (at(7, 1)) // with acquire or release, which order nothing on one core
            needs(kCortexM33);
        return at(6, 1) ? exclusive(bytes, at(0, 4)) : access(loads, bytes, reg(12), reg(16)).with(kStrict);
    }

    Op exclusive(u32 bytes, u32 status) {
        if (at(20, 1))
            return Op::of(Kind::LoadExclusive, reg(12), reg(16)).second(bytes).with(kStrict);
        require(status != kPc);
        return Op::of(Kind::StoreExclusive, status, reg(16), reg(12)).second(bytes).with(kStrict);
    }

    Op single() {
        const bool loads = at(20, 1), is_signed = at(24, 1);
        const u32 bytes = 1 << at(21, 2);
        require(bytes < 8 && !(is_signed && (bytes == 4 || !loads)));
        Op op = access(loads, bytes, loads ? at(12, 4) : reg(12), loads ? at(16, 4) : reg(16));
        if (at(23, 1) || op.rn == kPc)
            indexed(op, at(0, 12), true, at(23, 1), false);
        else if (at(11, 1))
            require(at(10, 1) || at(8, 1)), indexed(op, at(0, 8), at(10, 1), at(9, 1), at(8, 1));
        else
            require(!at(6, 6)), op.rm = u8(reg(0)), op.shifted(kLsl, at(4, 2)).second(bytes);
        if (op.rd == kPc && bytes < 4) // a hint to preload
            return require(!(op.flags & kBack)), Op::of(Kind::Nop);
        if (op.rd == kPc)
            op.kind = Kind::LoadPc;
        return op.with(is_signed ? kSigned : 0);
    }

    // The operand is left to the caller.
    Op arithmetic() {
        constexpr Kind none = Kind::Undefined;
        constexpr Kind kinds[] = {Kind::And, Kind::AndNot, Kind::Or,  Kind::OrNot, Kind::Xor, none,
                                  none,      none,         Kind::Add, none,        Kind::Adc, Kind::Sbc,
                                  none,      Kind::Sub,    Kind::Rsb, none};
        const u32 code = at(21, 4);
        const bool tests = at(20, 1) && (code == 0 || code == 4 || code == 8 || code == 13);
        const u32 rd = tests ? reg_or(8, kSink) : reg(8), rn = code / 2 == 1 ? reg_or(16, kZero) : reg(16);
        return Op::of(kinds[code], rd, rn).with(at(20, 1) ? kSets : 0);
    }

    u32 amount() const { return at(12, 3) << 2 | at(6, 2); }
    u32 imm12() const { return at(26, 1) << 11 | at(12, 3) << 8 | at(0, 8); }

    Op shifted_register() {
        require(!at(15, 1));
        if (at(21, 4) == 6) {
            needs(kCortexM4), require(!at(20, 1) && !at(4, 1));
            return rare_op(at(5, 1) ? kPkhtb : kPkhbt, reg(8), reg(16), reg(0)).value(amount());
        }
        Op op = arithmetic();
        op.rm = u8(reg(0));
        return shifted(op, at(4, 2), amount());
    }

    Op modified_immediate() {
        constexpr u32 patterns[] = {1, 0x00010001, 0x01000100, 0x01010101};
        const u32 imm = imm12();
        if (imm >> 10)
            return arithmetic().value(rotated(0x80 | (imm & 0x7f), imm >> 7)).second(31);
        return arithmetic().value(at(0, 8) * patterns[imm >> 8]);
    }

    Op plain_immediate() {
        const u32 rd = reg(8), code = at(20, 5), low = amount(), last = at(0, 5);
        const bool is_signed = !(code & 8);
        require(code < 16 || !(at(26, 1) || at(5, 1)));
        // clang-format off
        switch (code) {
        case 0: case 10: {
            const u32 offset = code ? 0 - imm12() : imm12();
            return at(16, 4) == kPc ? constant(rd, literal() + offset)
                                    : Op::of(Kind::Add, rd, at(16, 4)).value(offset);
        }
        case 4: return constant(rd, at(16, 4) << 12 | imm12());
        case 12: return Op::of(Kind::Insert, rd, rd).field(0, 0xffff0000).value((at(16, 4) << 12 | imm12()) << 16);
        case 16: case 18: case 24: case 26:
            if (code & 2 && !low) {
                needs(kCortexM4), require(last < 16);
                return rare_op(is_signed ? kSsat16 : kUsat16, rd, reg(16), kZero).value(last + is_signed).with(kSets);
            }
            return rare_op(is_signed ? kSsat : kUsat, rd, reg(16), kZero)
                .value(at(21, 1) << 16 | low << 8 | (last + is_signed)).with(kSets);
        case 20: case 28: return require(low + last < 32), extend(is_signed, last + 1, rd, kZero, reg(16), low);
        case 22:
            require(last >= low);
            return Op::of(Kind::Insert, rd, rd, reg_or(16, kZero)).field(32 - low, ~0u >> (31 - last) & ~0u << low);
        }
        // clang-format on
        return undefined();
    }

    Op control() {
        const u32 sign = at(26, 1), j1 = at(13, 1), j2 = at(11, 1), low = 2 * at(0, 11);
        if (at(12, 1)) {
            const u32 top = sign << 2 | (j1 == sign) << 1 | (j2 == sign);
            const Op op = jump(kZero, pc_ + sign_extended(top << 22 | at(16, 10) << 12 | low, 25));
            return at(14, 1) ? call(op, 4) : (needs(kCortexM3), op);
        }
        require(!at(14, 1));
        if (at(23, 3) != 7) {
            const u32 offset = sign_extended(sign << 20 | j2 << 19 | j1 << 18 | at(16, 6) << 12 | low, 21);
            return needs(kCortexM3), Op::of(Kind::Branch).second(at(22, 4)).value(pc_ + offset);
        }
        if (word_ >> 8 == 0xf3af80) // hints
            return needs(kCortexM3), Op::of(Kind::Nop);
        if (word_ == 0xf3bf8f2f)
            return needs(kCortexM3), constant(kMonitor, 0);
        if (word_ >> 8 == 0xf3bf8f && at(4, 4) >= 4 && at(4, 4) <= 6) // barriers
            return Op::of(Kind::Nop);
        if (word_ >> 12 == 0xf3ef8)
            return at(0, 8) < 4 ? Op::of(Kind::ReadFlags, reg(8)) : move(reg(8), system_register());
        if (word_ >> 20 != 0xf38 || at(12, 4) != 8 || at(8, 2) || !at(10, 2))
            return at(20, 7) == 0x7f && j1 ? Op::of(Kind::Trap) : undefined();
        if (at(0, 8) >= 4)
            return move(system_register(), reg(16));
        require(!at(10, 1) || core_ >= kCortexM4);
        return Op::of(Kind::WriteFlags, kSink, reg(16))
            .with((at(11, 1) ? kSets : 0) | (at(10, 1) ? kBack : 0));
    }

    // They hold what is written to them, and do nothing: there are no interrupts, and one stack.
    u32 system_register() {
        // clang-format off
        switch (at(0, 8)) {
        case 5: return at(21, 1) ? kZero : kSink; // IPSR
        case 8: return kSp;
        case 9: return kProcessStack;
        case 10: case 11: return needs(kCortexM33), kStackLimit;
        case 16: return kPrimask;
        case 17: case 18: return needs(kCortexM3), kBasepri;
        case 19: return needs(kCortexM3), kFaultmask;
        case 20: return kControl;
        }
        // clang-format on
        return require(false), kSink;
    }

    Op registers() {
        const u32 rd = reg(8), rm = reg(0), code = at(20, 3);
        require(at(12, 4) == 15);
        if (!at(23, 1) && !at(7, 1))
            return require(!at(4, 3)), by_register(code / 2, rd, reg(16), rm).with(code & 1 ? kSets : 0);
        if (!at(23, 1)) {
            const u32 rn = reg_or(16, kZero), rotation = 8 * at(4, 2);
            require(code < 6 && !at(6, 1) && (core_ >= kCortexM4 || (rn == kZero && code / 2 != 1)));
            if (code / 2 != 1)
                return extend(!(code & 1), code & 4 ? 8 : 16, rd, rn, rm, rotation);
            return rare_op(kClz, rd, rn, rm).field(rotation, code & 1 ? kUxtab16 : kSxtab16);
        }
        if (!at(7, 1)) {
            needs(kCortexM4), require(code % 4 != 3 && at(4, 2) != 3);
            Op op = rare_op(kParallel, rd, reg(16), rm).field(code & 2 ? 16 : 0, kParallel);
            return op.value(code << 4 | at(4, 3)).with(at(4, 2) ? 0 : kBack);
        }
        require(code < 4 && !at(6, 1) && (code < 2 || !at(4, 2)));
        if (code & 1)
            return require(at(16, 4) == rm),
                   code == 1 ? reversal(at(4, 2), rd, rm) : rare_op(kClz, rd, kZero, rm);
        needs(kCortexM4);
        return code ? rare_op(kSelect, rd, reg(16), rm, kGe)
                    : rare_op(kQadd, rd, reg(16), rm).value(at(4, 2)).with(kSets);
    }

    Op multiply() {
        const u32 code = at(20, 3), rd = reg(8), rn = reg(16), rm = reg(0), ra = reg_or(12, kZero);
        require(!at(6, 2) && (code == 1 || !at(5, 1)));
        if (!code)
            return require(!at(4, 1) || ra != kZero),
                   Op::of(Kind::Mul, rd, rn, rm).second(ra).with(at(4, 1) * kSigned);
        constexpr Function functions[] = {kSmla, kSmlad, kSmlaw, kSmlsd, kSmmla, kSmmls, kUsada8};
        Op op = rare_op(functions[code - 1], rd, rn, rm, ra);
        needs(kCortexM4), require(code == 7 ? !at(4, 1) : code != 6 || ra != kZero);
        if (code >= 5)
            return op.value(at(4, 1));
        return op.field(16 * at(4, 1), op.mask).value(at(5, 1)).with(kSets);
    }

    // The Cortex-M3 ends a long multiplication early, and every core a division.
    Op long_multiply() {
        const u32 code = at(20, 3) << 4 | at(4, 4), rn = reg(16), rm = reg(0);
        if (code == 0x1f || code == 0x3f)
            return require(at(12, 4) == 15),
                   rare_op(code == 0x1f ? kSdiv : kUdiv, reg(8), rn, rm).with(kVaries);
        const auto of = [&](Function function, u32 rotation = 0) {
            Op op = Op::of(Kind::Long, reg(12), rn, rm).second(reg(8)).field(rotation, function);
            require(op.rd != op.sub && (core_ >= kCortexM4 || !at(4, 4)));
            return op.with((at(22, 1) ? kBack : 0) | (core_ == kCortexM3 ? kVaries : 0));
        };
        // clang-format off
        switch (code) {
        case 0x00: case 0x40: return of(kSmlal);
        case 0x20: case 0x60: return of(kUmlal);
        case 0x48: case 0x49: case 0x4a: case 0x4b: return of(kSmlalHalves, 16 * at(4, 1)).value(at(5, 1));
        case 0x4c: case 0x4d: return of(kSmlald, 16 * at(4, 1));
        case 0x5c: case 0x5d: return of(kSmlsld, 16 * at(4, 1));
        case 0x66: return of(kUmaal);
        }
        // clang-format on
        return undefined();
    }

    // The first single register that a field and its extra bit name. There are 16 double registers.
    u32 float_register(u32 low, u32 extra, bool is_double) {
        return require(!is_double || !at(extra, 1)), kFloats + 2 * at(low, 4) + at(extra, 1);
    }

    Op floating() {
        const bool is_double = at(8, 1), to_core = at(20, 1);
        needs(kCortexM4), require(at(9, 3) == 5 && at(24, 2) != 3);
        if (at(25, 1) && !at(4, 1)) {
            const u32 rd = float_register(12, 22, false), imm8 = at(16, 4) << 4 | at(0, 4);
            require(at(23, 1) && at(20, 2) == 3 && !is_double);
            if (!at(4, 4))
                return constant(rd,
                                imm8 >> 7 << 31 | (imm8 & 64 ? 0x3e000000 : 0x40000000) | (imm8 & 63) << 19);
            return require(!at(16, 4) && at(6, 2) == 1), move(rd, float_register(0, 5, false));
        }
        if (at(25, 1)) {
            const bool status = at(21, 3) == 7 && at(16, 4) == 1 && !at(7, 2);
            require(at(0, 7) == 16 && (status || !(at(21, 3) >> is_double)));
            const u32 other = status ? u32(kFpscr) : float_register(16, 7, is_double) + at(21, 1);
            return to_core ? move(reg(12), other) : move(other, reg(12));
        }
        if (at(21, 4) == 2) {
            const u32 first = float_register(0, 5, is_double);
            require(at(6, 2) == 0 && at(4, 1) && first + 1 < kZero && !(to_core && at(12, 4) == at(16, 4)));
            return to_core ? Op::of(Kind::Move2, reg(12), first, first + 1).second(reg(16))
                           : Op::of(Kind::Move2, first, reg(12), reg(16)).second(first + 1);
        }
        const u32 first = float_register(12, 22, is_double), count = at(0, 8);
        if (at(24, 1) && !at(21, 1)) {
            Op op = access(to_core, 4, first, to_core ? at(16, 4) : reg(16)).with(kStrict);
            if (is_double)
                op.second(first + 1).kind = to_core ? Kind::Load2 : Kind::Store2;
            return indexed(op, 4 * count, true, at(23, 1), false);
        }
        require(at(24, 1) != at(23, 1) && first + count <= kZero && !(is_double && count % 2));
        return many(to_core, reg(16), bits_of(~0u, 0, std::min(count, 32u)), at(24, 1), at(21, 1), first);
    }

    u32 word_, pc_;
    Core core_;
    bool refused_ = false;
};
