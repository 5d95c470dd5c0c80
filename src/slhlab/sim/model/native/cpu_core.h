// rtl/cpu/cpu_core.sv, with the ALU and the register file.
#pragma once

#include "cpu_decode.h"
#include "cpu_muldiv.h"
#include "soc_map.h"

class Core {
  public:
    // `bus` is the SoC. A fault calls bus.halt(), which ends the run.
    template <class Bus> INLINE void tick(Bus &bus, Toggles &t) {
        const Instruction &in = instr_q;
        const bool load_hazard = load_q && rd_q && (in.rs1 == rd_q || in.rs2 == rd_q);
        // Writing back first takes the place of the bypass.
        if (rd_q)
            t.set(x_q[rd_q], load_q ? loaded(bus.read_data()) : value_q);
        u32 rd = 0;
        if (!valid_q)
            advance(bus, t);
        else if (pc_q >= RAM_BYTES)
            bus.halt();
        else if (!load_hazard)
            execute(bus, rd, t);
        t.set(rd_q, rd);
    }

    // For solo.cpp. `writing` is the register that the next tick writes, or 0.
    u32 pc() const { return pc_q; }
    u32 instruction() const { return instr_q.word; }
    bool valid() const { return valid_q; }
    u32 writing() const { return rd_q; }
    u32 x(u32 index) const { return x_q[index][0]; }

  private:
    template <class Bus> INLINE void execute(Bus &bus, u32 &rd, Toggles &t) {
        const Instruction &in = instr_q;
        const u32 funct3 = in.funct3;
        const Word a = x_q[in.rs1], b = in.uses_rs2 ? x_q[in.rs2] : splat(in.imm);
        auto retire = [&](Word value, bool load = false) INLINED {
            rd = in.rd;
            t.set(load_q, load);
            t.set(width_q, funct3);
            t.set(value_q, value);
        };
        Word result = {};
        switch (in.action) {
            // clang-format off
        case Action::kAdd:          result = a + b; break;
        case Action::kSubtract:     result = a - b; break;
        case Action::kLess:         result = Word(SignedWord(a) < SignedWord(b)) & 1; break;
        case Action::kLessUnsigned: result = Word(a < b) & 1; break;
        case Action::kXor:          result = a ^ b; break;
        case Action::kOr:           result = a | b; break;
        case Action::kAnd:          result = a & b; break;
        case Action::kShiftLeft:    result = a << (b & 31); break;
        case Action::kShiftRight:   result = a >> (b & 31); break;
        case Action::kShiftSigned:  result = Word(SignedWord(a) >> SignedWord(b & 31)); break;
        case Action::kLui:          result = b; break;
        case Action::kAuipc:        result = b + pc_q; break;
        case Action::kFence:        return advance(bus, t);
        case Action::kHalt:         return bus.halt();
            // clang-format on
        case Action::kMulDiv: {
            const bool done = muldiv_.done();
            result = muldiv_.result();
            t.add(muldiv_.tick(funct3, a, b));
            if (!done)
                return;
            break;
        }
        case Action::kBranch:
            return advance(bus, t, bool(bus.follow(condition(funct3, a, b))) != (funct3 & 1), pc_q + in.imm);
        case Action::kJal:
            retire(splat(decode_pc_q));
            return advance(bus, t, true, pc_q + in.imm);
        case Action::kJalr:
            retire(splat(decode_pc_q));
            return advance(bus, t, true, bus.follow((a + b) & ~1u));
        case Action::kLoad:
            if (auto access = bus.request(a + b, funct3 & 3, false); access.ready) {
                retire(a + b, true);
                advance(bus, t);
                bus.load(access, t);
            }
            return;
        case Action::kStore:
            if (auto access = bus.request(a + in.imm, funct3, true); access.ready) {
                advance(bus, t); // a fetch in the same cycle still sees the old contents
                bus.store(access, repeated(funct3, b));
            }
            return;
        default:
            __builtin_unreachable();
        }
        retire(result);
        advance(bus, t);
    }

    template <class Bus> INLINE void advance(Bus &bus, Toggles &t, bool jump = false, u32 target = 0) {
        const u32 fetched = bus.fetch_data();
        const u32 next = jump ? target : decode_pc_q + (!decode_valid_q ? 0 : fetched % 4 == 3 ? 4 : 2);
        const Instruction &decoded = bus.decoder()(decode_pc_q, fetched);
        t.set(instr_q.word, decoded.word);
        instr_q = decoded;
        t.set(valid_q, decode_valid_q && !jump);
        decode_valid_q = true; // it rises only during the boot, which no trace covers
        t.set(pc_q, decode_pc_q);
        t.set(decode_pc_q, next);
        bus.fetch(next, t);
    }

    static INLINE Word condition(u32 funct3, Word a, Word b) {
        return funct3 < 4 ? Word(a == b) : funct3 & 2 ? Word(a < b) : Word(SignedWord(a) < SignedWord(b));
    }

    // A byte or halfword goes onto the bus in every position.
    static INLINE Word repeated(u32 funct3, Word value) {
        return funct3 == 2 ? value : funct3 ? (value & 0xffff) * 0x10001 : (value & 0xff) * 0x1010101;
    }

    // For a load, value_q holds the address.
    INLINE Word loaded(Word data) const {
        if (width_q & 2)
            return data;
        const int unused = width_q & 1 ? 16 : 24;
        const Word top = data >> (value_q & 3) * 8 << unused;
        return width_q & 4 ? top >> unused : Word(SignedWord(top) >> unused);
    }

    Word x_q[32] = {}, value_q = {};
    Instruction instr_q = {};
    u32 decode_pc_q = 0, pc_q = 0, rd_q = 0, width_q = 0;
    bool decode_valid_q = false, valid_q = false, load_q = false;
    MulDiv muldiv_;
};
