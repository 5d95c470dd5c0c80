// Accounts for the faults of a run, segment by segment.
//
// Every fault is run to the end of its segment, most of them in lanes. There its state is compared with the
// golden one, in the cells that the rest of the run reads:
//   - If none differs, the fault has no effect.
//   - If only a hash value differs, the fault joins a group with all that damaged the same words, unless the
//     wrong value is a notable one. One member goes on into the next segment, and stands for the group.
//   - Any other fault is run to the end, and graded. In a sweep of all faults, its outcome may instead be
//   taken
//     from the same fault in earlier segments of the same kind.
#pragma once

#include "accountant.h"
#include "lanes.h"

#include <unordered_set>

// The cells that a run reads before it writes them.
class Liveness : public CellWatcher<Liveness> {
  public:
    explicit Liveness(u32 bytes) : cells_(cell_at(bytes)) {}

    INLINE void needs(u32 cell, u32 bits) {
        cells_[cell].live |= bits & ~cells_[cell].known, sets(cell, bits);
    }
    INLINE void sets(u32 cell, u32 bits) {
        if (RARELY(!cells_[cell].known))
            met_.push_back(cell);
        cells_[cell].known |= bits;
    }
    u32 operator[](u32 cell) const { return cells_[cell].live; }

    void clear() {
        for (const u32 cell : met_)
            cells_[cell] = {};
        met_.clear();
    }

  private:
    struct Bits {
        u32 known, live;
    };
    Zeros<Bits> cells_;
    std::vector<u32> met_;
};

// Notes what a few instructions overwrite, so that they can be undone.
struct Journal : CellWatcher<Journal> {
    explicit Journal(State &of) : state(of) {}

    INLINE void sets(u32 cell, u32) { old.push_back({cell, value_of(state, cell)}); }
    INLINE u32 jumped(u32, u32, u32) const { return 0; }
    void begin() { old.clear(), pc = state.pc, it = state.it; }
    void undo() {
        std::for_each(old.rbegin(), old.rend(), [&](const Cell &cell) { assign(state, cell); });
        state.pc = pc, state.it = it;
    }

    State &state;
    Cells old;
    u32 pc = 0, it = 0;
};

class Sweeper : public Accountant {
    static constexpr int kLanes = 4 * kVectorWords;

  public:
    Sweeper(const Layout &layout, const Golden &of, const Plan &plan)
        : Accountant(layout, of, plan), anchor_(image, *of.start), end_(image, *of.start),
          cursor_(image, *of.start), behind_(image, *of.start), leader_(image, *of.start),
          faulty_(image, *of.start), spare_(image, *of.start), lanes_(image, leader_), live_(layout.bytes),
          journal_(cursor_), notable_(plan.notable, plan.notable + plan.n_notable), filter_(kFilterBits) {
        for (const u64 value : notable_)
            filter_[u32(value) % kFilterBits] = true;
    }

    // Sweeps the instructions of a segment that run within `span`, and lie at the addresses of `code`. The
    // outcomes of faults in segments with the same `role` may be inferred from each other, unless it is 0.
    // Faults that damage fewer than `fewest` words join no group.
    void sweep(u32 number, Span span, const std::vector<Span> &code, u32 place, u32 role, u32 fewest) {
        const Segment &segment = golden.segments[number];
        if (segment.start != end_time_)
            flush();
        const std::vector<Group> carried = std::exchange(groups_, {});
        number_ = number, fewest_ = fewest, place_ = place,
        kind_ = role && plan_.exhaustive ? mixed(segment.kind, role) : 0;
        prepare(segment.start, golden.segments[number + 1].start),
            is_last_ = number + 2 == golden.segments.size();
        group_of_.clear(), same_state_.clear();
        for (const Group &group : carried)
            restore(group, behind_), follow(start_time_, {nullptr, &group, group.key});

        auto window = std::partition_point(golden.window.begin(), golden.window.end(),
                                           [&](const Span &each) { return each.stop <= span.start; });
        for (; window != golden.window.end() && window->start < span.stop; ++window)
            for (u64 time = std::max(span.start, window->start); time < std::min(span.stop, window->stop);
                 time++)
                if (const u32 pc = step_at(time).pc;
                    std::any_of(code.begin(), code.end(),
                                [&](const Span &each) { return each.start <= pc && pc < each.stop; }))
                    strike(time);
        run_batch();
    }

