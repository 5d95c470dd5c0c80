// What both kinds of sweep need: the faults of each instruction, the grades of finished runs, and the counts.
#pragma once

#include "runner.h"

// As in sim/cores/faults.py. `effects` returns those of the instruction at an offset, and `judge` the number
// of a grade, with kSensitive if the run has released a secret.
struct Plan {
    u32 (*effects)(u32 offset, u32 pc, u32 size, u64 registers_read, const Effect **list);
    u32 (*judge)(u32 stop, u32 returned, const u8 *output);
    const u64 *notable; // pairs of words, and single ones with zeros above them
    u64 seed;
    u32 n_notable;
    u32 exhaustive;
};

constexpr u32 kSensitive = 1u << 31, kUnchanged = kSensitive - 1;

struct Fault {
    u64 time;
    const Effect *effect;
};

// The faults at one instruction that had one grade. `sample` is a random one of those that were inferred.
struct Row {
    u32 place, pc, grade, padding;
    u64 executed, inferred, priority;
    Fault example, sample;
};

// Each instruction of a stretch of the run.
struct Step {
    u64 site; // a hash of its address and calling context
    u32 nth;  // pass through that site
    u32 pc, blamed;
};

class Accountant : public Runner {
  public:
    Accountant(const Layout &layout, const Golden &of, const Plan &plan)
        : Runner(layout, of), plan_(plan), effects_(layout.bytes / 2) {}

    std::vector<Row> take_rows() {
        std::vector<Row> rows;
        for (const auto &each : rows_)
            rows.push_back(each.second);
        return rows_.clear(), rows;
    }

    u32 judge_afresh(const State &state, u32 stop) const {
        return plan_.judge(stop, state.r[image.a0], &state.memory[golden.output]);
    }

    u32 judge(const State &state, u32 stop) {
        const auto [found, is_new] = grades_.emplace(mixed(output_hash(image, golden, state), stop), 0);
        if (is_new)
            found->second = judge_afresh(state, stop);
        const u32 grade = found->second;
        if (grades_.size() > kMostGrades)
            grades_.clear();
        return grade;
    }

    // Runs to the end, and returns the grade. `foreseen` then says whether that was inferred. A run that has
    // released a secret is repeated exactly. `spare` must have settled with `state`.
    u32 finish(State &state, State &spare, u64 now) {
        spare.become(state);
        const u64 before = work;
        const u32 stop = hurry(state, now);
        u32 grade = judge(state, stop & ~kForeseen);
        foreseen = stop & kForeseen;
        if (grade & kSensitive && golden.hashes_natively() && work - before < kMostRepeated && !foreseen)
            grade = judge(spare, proceed(spare, Pace::Exact, now));
        return grade & ~kSensitive;
    }

    bool foreseen = false;

    struct Effects {
        const Effect *list;
        u32 count, known;
    };

    const Effects &effects_at(u32 pc) {
        const u32 offset = image.offset_of(pc);
        Effects &found = effects_[offset / 2];
        if (const Op &op = image.op_at(offset, pc); !found.known++ && op.size)
            found.count = plan_.effects(offset, pc, op.size, registers_read(op), &found.list);
        return found.known = 1, found;
    }

  protected:
    static constexpr size_t kMostGrades = 1 << 20, kMostRepeated = 1 << 21;
    using Rows = std::unordered_map<u64, Row>;

    static u64 registers_read(const Op &op) {
        u64 read = u64(1) << op.rn | u64(1) << op.rm;
        if (op.kind == Kind::Store || op.kind == Kind::Store2 || (op.kind == Kind::Long && op.flags & kBack))
            read |= u64(1) << op.rd | (op.kind == Kind::Store ? 0 : u64(1) << op.sub);
        read |= op.kind == Kind::Mul || op.kind == Kind::Rare ? u64(1) << op.sub : 0;
        read |= op.kind == Kind::StoreMany ? u64(op.mask) << op.rd : 0;
        return read & ((u64(1) << kZero) - 1);
    }

    // The first two passes, the last, and about one other.
    bool is_chosen(const Step &step, u32 passes, u64 time) const {
        return plan_.exhaustive || step.nth < 2 || step.nth + 1 == passes ||
               (mixed(plan_.seed, time) >> 32) % passes == 0;
    }

    Row row_of(const Fault &fault, u32 place, u32 pc) const {
        const u64 priority =
            mixed(mixed(plan_.seed, fault.time), mixed(fault.effect->skip << 8 | fault.effect->reg,
                                                       fault.effect->flip ^ fault.effect->encoding));
        return {place, pc, 0, 0, 1, 0, priority, fault, fault};
    }

    static Row inferred(Row row) { return row.inferred += std::exchange(row.executed, 0), row; }

    static void add(Rows &rows, const Row &row) {
        const auto [found, is_new] = rows.try_emplace(mixed(u64(row.place) << 32 | row.pc, row.grade), row);
        if (Row &sum = found->second; !is_new) {
            if (row.inferred && (!sum.inferred || row.priority < sum.priority))
                sum.priority = row.priority, sum.sample = row.sample;
            sum.example = row.executed && !sum.executed ? row.example : sum.example;
            sum.executed += row.executed, sum.inferred += row.inferred;
        }
    }

    void count(Row row, u32 grade) { row.grade = grade, add(rows_, row); }

    const Plan plan_;

  private:
    Zeros<Effects> effects_;
    std::unordered_map<u64, u32> grades_;
    Rows rows_;
};
