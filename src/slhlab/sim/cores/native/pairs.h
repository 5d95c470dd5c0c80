// Second faults, in a run that has had a first one.
//
// A comparison reads what the first fault has damaged, and so does the release that follows it. No record of
// the golden run can stand for such code. So the second faults strike all that no record stands for, but for
// the hash function itself. Each is run to the end.
#pragma once

#include "accountant.h"

class Pairs : public Accountant {
  public:
    Pairs(const Layout &layout, const Golden &of, const Plan &plan)
        : Accountant(layout, of, plan), cursor_(image, *of.start), faulty_(image, *of.start),
          spare_(image, *of.start) {}

    struct Survey {
        u64 faults, chosen; // instructions are chosen
        u32 grade;          // of the first fault alone
        u32 refused_at; // the instruction after which it first runs code that the golden run does not, or 0
    };

    Survey survey(const Fault &first) {
        Survey found = {};
        passes_.clear();
        u32 last = 0;
        const u32 stop = walk(first, [&](const Step &step, u64) {
            passes_[step.site]++, found.faults += effects_at(cursor_.pc).count;
            if (!found.refused_at && !golden.executed[image.offset_of(cursor_.pc) / 2])
                found.refused_at = last;
            last = step.blamed;
        });
        found.grade = judge(cursor_, stop) & ~kSensitive;
        walk(first,
             [&](const Step &step, u64 now) { found.chosen += is_chosen(step, passes_[step.site], now); });
        return found;
    }

    // Strikes the chosen instructions with the numbers in `span`. The first fault must be the last surveyed.
    void sweep(const Fault &first, Span span, u32 place) {
        u64 number = 0;
        walk(first, [&](const Step &step, u64 now) {
            if (!is_chosen(step, passes_[step.site], now) || number++ - span.start >= span.stop - span.start)
                return;
            const Effects &effects = effects_at(cursor_.pc);
            for (const Effect *effect = effects.list; effect < effects.list + effects.count; effect++) {
                Stops watcher;
                watcher.marks = golden.marks, faulty_.become(cursor_);
                const u32 stop = inject(faulty_, *effect, watcher);
                const u32 grade = stop ? judge(faulty_, stop) & ~kSensitive
                                       : finish(faulty_, spare_, now + effect->steps());
                const Row row = row_of({now, effect}, place, step.blamed);
                count(foreseen && !stop ? inferred(row) : row, grade);
            }
        });
    }

  private:
    // Visits each instruction that may be struck, with `cursor_` before it. Returns how the run ends.
    template <class Visit> u32 walk(const Fault &first, Visit visit) {
        const bool is_narrowed = golden.in_function || golden.window_start || golden.window_stop != ~0ull;
        Calls calls;
        Stops watcher;
        std::unordered_map<u64, u32> passed;
        watcher.marks = golden.marks, watcher.wanted = kEntry, cursor_.become(*golden.start);
        u64 now = 0, hashed = 0;
        u32 blamed = cursor_.pc, hashing = 0, in_window = 0;
        const auto note = [&](const Calls::Frame &frame, int change) {
            hashing += change * (frame.entry == golden.boundary),
                hashed = frame.entry == golden.boundary ? now : hashed;
            in_window += change * bool(golden.marks[frame.offset / 2] & kWindow);
        };
        const auto enters = [&] {
            return calls.entered(image, cursor_, golden.marks, now,
                                 [&](const Calls::Frame &frame) { note(frame, -1); });
        };
        for (Ran ran = {0, kReached}; now < std::min(golden.patience(), hashed + golden.quiet());
             now += ran.count) {
            if (ran.stop & ~kReached)
                return ran.stop & ~kReached;
            const bool is_after = now > first.time,
                       in_time = now >= golden.window_start && now < golden.window_stop;
            const u64 edge = !is_after ? first.time : now < golden.window_start ? golden.window_start : ~0ull;
            const bool is_open =
                is_after && in_time && (is_narrowed ? !golden.in_function || in_window : !hashing);
            if (ran.stop && enters()) {
                note(calls.frames.back(), 1);
                const u64 length = is_open && is_narrowed
                                       ? 0
                                       : shortcut(cursor_, watcher, Pace::Exact, edge - now, is_after);
                ran = {length, length ? u32(kReached) : 0}, hashed = length ? now + length : hashed;
                continue;
            }
            if (std::exchange(ran, {}).stop)
                continue; // a call has ended, which may open or close the window
            watcher.until = calls.until();
            blamed = golden.marks[image.offset_of(cursor_.pc) / 2] & kLibrary ? blamed : cursor_.pc;
            if (now == first.time) {
                ran = {first.effect->steps(), inject(cursor_, *first.effect, watcher) | kReached};
                continue;
            }
            if (const u64 site = mixed(calls.context(), cursor_.pc); is_open && image.offset_of(cursor_.pc))
                visit(Step{site, passed[site]++, cursor_.pc, blamed}, now);
            ran = golden.run(image, cursor_, watcher, is_open ? 1 : std::min(edge - now, golden.quiet()));
        }
        return kHangs;
    }

    State cursor_, faulty_, spare_;
    std::unordered_map<u64, u32> passes_;
};