    // Grades the groups that are still under way, and forgets all that outcomes were inferred from.
    void conclude() { flush(), analogies_.clear(); }

    // Runs one fault exactly. Returns its grade, and in `blamed` the instruction that it is put down to.
    u32 replay(const Fault &fault, u32 &blamed) {
        const auto later = [](u64 time, const Segment &each) { return time < each.start; };
        const auto next = std::upper_bound(golden.segments.begin(), golden.segments.end(), fault.time, later);
        flush(), prepare(next[-1].start, next->start), blamed = step_at(fault.time).blamed;
        u64 now = fault.time + fault.effect->steps();
        Stops watcher = no_stops();
        proceed(behind_, Pace::Plain, behind_time_, fault.time);
        const u32 stop = inject(behind_, *fault.effect, watcher);
        return end_time_ = ~0ull,
               judge_afresh(behind_, stop ? stop : proceed(behind_, Pace::Exact, now)) & ~kSensitive;
    }

    u32 pc_at(u64 time) { return flush(), seek(time), anchor_.pc; }

  private:
    static constexpr u32 kFilterBits = 1 << 23;

    // Faults that have damaged the same words of a hash value. `cells` is the state of the first.
    struct Group {
        Cells cells;
        Rows rows;
        u64 key;
    };

    // What a run stands for: one fault, or a group. `key` is the same for its like in other segments.
    struct Subject {
        const Row *row;
        const Group *group;
        u64 key;
    };

    // A fault, and what it has changed once its own instructions are over. Without cells it goes another way.
    struct Patch {
        Fault fault;
        u32 first_cell, n_cells;
        int lane;
    };

    struct Analogy {
        u32 met, grade;
        bool varies;
    };

    Stops no_stops() const {
        Stops watcher;
        return watcher.marks = golden.marks, watcher;
    }
    const Step &step_at(u64 time) const { return steps_[time - start_time_]; }

    void seek(u64 time) {
        if (time < anchor_time_)
            anchor_.copy_changed(*golden.start), anchor_time_ = 0;
        proceed(anchor_, Pace::Exact, anchor_time_, time);
    }

    // Finds the state at both ends of the segment, its steps, and the cells that are live at its end.
    void prepare(u64 start, u64 stop) {
        seek(start);
        for (State *state : {&end_, &cursor_, &behind_, &leader_, &faulty_, &spare_})
            state->adopt(anchor_);
        start_time_ = cursor_time_ = behind_time_ = start, end_time_ = stop, steps_.clear(), passes_.clear();
        Calls calls;
        Stops watcher = no_stops();
        u32 blamed = end_.pc;
        for (watcher.wanted = kEntry; start + steps_.size() < stop; watcher.until = calls.until()) {
            const u64 site = mixed(calls.context(), end_.pc);
            const u32 pc = end_.pc, user = golden.marks[image.offset_of(pc) / 2] & kLibrary ? blamed : pc;
            const Ran ran = golden.run(image, end_, watcher, 1);
            if (ran.count)
                steps_.push_back({site, passes_[site]++, pc, blamed = user});
            if (ran.stop)
                calls.entered(image, end_, golden.marks, 0, [](const Calls::Frame &) {});
        }
        faulty_.become(end_), live_.clear(), proceed(faulty_, live_, Pace::Fastest, stop, ~0ull);
        live_.needs(image.a0, ~0u);
        for (u32 at = 0; at < golden.output_bytes; at += 4)
            live_.needs(cell_at(golden.output + at), ~0u);
    }

