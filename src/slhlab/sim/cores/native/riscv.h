// Decodes RV32IMC with Zicsr, Zba, Zbb, Zbc, Zbs, Zbkb and Zknh. Anything else is Undefined.
#pragma once

#include "rare.h"

class RiscvDecoder {
  public:
    static Op decode(u32 word, u32 pc) {
        const RiscvDecoder decoder(word, pc);
        Op op = word % 4 == 3 ? decoder.full() : decoder.compressed();
        op.size = word % 4 == 3 ? 2 : 1;
        return op;
    }

  private:
    RiscvDecoder(u32 word, u32 pc) : word_(word), pc_(pc) {}

    u32 at(u32 low, u32 count) const { return bits_of(word_, low, count); }
    static u32 to(u32 number) { return number ? number : u32(kSink); }
    static u32 from(u32 number) { return number ? number : u32(kZero); }
    static Op undefined() { return Op::of(Kind::Undefined); }
    static Op alu(Kind kind, u32 rd, u32 rn, u32 rm) { return Op::of(kind, to(rd), from(rn), from(rm)); }
    static Op constant(Kind kind, u32 rd, u32 rn, u32 imm) { return alu(kind, rd, rn, 0).value(imm); }
    static Op shift(u32 type, u32 rd, u32 rn, u32 by) { return alu(Kind::Or, rd, 0, rn).shifted(type, by); }
    static Op load(u32 rd, u32 rn, u32 imm, u32 bytes) {
        return constant(Kind::Load, rd, rn, imm).second(bytes);
    }
    static Op store(u32 rs, u32 rn, u32 imm, u32 bytes) {
        return Op::of(Kind::Store, from(rs), from(rn)).value(imm).second(bytes);
    }
    Op jump(u32 rd, u32 rn, u32 imm) const {
        return constant(Kind::Jump, rd, rn, imm).field(0, pc_ + (word_ % 4 == 3 ? 4 : 2));
    }
    Op branch(u32 condition, u32 rn, u32 rm, u32 offset) const {
        return alu(Kind::Compare, 0, rn, rm).second(condition).value(pc_ + offset);
    }

    Op full() const {
        const u32 rd = at(7, 5), funct3 = at(12, 3), rs1 = at(15, 5), rs2 = at(20, 5);
        const u32 imm = sign_extended(at(20, 12), 12), bytes = 1 << (funct3 & 3);
        switch (at(0, 7)) {
        case 0x37:
            return constant(Kind::Or, rd, 0, word_ & 0xfffff000);
        case 0x17:
            return constant(Kind::Or, rd, 0, pc_ + (word_ & 0xfffff000));
        case 0x6f:
            return jump(rd, 0,
                        pc_ + sign_extended(
                                  at(31, 1) << 20 | at(12, 8) << 12 | at(20, 1) << 11 | at(21, 10) << 1, 21));
        case 0x67:
            return funct3 ? undefined() : jump(rd, rs1, imm);
        case 0x63:
            if (funct3 / 2 == 1)
                break;
            return branch(
                funct3, rs1, rs2,
                sign_extended(at(31, 1) << 12 | at(7, 1) << 11 | at(25, 6) << 5 | at(8, 4) << 1, 13));
        case 0x03:
            if (bytes == 8 || funct3 == 6)
                break;
            return load(rd, rs1, imm, bytes).with(funct3 < 2 ? kSigned : 0);
        case 0x23:
            return funct3 > 2 ? undefined() : store(rs2, rs1, (imm & ~31u) | rd, bytes);
        case 0x13:
            return funct3 % 4 == 1 ? unary(rd, funct3, rs1, rs2) : plain(funct3, rd, rs1, 0).value(imm);
        case 0x33:
            return binary(rd, funct3, rs1, rs2);
        case 0x0f:
            return funct3 ? undefined() : Op::of(Kind::Nop);
        case 0x73:
            return system(rd, funct3, rs1);
        }
        return undefined();
    }

