// Runs operations, on one state or on many in lanes, and tells a watcher what they do.
#pragma once

#include "state.h"

// Why a run has stopped, as in sim/cores/cpu.py. Several may hold. From kTrapped on, it has crashed.
enum Stop : u32 {
    kReturned = 1,
    kSighted = 2,
    kReached = 4,
    kTrapped = 8,
    kUndefined = 16,
    kNoCode = 32,
    kBadAddress = 64,
    kMisaligned = 128,
    kInDevice = 256, // alone, it says that the model hangs
};

// A watcher hides those of these that it has a use for. What `stored` and `jumped` return stops the run.
struct Unwatched {
    INLINE void read(u32 /* register */) {}
    template <class Word> INLINE void writes(u32 /* register */, const Word & /* old */, const Word &) {}
    template <class Word> INLINE void operand(u32 /* bus */, u32 /* register */, const Word &) {}
    template <class Word> INLINE void result(const Word &) {}
    template <class Word> INLINE void transferred(const Word &) {}
    template <class Word> INLINE void loaded(u32 /* offset */, u32 /* bytes */, const Word &) {}
    template <class Word> INLINE void compared(const Word & /* the difference */) {}
    INLINE void storing(u32 /* offset */, u32 /* bytes */) {}
    INLINE u32 stored(u32 /* offset */, u32 /* bytes */) { return 0; }
    INLINE u32 jumped(u32 /* from */, u32 /* to */, u32 /* offset */) { return 0; }
    INLINE void beat(u32 /* pc */) { beats += !hidden; } // a cycle before the instruction's last
    INLINE void retired(u32 /* pc */) {}
    INLINE bool is_full() const { return false; }

    bool hidden = false; // while the lab's own code or a device's model runs
    u64 beats = 0;
};

struct Ran {
    u64 count; // of instructions
    u32 stop;
};

template <class S, class Watcher> NOINLINE Ran run(Image &, S &, Watcher &, u64 limit);