    void strike(u64 time) {
        if (const Step &step = step_at(time);
            !is_chosen(step, plan_.exhaustive ? 1 : passes_[step.site], time))
            return;
        Stops watcher = no_stops();
        while (cursor_time_ < time ||
               image.op_at(image.offset_of(cursor_.pc), cursor_.pc).kind == Kind::Return)
            cursor_time_ += golden.run(image, cursor_, watcher, std::max<u64>(time - cursor_time_, 1)).count;
        const Effects &effects = effects_at(cursor_.pc);
        for (const Effect *effect = effects.list; effect < effects.list + effects.count; effect++) {
            add_patch({time, effect});
            if (n_lanes_ == kLanes)
                run_batch();
        }
    }

    // Runs the fault's own instructions on the cursor, with it and without, and undoes both.
    void add_patch(const Fault &fault) {
        journal_.begin();
        bool apart =
            inject(cursor_, *fault.effect, journal_) || fault.time + fault.effect->steps() > end_time_;
        const u32 pc = cursor_.pc, it = cursor_.it, first = u32(patch_cells_.size());
        struck_.clear();
        for (const Cell &cell : journal_.old)
            struck_.push_back({cell.number, value_of(cursor_, cell.number)});
        journal_.undo(), journal_.begin();
        apart |= ::run(image, cursor_, journal_, fault.effect->steps()).count < fault.effect->steps();
        apart |= cursor_.pc != pc || cursor_.it != it || golden.then;
        for (const Cell &cell : journal_.old)
            if (std::none_of(struck_.begin(), struck_.end(),
                             [&](const Cell &each) { return each.number == cell.number; }))
                struck_.push_back(cell);
        for (const Cell &cell : struck_)
            if (cell.value != value_of(cursor_, cell.number) && cell.number != kSink)
                patch_cells_.push_back(cell);
        journal_.undo();
        if (const u32 n_cells = u32(patch_cells_.size()) - first; apart || n_cells)
            patches_.push_back({fault, first, n_cells, apart ? 0 : n_lanes_++});
        else
            count(row_at(fault), kUnchanged);
    }

    Row row_at(const Fault &fault) const { return row_of(fault, place_, step_at(fault.time).blamed); }
    u64 key_of(const Fault &fault) const {
        return mixed(step_at(fault.time).site + step_at(fault.time).nth, u64(uintptr_t(fault.effect)));
    }

    void run_batch() {
        if (n_lanes_ > 1)
            run_lanes();
        for (const Patch &patch : patches_)
            if (!patch.lane || !lanes_.together[patch.lane]) {
                Stops watcher = no_stops();
                const Row row = row_at(patch.fault);
                proceed(behind_, Pace::Plain, behind_time_, patch.fault.time), faulty_.become(behind_);
                if (const u32 stop = inject(faulty_, *patch.fault.effect, watcher))
                    count(row, judge(faulty_, stop) & ~kSensitive);
                else
                    follow(patch.fault.time + patch.fault.effect->steps(),
                           {&row, nullptr, key_of(patch.fault)});
            }
        patches_.clear(), patch_cells_.clear(), n_lanes_ = 1;
    }