    static Op plain(u32 funct3, u32 rd, u32 rs1, u32 rs2) {
        constexpr Kind kinds[] = {Kind::Add, Kind::Shift, Kind::Less, Kind::Less,
                                  Kind::Xor, Kind::Shift, Kind::Or,   Kind::And};
        Op op = alu(kinds[funct3], rd, rs1, rs2).with(funct3 == 2 ? kSigned : 0);
        return funct3 % 4 == 1 ? op.field(0, 31).second(funct3 == 1 ? kLsl : kLsr) : op;
    }

    // Those of one register, with or without a shift amount.
    Op unary(u32 rd, u32 funct3, u32 rs1, u32 amount) const {
        const auto of = [&](u32 function) { return rare_op(Function(function), to(rd), kZero, from(rs1)); };
        // clang-format off
        switch (at(25, 7) << 4 | funct3) {
        case 0x001: return shift(kLsl, rd, rs1, amount);
        case 0x005: return shift(kLsr, rd, rs1, amount);
        case 0x205: return shift(kAsr, rd, rs1, amount);
        case 0x305: return shift(kRor, rd, rs1, amount);
        case 0x241: return constant(Kind::AndNot, rd, rs1, 1u << amount);
        case 0x141: return constant(Kind::Or, rd, rs1, 1u << amount);
        case 0x341: return constant(Kind::Xor, rd, rs1, 1u << amount);
        case 0x245: return alu(Kind::Or, rd, 0, rs1).field(amount, 1);
        }
        switch (const u32 code = at(20, 12) << 4 | funct3) {
        case 0x6001: return of(kClz);
        case 0x6011: return of(kCtz);
        case 0x6021: return of(kCpop);
        case 0x6041: return alu(Kind::Extend, rd, 0, rs1).field(0, 0xff).second(7);
        case 0x6051: return alu(Kind::Extend, rd, 0, rs1).field(0, 0xffff).second(15);
        case 0x2875: return of(kOrcb);
        case 0x6985: return alu(Kind::Swap, rd, 0, rs1);
        case 0x6875: return of(kBrev8);
        case 0x08f1: return of(kZip);
        case 0x08f5: return of(kUnzip);
        case 0x1001: case 0x1011: case 0x1021: case 0x1031: return of(kSha256Sum0 + (code >> 4 & 3));
        }
        // clang-format on
        return undefined();
    }

    Op binary(u32 rd, u32 funct3, u32 rs1, u32 rs2) const {
        const auto of = [&](u32 function) {
            return rare_op(Function(function), to(rd), from(rs1), from(rs2));
        };
        const auto by = [&](u32 type) { return alu(Kind::Shift, rd, rs1, rs2).field(0, 31).second(type); };
        const u32 funct7 = at(25, 7);
        if (funct7 == 0)
            return plain(funct3, rd, rs1, rs2);
        if (funct7 == 1 && funct3)
            return of(kMulh + funct3 - 1).with(funct3 >= 4 ? kVaries : 0);
        if (funct7 == 5 && funct3)
            return of(kClmul + funct3 - 1);
        // clang-format off
        switch (funct7 << 4 | funct3) {
        case 0x010: return alu(Kind::Mul, rd, rs1, rs2).second(kZero);
        case 0x200: return alu(Kind::Sub, rd, rs1, rs2);
        case 0x204: return alu(Kind::XorNot, rd, rs1, rs2);
        case 0x205: return by(kAsr);
        case 0x206: return alu(Kind::OrNot, rd, rs1, rs2);
        case 0x207: return alu(Kind::AndNot, rd, rs1, rs2);
        case 0x102: case 0x104: case 0x106: return alu(Kind::Add, rd, rs2, rs1).shifted(kLsl, funct3 / 2);
        case 0x301: return by(kRol);
        case 0x305: return by(kRor);
        case 0x241: return of(kBclr);
        case 0x245: return of(kBext);
        case 0x341: return of(kBinv);
        case 0x141: return of(kBset);
        case 0x044: return of(kPack);
        case 0x047: return of(kPackh);
        case 0x280: case 0x290: case 0x2a0: case 0x2b0: return of(kSha512Sum0r + funct7 % 4);
        case 0x2e0: case 0x2f0: return of(kSha512Sig0h + funct7 % 2);
        }
        // clang-format on
        return undefined();
    }