template <class S, class Watcher> class Executor {
    using Word = typename S::Word;

  public:
    INLINE Executor(Image &image, S &state, Watcher &watcher)
        : image_(image), s_(state), watcher_(watcher), pages_(image.pages.get()), ops_(image.ops.get()) {
        go(s_.pc);
    }

    INLINE Ran run(u64 limit) {
        u64 left = limit;
        while (left && !stop_ && !watcher_.is_full()) {
            if (s_.it) {
                at_ = next_, s_.pc = pc();
                stop_ = step(image_, s_, watcher_, image_.op_at(offset(), pc())), go(s_.pc);
                left -= !(stop_ & kReturned);
                continue;
            }
            do {
                at_ = next_, next_ += at_->size, left -= execute(*at_);
            } while (__builtin_expect(left && !stop_ && !watcher_.is_full(), 1));
            stop_ &= ~kInItBlock;
        }
        return {limit - left, finish()};
    }

    // Executes `op` in place of the next instruction, under the condition of an IT block if there is one.
    static NOINLINE u32 step(Image &image, S &state, Watcher &watcher, Op op) {
        Executor self(image, state, watcher);
        if (self.stop_)
            return self.stop_;
        self.at_ = self.next_, self.next_ += op.size;
        Word passes = 1u, before[3 + kGe - kN] = {};
        if (const u32 it = state.it) {
            passes = self.holds(it >> 4), state.it = it & 7 ? (it & 0xe0) | (it << 1 & 0x1f) : 0;
            op.flags &= op.flags & kOutsideIt ? ~kSets : 0xff;
        }
        // Arithmetic takes as long whether or not its condition holds, so lanes may differ in that.
        const bool blends =
            op.kind > Kind::Nop && op.kind < Kind::Load && !(op.flags & kVaries) && state.varies(passes);
        const u32 other = op.kind == Kind::Long || op.kind == Kind::Move2 ? op.sub : op.rd;
        const u32 written[] = {op.rd, other, kN, kZ, kC, kV, kQ, kGe};
        for (u32 i = 0; blends && i < std::size(written); i++)
            before[i] = state.r[written[i]];
        if (blends || self.agreed(passes, Decision::Branch))
            self.execute(op);
        else
            watcher.retired(self.pc());
        for (u32 i = 0; blends && i < std::size(written); i++)
            state.r[written[i]] = chosen(passes, state.r[written[i]], before[i]);
        return self.finish() & ~kInItBlock;
    }

  private:
    static constexpr u32 kInItBlock = 1u << 31; // a Stop of the fast loop alone

    INLINE u32 offset() const { return 2 * u32(at_ - ops_); }
    INLINE u32 pc() const { return origin_ + offset(); }
    INLINE u32 agreed(const Word &value, Decision kind) { return s_.agreed(value, kind, pc()); }
    INLINE void crash(u32 why, u32 address) { stop_ |= why, s_.address = address, next_ = at_; }

    INLINE u32 finish() {
        if (next_)
            s_.pc = origin_ + 2 * u32(next_ - ops_);
        return stop_;
    }

    INLINE u32 go(u32 address) {
        const u32 page = pages_[address / kPage], place = (page & ~1u) + address % kPage;
        if (RARELY(!page))
            return crash(kNoCode, address), 0;
        next_ = ops_ + place / 2, origin_ = address - place;
        return place;
    }

    INLINE void jump(u32 target, bool strict = false) {
        const u32 from = pc();
        if (RARELY(strict && !(target & 1)))
            crash(kNoCode, target);
        else if (const u32 place = go(target & ~1u))
            stop_ |= watcher_.jumped(from, target & ~1u, place);
    }

    INLINE const Word &get(u32 r) { return watcher_.read(r), s_.r[r]; }
    INLINE const Word &first(u32 r) { return watcher_.operand(0, r, s_.r[r]), get(r); }
    INLINE const Word &second(u32 r) { return watcher_.operand(1, r, s_.r[r]), get(r); }
    INLINE void put(u32 r, const Word &value) { watcher_.writes(r, s_.r[r], value), s_.r[r] = value; }
    INLINE void set(u32 r, const Word &value) { watcher_.result(value), put(r, value); }

    // Truth is 0 or 1, and is worked out without comparisons, which lanes lack.
    static INLINE Word nonzero(const Word &x) { return (x | (0u - x)) >> 31u; }
    static INLINE Word carry(const Word &a, const Word &b, const Word &sum) {
        return ((a & b) | ((a | b) & ~sum)) >> 31u;
    }
    static INLINE Word less(const Word &a, const Word &b, bool is_signed) {
        const Word bias = is_signed ? 1u << 31 : 0u;
        return carry(a ^ bias, ~(b ^ bias), a - b) ^ 1u;
    }
    static INLINE Word chosen(const Word &truth, const Word &yes, const Word &no) {
        return no ^ ((no ^ yes) & (0u - truth));
    }

    INLINE Word holds(u32 condition) {
        const auto zero = [&] { return nonzero(get(kZ)) ^ 1u; };
        const auto at_least = [&] { return get(kN) >> 31u ^ get(kV) ^ 1u; };
        // clang-format off
        switch (const u32 not_ = condition & 1; condition / 2) {
        case 0: return zero() ^ not_;
        case 1: return get(kC) ^ not_;
        case 2: return get(kN) >> 31u ^ not_;
        case 3: return get(kV) ^ not_;
        case 4: return (get(kC) & ~zero()) ^ not_;
        case 5: return at_least() ^ not_;
        case 6: return (at_least() & ~zero()) ^ not_;
        }
        // clang-format on
        return 1u;
    }

    INLINE Word plain_operand(const Op &op) {
        return (rotated(second(op.rm), u32(op.rot)) & op.mask) | op.imm;
    }

    INLINE Word operand(const Op &op) {
        if (RARELY(op.flags & (kSigned | kRrx)))
            return plain_operand(op) |
                   (op.flags & kRrx ? get(kC) << 31u : shifted_signed(s_.r[op.rm], 31u) & ~op.mask);
        return plain_operand(op);
    }

    INLINE void logical(const Op &op, const Word &value) {
        if (op.flags & kSets) {
            if (op.sub != kKeepCarry)
                put(kC, (s_.r[op.rm] | op.imm) >> u32(op.sub) & 1u);
            put(kN, value), put(kZ, value);
        }
        set(op.rd, value);
    }

    INLINE void add(const Op &op, const Word &a, const Word &b, const Word &carried) {
        const Word sum = a + b + carried;
        if (op.flags & kSets)
            put(kC, carry(a, b, sum)), put(kV, ((a ^ sum) & (b ^ sum)) >> 31u), put(kN, sum), put(kZ, sum);
        set(op.rd, sum);
    }

    // By 0 to 255 bits.
    static INLINE Word shifted(u32 type, const Word &x, const Word &by) {
        const Word whole = 0u - nonzero(by >> 5u);
        // clang-format off
        switch (type) {
        case kLsl: return x << (by & 31u) & ~whole;
        case kLsr: return x >> (by & 31u) & ~whole;
        case kAsr: return shifted_signed(x, (by | whole) & 31u);
        }
        // clang-format on
        return rotated(x, type == kRor ? by : 0u - by);
    }

    INLINE void shift(const Op &op) {
        const Word x = first(op.rn), by = plain_operand(op), value = shifted(op.sub, x, by);
        if (op.flags & kSets) {
            const Word last = shifted(op.sub, x, by - 1u);
            put(kC, chosen(nonzero(by), op.sub == kLsl ? last >> 31u : last & 1u, get(kC)));
            put(kN, value), put(kZ, value);
        }
        set(op.rd, value);
    }

    INLINE void rare(const Op &op) {
        const bool is_long = op.kind == Kind::Long, adds = is_long && op.flags & kBack;
        const Word n = first(op.rn), m = rotated(second(op.rm), u32(op.rot));
        const Word a = get(is_long ? adds ? op.rd : u8(kZero) : op.sub), top = get(adds ? op.sub : u8(kZero));
        if (op.flags & kVaries)
            agreed(n, Decision::Operand), agreed(m, Decision::Operand);
        Word value = 0u, extra = 0u;
        each_lane(n, [&](auto of) {
            const Rare found = compute(op.mask, of(n), of(m), of(a), of(top), op.imm);
            of(value) = found.value, of(extra) = found.extra;
        });
        if (is_long || op.flags & kBack)
            put(is_long ? op.sub : u8(kGe), extra);
        else if (op.flags & kSets)
            put(kQ, get(kQ) | extra);
        set(op.rd, value);
    }

    INLINE Word load(u32 address, u32 bytes) {
        const u32 page = pages_[address / kPage], place = (page & ~1u) + address % kPage;
        Word value = 0u;
        if (RARELY(!page))
            use_device(address, bytes, false, value);
        else
            value = s_.load(place, bytes), watcher_.loaded(place, bytes, value);
        watcher_.transferred(value);
        return value;
    }

    INLINE void store(u32 address, u32 bytes, const Word &whole) {
        const u32 page = pages_[address / kPage], place = page - 1 + address % kPage;
        Word value = bytes == 4 ? whole : whole & ((1u << 8 * bytes) - 1);
        watcher_.transferred(value);
        if (RARELY(!(page & 1)))
            return use_device(address, bytes, true, value);
        watcher_.storing(place, bytes), s_.store(place, bytes, value), stop_ |= watcher_.stored(place, bytes);
    }

    INLINE void use_device(u32 address, u32 bytes, bool writes, Word &value) {
        Word copy = value; // so that the usual way keeps `value` out of memory
        s_.pc = pc();
        if (const u32 stop = run_device(image_, s_, watcher_, address, bytes, writes, copy))
            crash(stop, s_.address);
        value = copy;
    }

    // If the model crashes, the state's `address` is where in the model, or else the address that is unknown.
    static NOINLINE u32 run_device(Image &image, S &state, Watcher &watcher, u32 address, u32 bytes,
                                   bool writes, Word &value) {
        const auto holds = [&](const Device &each) { return address - each.address < each.bytes; };
        const Device *end = image.devices + image.n_devices,
                     *device = std::find_if(image.devices, end, holds);
        if (device == end || watcher.hidden)
            return state.address = address, kBadAddress;
        Registers<Word> &registers = state, before = registers;
        state.r[image.a0] = address - device->address, state.r[image.a0 + 1] = writes ? value : Word(bytes);
        state.r[image.a0 + 2] = bytes, state.r[image.sp] = device->stack,
                           state.r[image.ra] = image.exit | image.arm;
        state.pc = writes ? device->write : device->read, state.it = 0, watcher.hidden = true;
        const u32 stop = ::run(image, state, watcher, 1 << 26).stop;
        value = state.r[image.a0] & bits_of(~0u, 0, 8 * bytes), before.address = state.pc;
        registers = before, watcher.hidden = false;
        return stop == kReturned ? 0 : kInDevice | stop;
    }

    // The address, after which rn may be written back.
    INLINE u32 address_of(const Op &op, u32 alignment, u32 &sum) {
        const u32 base = agreed(first(op.rn), Decision::Address);
        sum = base + (op.rm == kZero ? op.imm : agreed(plain_operand(op), Decision::Address));
        const u32 address = op.flags & kAfter ? base : sum;
        if (RARELY(op.flags & kStrict && address % alignment))
            crash(kMisaligned, address);
        return address;
    }

    INLINE void write_back(const Op &op, u32 sum) {
        if (op.flags & kBack)
            put(op.rn, sum);
    }

    INLINE void load_one(const Op &op) {
        u32 sum;
        Word value = load(address_of(op, op.sub, sum), op.sub);
        if (op.flags & kSigned)
            value = shifted_signed(value << (32u - 8 * op.sub), 32u - 8 * op.sub);
        write_back(op, sum), set(op.rd, value);
    }

    INLINE void transfer_many(const Op &op) {
        const u32 base = agreed(first(op.rn), Decision::Address);
        u32 address = base + op.imm, target = 0;
        if (RARELY(address % 4))
            return crash(kMisaligned, address);
        for (u32 list = op.mask; list && stop_ < kTrapped; address += 4) {
            const u32 r = op.rd + __builtin_ctz(list);
            if (op.kind == Kind::StoreMany)
                store(address, 4, second(r));
            else if (r == 15)
                target = agreed(load(address, 4), Decision::Branch);
            else
                set(r, load(address, 4));
            if (list &= list - 1)
                watcher_.beat(pc());
        }
        write_back(op, op.imm ? base + op.imm : address);
        if (op.kind == Kind::LoadMany && !op.rd && op.mask >> 15 && stop_ < kTrapped)
            jump(target, true);
    }

    // Blackman and Vigna's xoshiro128++. A state of zeros gives zeros, which is how masks are switched off.
    INLINE void random() {
        const u32 out = agreed(get(image_.a0), Decision::Address),
                  count = agreed(get(image_.a0 + 1), Decision::Branch);
        const bool was_hidden = std::exchange(watcher_.hidden, true);
        Word s[4], word = 0u;
        for (u32 i = 0; i < 4; i++)
            s[i] = load(image_.random_state + 4 * i, 4);
        for (u32 i = 0; i < count && stop_ < kTrapped; i++, word = word >> 8u) {
            if (i % 4 == 0) {
                const Word moved = s[1] << 9u;
                word = rotated(s[0] + s[3], 25u) + s[0];
                s[2] = s[2] ^ s[0], s[3] = s[3] ^ s[1], s[1] = s[1] ^ s[2], s[0] = s[0] ^ s[3];
                s[2] = s[2] ^ moved, s[3] = rotated(s[3], 21u);
            }
            store(out + i, 1, word);
        }
        for (u32 i = 0; i < 4; i++)
            store(image_.random_state + 4 * i, 4, s[i]);
        watcher_.hidden = was_hidden;
        if (stop_ < kTrapped)
            jump(agreed(get(image_.ra), Decision::Branch));
    }

    // Returns how many instructions that was.
    INLINE u32 execute(const Op &op) {
        const u32 here = pc();
        u32 address, sum;
        // clang-format off
        switch (op.kind) {
        case Kind::Undecoded: image_.op_at(offset(), pc()); return 0;
        case Kind::Undefined: crash(kUndefined, pc()); break;
        case Kind::NoCode: crash(kNoCode, pc()); break;
        case Kind::Trap: crash(kTrapped, pc()); break;
        case Kind::Return: stop_ |= kReturned; return 0;
        case Kind::Random: random(); break;
        case Kind::Nop: break;
        case Kind::And: logical(op, first(op.rn) & operand(op)); break;
        case Kind::Or: logical(op, first(op.rn) | operand(op)); break;
        case Kind::Xor: logical(op, first(op.rn) ^ operand(op)); break;
        case Kind::AndNot: logical(op, first(op.rn) & ~operand(op)); break;
        case Kind::OrNot: logical(op, first(op.rn) | ~operand(op)); break;
        case Kind::XorNot: logical(op, first(op.rn) ^ ~operand(op)); break;
        case Kind::Add: add(op, first(op.rn), operand(op), 0u); break;
        case Kind::Sub: add(op, first(op.rn), ~operand(op), 1u); break;
        case Kind::Rsb: add(op, ~first(op.rn), operand(op), 1u); break;
        case Kind::Adc: add(op, first(op.rn), operand(op), get(kC)); break;
        case Kind::Sbc: add(op, first(op.rn), ~operand(op), get(kC)); break;
        case Kind::Less: {
            const Word a = first(op.rn), b = plain_operand(op);
            watcher_.compared(a - b), set(op.rd, less(a, b, op.flags & kSigned));
            break;
        }
        case Kind::Shift: shift(op); break;
        case Kind::Mul: {
            const Word product = first(op.rn) * second(op.rm);
            if (op.flags & kSets)
                put(kN, product), put(kZ, product);
            set(op.rd, op.flags & kSigned ? get(op.sub) - product : get(op.sub) + product);
            break;
        }
        case Kind::Insert: set(op.rd, (first(op.rn) & ~op.mask) | plain_operand(op)); break;
        case Kind::Extend: set(op.rd, first(op.rn) + (plain_operand(op) ^ 1u << op.sub) - (1u << op.sub)); break;
        case Kind::Swap: {
            const Word x = second(op.rm);
            set(op.rd, (rotated(x, 8u) & 0xff00ff00u) | (rotated(x, 24u) & 0x00ff00ffu));
            break;
        }
        case Kind::Rare:
        case Kind::Long: rare(op); break;
        case Kind::Move2: set(op.rd, first(op.rn)), put(op.sub, second(op.rm)); break;
        case Kind::ReadFlags:
            set(op.rd, holds(4) << 31u | holds(0) << 30u | get(kC) << 29u | get(kV) << 28u | get(kQ) << 27u | get(kGe) << 16u);
            break;
        case Kind::WriteFlags: {
            const Word x = first(op.rn);
            if (op.flags & kSets)
                put(kN, x), put(kZ, ~x >> 30u & 1u), put(kC, x >> 29u & 1u), put(kV, x >> 28u & 1u), put(kQ, x >> 27u & 1u);
            if (op.flags & kBack)
                put(kGe, x >> 16u & 15u);
            break;
        }
        case Kind::Load: load_one(op); break;
        case Kind::Store: address = address_of(op, op.sub, sum), store(address, op.sub, second(op.rd)), write_back(op, sum); break;
        case Kind::Load2:
            address = address_of(op, 4, sum), set(op.rd, load(address, 4)), watcher_.beat(here);
            set(op.sub, load(address + 4, 4)), write_back(op, sum);
            break;
        case Kind::Store2:
            address = address_of(op, 4, sum), store(address, 4, second(op.rd)), watcher_.beat(here);
            store(address + 4, 4, second(op.sub)), write_back(op, sum);
            break;
        case Kind::LoadPc:
            address = agreed(load(address_of(op, 4, sum), 4), Decision::Branch), write_back(op, sum);
            if (stop_ < kTrapped)
                jump(address, true);
            break;
        case Kind::LoadMany:
        case Kind::StoreMany: transfer_many(op); break;
        case Kind::LoadExclusive: load_one(op), put(kMonitor, 1u); break;
        case Kind::StoreExclusive: {
            const u32 held = agreed(get(kMonitor), Decision::Branch);
            address = agreed(first(op.rn), Decision::Address) + op.imm;
            if (address % op.sub)
                crash(kMisaligned, address);
            else if (held)
                store(address, op.sub, second(op.rm));
            set(op.rd, held ^ 1u), put(kMonitor, 0u);
            break;
        }
        case Kind::Csr: {
            const Word old = get(op.sub), x = first(op.rn) | op.imm;
            put(op.sub, (op.rot == 1 ? x : op.rot == 2 ? old | x : old & ~x) + u32(op.flags == kBack));
            set(op.rd, old);
            break;
        }
        case Kind::It: s_.it = op.sub, stop_ |= kInItBlock; break;
        case Kind::Branch:
            if (agreed(holds(op.sub), Decision::Branch))
                jump(op.imm);
            break;
        case Kind::Compare: {
            const Word a = first(op.rn), b = second(op.rm);
            watcher_.compared(a - b);
            if (agreed(op.sub < 2 ? nonzero(a ^ b) ^ 1u : less(a, b, op.sub < 6), Decision::Branch) != (op.sub & 1u))
                jump(op.imm);
            break;
        }
        case Kind::Jump: address = agreed(first(op.rn), Decision::Branch) + op.imm, put(op.rd, op.mask), jump(address, op.flags & kStrict); break;
        case Kind::Table:
            address = agreed(first(op.rn) + second(op.rm) * u32(op.sub), Decision::Branch) + op.mask;
            address = op.imm + 2 * agreed(load(address, op.sub), Decision::Branch);
            if (stop_ < kTrapped)
                jump(address);
            break;
        default: __builtin_unreachable();
        }
        // clang-format on
        watcher_.retired(here);
        return 1;
    }

    Image &image_;
    S &s_;
    Watcher &watcher_;
    const u32 *const pages_;
    const Op *const ops_;
    const Op *at_ = nullptr, *next_ = nullptr;
    u32 origin_ = 0; // the address that offset 0 would have, in the present region
    u32 stop_ = 0;
};

// Runs at most `limit` instructions. After a crash, the state's pc is the instruction that caused it.
template <class S, class Watcher> NOINLINE Ran run(Image &image, S &state, Watcher &watcher, u64 limit) {
    return Executor<S, Watcher>(image, state, watcher).run(limit);
}