    void run_lanes() {
        const auto done = [](const Patch &patch) { return patch.fault.time + patch.fault.effect->steps(); };
        in_lanes_.clear();
        std::copy_if(patches_.begin(), patches_.end(), std::back_inserter(in_lanes_),
                     [](const Patch &each) { return each.lane; });
        std::stable_sort(in_lanes_.begin(), in_lanes_.end(),
                         [&](const Patch &a, const Patch &b) { return done(a) < done(b); });
        proceed(behind_, Pace::Plain, behind_time_, patches_[0].fault.time);
        leader_.become(behind_), lanes_.spread(n_lanes_);
        Unwatched watcher;
        u64 now = behind_time_;
        for (const Patch &patch : in_lanes_) {
            now += ::run(image, lanes_, watcher, done(patch) - now).count;
            for (u32 i = patch.first_cell; i < patch.first_cell + patch.n_cells; i++)
                lane_cell(patch_cells_[i].number)[patch.lane] = patch_cells_[i].value;
        }
        ::run(image, lanes_, watcher, end_time_ - now);

        varying_.clear(), live_varying_.clear();
        for (u32 i = 0; i < kRegisters + lanes_.stored.size(); i++)
            if (const u32 cell = i < kRegisters ? i : kRegisters + lanes_.stored[i - kRegisters];
                lanes_.varies(lane_cell(cell)))
                varying_.push_back(cell), live_[cell] ? live_varying_.push_back(cell) : void();
        std::sort(live_varying_.begin(), live_varying_.end());
        for (const Patch &patch : in_lanes_) {
            if (!lanes_.together[patch.lane])
                continue;
            const Row row = row_at(patch.fault);
            damage_.clear();
            for (const u32 cell : live_varying_)
                if (const auto &words = lane_cell(cell); (words[patch.lane] ^ words[0]) & live_[cell])
                    damage_.push_back({cell, words[patch.lane]});
            arrive({&row, nullptr, key_of(patch.fault)}, [&] {
                faulty_.become(end_);
                for (const u32 cell : varying_)
                    assign(faulty_, {cell, lane_cell(cell)[patch.lane]});
            });
        }
    }

    Words<kLanes> &lane_cell(u32 cell) {
        return cell < kRegisters ? lanes_.r[cell] : lanes_.own(cell - kRegisters);
    }

    void restore(const Group &group, const State &from) {
        faulty_.become(from);
        for (const Cell &cell : group.cells)
            assign(faulty_, cell);
    }

    // Takes `faulty_` to the end of the segment, if it gets there.
    void follow(u64 now, const Subject &subject) {
        Stops watcher;
        watcher.until = is_last_ ? 1 : end_.pc;
        const u64 limit = now + 2 * (end_time_ - start_time_) + 4096;
        const u32 stop = proceed(faulty_, watcher, Pace::Fastest, now, limit, end_.r[image.sp]);
        if (stop != kReached || faulty_.it != end_.it || faulty_.phase != end_.phase) {
            if (stop && stop != kReached)
                return settle(subject, judge(faulty_, stop) & ~kSensitive, false);
            return resolve(subject, faulty_.pc, false, now, [] {});
        }
        differences(faulty_, end_, damage_);
        const auto is_dead = [&](const Cell &cell) {
            return !((cell.value ^ value_of(end_, cell.number)) & live_[cell.number]);
        };
        damage_.erase(std::remove_if(damage_.begin(), damage_.end(), is_dead), damage_.end());
        std::sort(damage_.begin(), damage_.end(),
                  [](const Cell &a, const Cell &b) { return a.number < b.number; });
        arrive(subject, [] {});
    }

    // Decides by `damage_`. `prepare_state` puts the whole state into `faulty_`.
    template <class Prepare> void arrive(const Subject &subject, Prepare prepare_state) {
        if (damage_.empty())
            return settle(subject, kUnchanged, false);
        u64 cells = 0, values = 0, shape = damage_.size(); // which is the same wherever in an array it lies
        bool only_hashes = !is_last_ && damage_.size() >= fewest_, notable = false;
        for (size_t i = 0; i < damage_.size(); i++) {
            const Cell &cell = damage_[i];
            cells = mixed(cells, cell.number), values = mixed(values, cell.value);
            shape = cell.number < kRegisters ? mixed(shape, cell.number) : shape;
            only_hashes = only_hashes && holds_a_hash(cell.number);
            if (RARELY(filter_[cell.value % kFilterBits]))
                notable |=
                    notable_.count(cell.value) ||
                    (i + 1 < damage_.size() && notable_.count(u64(damage_[i + 1].value) << 32 | cell.value));
        }
        if (only_hashes && !notable) {
            const auto [found, is_new] = group_of_.emplace(cells, groups_.size());
            if (is_new)
                prepare_state(), groups_.push_back({{}, {}, cells}),
                    differences(faulty_, end_, groups_.back().cells);
            return each_row(subject, [&, first = is_new, number = found->second](const Row &row) {
                add(groups_[number].rows, first ? row : inferred(row));
            });
        }
        if (const auto same = same_state_.find(mixed(cells, values)); same != same_state_.end())
            return settle(subject, same->second, true);
        resolve(subject, shape, notable || is_last_, end_time_, prepare_state, mixed(cells, values));
    }