    // The CSRs hold what is written to them, and do nothing. The counters are one CSR that counts its reads.
    Op system(u32 rd, u32 funct3, u32 rs1) const {
        if (!funct3)
            return Op::of(word_ == 0x10500073  ? Kind::Nop
                          : word_ & ~0x100073u ? Kind::Undefined
                                               : Kind::Trap);
        constexpr u16 known[] = {0x300, 0x301, 0x304, 0x305, 0x320, 0x340, 0x341, 0x342, 0x343, 0x344, 0xf14};
        const u32 csr = at(20, 12), place = u32(std::find(std::begin(known), std::end(known), csr) - known);
        const bool counter = (csr >> 8 == 0xb || csr >> 8 == 0xc) && (csr & 0x7f) < 3;
        if (funct3 == 4 || (place == std::size(known) && !counter))
            return undefined();
        Op op = funct3 & 4 ? constant(Kind::Csr, rd, 0, rs1) : constant(Kind::Csr, rd, rs1, 0);
        op.second(kCsrs + place + (counter && csr & 0x80)).field(funct3 & 3, 0);
        return op.with(counter && !(csr & 0x80) ? kBack : 0);
    }

    Op compressed() const {
        const u32 rd = at(7, 5), rs2 = at(2, 5), left = 8 + at(7, 3), right = 8 + at(2, 3);
        const u32 imm = sign_extended(at(12, 1) << 5 | rs2, 6);
        const u32 offset = at(5, 1) << 6 | at(10, 3) << 3 | at(6, 1) << 2;
        switch (at(0, 2) << 4 | at(13, 3)) {
        case 0x00: {
            const u32 added = at(7, 4) << 6 | at(11, 2) << 4 | at(5, 1) << 3 | at(6, 1) << 2;
            return added ? constant(Kind::Add, right, 2, added) : undefined();
        }
        case 0x02:
            return load(right, left, offset, 4);
        case 0x06:
            return store(right, left, offset, 4);
        case 0x10:
            return constant(Kind::Add, rd, rd, imm);
        case 0x11:
        case 0x15: {
            const u32 high = at(12, 1) << 11 | at(8, 1) << 10 | at(9, 2) << 8 | at(6, 1) << 7 | at(7, 1) << 6;
            const u32 low = at(2, 1) << 5 | at(11, 1) << 4 | at(3, 3) << 1;
            return jump(!at(15, 1), 0, pc_ + sign_extended(high | low, 12));
        }
        case 0x12:
            return constant(Kind::Or, rd, 0, imm);
        case 0x13: {
            const u32 added = at(12, 1) << 9 | at(3, 2) << 7 | at(5, 1) << 6 | at(2, 1) << 5 | at(6, 1) << 4;
            if (!imm)
                break;
            return rd == 2 ? constant(Kind::Add, 2, 2, sign_extended(added, 10))
                           : constant(Kind::Or, rd, 0, imm << 12);
        }
        case 0x14: {
            constexpr Kind kinds[] = {Kind::Sub, Kind::Xor, Kind::Or, Kind::And};
            if (at(10, 2) == 2)
                return constant(Kind::And, left, left, imm);
            if (at(12, 1))
                break;
            return at(11, 1) ? alu(kinds[at(5, 2)], left, left, right)
                             : shift(at(10, 1) ? kAsr : kLsr, left, left, rs2);
        }
        case 0x16:
        case 0x17: {
            const u32 away = at(12, 1) << 8 | at(5, 2) << 6 | at(2, 1) << 5 | at(10, 2) << 3 | at(3, 2) << 1;
            return branch(at(13, 1), left, 0, sign_extended(away, 9));
        }
        case 0x20:
            return at(12, 1) ? undefined() : shift(kLsl, rd, rd, rs2);
        case 0x22:
            return rd ? load(rd, 2, at(2, 2) << 6 | at(12, 1) << 5 | at(4, 3) << 2, 4) : undefined();
        case 0x24:
            if (rs2)
                return alu(Kind::Add, rd, at(12, 1) ? rd : 0, rs2);
            return rd ? jump(at(12, 1), rd, 0) : Op::of(at(12, 1) ? Kind::Trap : Kind::Undefined);
        case 0x26:
            return store(rs2, 2, at(7, 2) << 6 | at(9, 4) << 2, 4);
        }
        return undefined();
    }

    u32 word_, pc_;
};