    // Whether this segment has put a word there that looks random, or that lies beside such a word and would
    // be taken for an address only by chance.
    bool holds_a_hash(u32 cell) const {
        const auto is_dense = [&](u32 at) {
            const u32 value = value_of(end_, at), ones = __builtin_popcount(value);
            return value != value_of(anchor_, at) && ones >= 4 && ones <= 28 && value >> 12;
        };
        const auto is_random = [&](u32 at) {
            return is_dense(at) && !image.pages[value_of(end_, at) / kPage];
        };
        return is_random(cell) ||
               (cell > kRegisters && is_dense(cell) &&
                is_random(cell + 1) + is_random(cell - 1) + is_random(cell + 2) + is_random(cell - 2) >= 2);
    }

    // The first two of a kind are run, and then ever fewer, unless their grades have differed.
    template <class Prepare>
    void resolve(const Subject &subject, u64 damage, bool must_run, u64 now, Prepare prepare_state,
                 u64 state = 0) {
        Analogy *like = kind_ && !must_run ? &analogies_[mixed(mixed(kind_, subject.key), damage)] : nullptr;
        if (like && ++like->met > 2 && !like->varies && like->met != 16 && like->met != 256)
            return settle(subject, like->grade, true);
        prepare_state();
        const u32 grade = finish(faulty_, spare_, now);
        if (like)
            like->varies |= like->met > 1 && grade != like->grade, like->grade = grade;
        if (state)
            same_state_[state] = grade;
        settle(subject, grade, foreseen);
    }

    template <class Visit> static void each_row(const Subject &subject, Visit visit) {
        if (subject.row)
            return visit(*subject.row);
        for (const auto &each : subject.group->rows)
            visit(each.second);
    }

    void settle(const Subject &subject, u32 grade, bool is_inferred) {
        each_row(subject, [&](const Row &row) { count(is_inferred ? inferred(row) : row, grade); });
    }

    // One more segment merges most groups, or shows that they have no effect.
    void flush() {
        if (groups_.size() > 2)
            sweep(number_ + 1, {}, {}, place_, 0, 0);
        for (const Group &group : std::exchange(groups_, {}))
            restore(group, end_), settle({nullptr, &group, 0}, finish(faulty_, spare_, end_time_), false);
    }

    State anchor_; // at the start of the segment. It never settles
    State end_, cursor_, behind_, leader_, faulty_, spare_;
    Lanes<kLanes> lanes_;
    Liveness live_;
    Journal journal_;
    const std::unordered_set<u64> notable_;
    std::vector<bool> filter_;

    u64 anchor_time_ = 0, start_time_ = 0, end_time_ = 0, cursor_time_ = 0, behind_time_ = 0, kind_ = 0;
    u32 number_ = 0, fewest_ = 0, place_ = 0;
    bool is_last_ = false;
    std::vector<Step> steps_;
    std::unordered_map<u64, u32> passes_, group_of_, same_state_;
    std::unordered_map<u64, Analogy> analogies_;
    std::vector<Group> groups_;

    std::vector<Patch> patches_, in_lanes_;
    Cells patch_cells_, struck_, damage_;
    std::vector<u32> varying_, live_varying_;
    int n_lanes_ = 1;
};
