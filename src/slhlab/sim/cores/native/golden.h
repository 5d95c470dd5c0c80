// The run without a fault, and all that a sweep learns from it. Once that is done, threads may share it.
#pragma once

#include "lookout.h"
#include "sha256.h"

#include <map>

// As in sim/cores/faults.py. Time counts instructions from `start` on.
struct Trial {
    const State *start;
    const Registers<u32> *then; // of a second call that follows the first, or null
    u8 *marks;
    const u8 *landmarks; // values whose appearance tells which hash call a segment makes
    u64 hash_calls;
    u64 window_start, window_stop;
    u32 in_function; // whether the window is also within a function with the mark kWindow
    u32 n_landmarks, landmark_bytes;
    u32 output, output_bytes; // the offset of what the host reads afterwards
};

// A segment ends where the `boundary` function returns, which is about once for each hash call.
struct Segment {
    u64 start;
    u32 kind;     // segments of one kind take the same ways in the same calling contexts
    u32 landmark; // the first that it has completed, plus 1; or 0
};

// Leads from one jump's target, `first`, to the next jump, `last`. Its hash covers the calling context too.
struct Way {
    u64 hash;
    u32 first, last, kind, padding;
};

struct Span {
    u64 start, stop;
};

struct Golden : Trial {
    Golden(const Layout &layout, const Trial &trial) : Trial(trial), executed(layout.bytes / 2) {}

    // Goes on into the second call, if there is one.
    template <class Watcher> Ran run(Image &image, State &state, Watcher &watcher, u64 limit) const {
        Ran ran = ::run(image, state, watcher, limit);
        if (ran.stop == kReturned && then && !state.phase) {
            for (u32 r = 0; r < kRegisters; r++)
                watcher.sets(r, ~0u);
            static_cast<Registers<u32> &>(state) = *then, state.phase = 1, ran.stop = kReached;
        }
        return ran;
    }

    bool hashes_natively() const { return native.length || sha256.length; }

    // After so long a run hangs; and also after so long without a hash call.
    u64 patience() const { return 2 * estimate + (1 << 20); }
    u64 quiet() const { return 3 * longest_gap + (1 << 19); }

    // From the profile:
    u64 estimate = 0, longest_gap = 0;
    u32 boundary = 1;
    NativeKeccak native;
    // From the study:
    NativeSha256 sha256;
    Records records, passages;     // of calls; and from one call within a function to a later one
    std::vector<Segment> segments; // and then one that starts at the end
    std::vector<Span> window;
    std::vector<Way> ways; // those of each kind of segment
    Zeros<u64> executed;   // for each halfword, how often within the window
};

inline u64 output_hash(const Image &image, const Trial &trial, const State &state) {
    u64 sums[4] = {state.r[image.a0]}, word;
    for (u32 at = 0; at < trial.output_bytes; at += 8) {
        std::memcpy(&word, &state.memory[trial.output + at], 8);
        sums[at / 8 % 4] = mixed(sums[at / 8 % 4], word);
    }
    return mixed(mixed(sums[0], sums[1]), mixed(sums[2], sums[3]));
}

// The first pass, which times the functions. It looks for Keccak, and then no longer runs it.
class Profile {
  public:
    Profile(const Layout &layout, Golden &golden)
        : golden_(golden), image_(layout), state_(image_, *golden.start) {
        watcher_.marks = golden.marks, watcher_.wanted = kEntry;
    }

    u32 advance(u64 more) {
        for (const u64 stop = now + more; now < stop;) {
            watcher_.until = calls_.until();
            const Ran ran = golden_.run(image_, state_, watcher_, stop - now);
            if (now += ran.count; ran.stop == kReached)
                arrive();
            else if (ran.stop)
                return conclude(), ran.stop;
        }
        return 0;
    }

    u64 now = 0, output = 0;

  private:
    struct Times {
        u64 calls, total, longest, last, gap;
        u32 offset, tried; // the offset of a state, which Keccak would turn into `expected`
        u8 expected[kKeccakBytes];
    };

    void arrive() {
        const auto leave = [&](const Calls::Frame &frame) {
            Times &times = functions_[frame.entry];
            times.total += frame.nested ? 0 : now - frame.began,
                times.longest = std::max(times.longest, now - frame.began);
            const u32 tried = std::exchange(times.tried, 0);
            if (tried && !golden_.native.length &&
                !std::memcmp(&state_.memory[tried], times.expected, kKeccakBytes))
                golden_.native.entry = frame.entry, golden_.native.length = now - frame.began;
        };
        if (!calls_.entered(image_, state_, golden_.marks, now, leave))
            return;
        Times &times = functions_[state_.pc];
        times.gap = std::max(times.gap, now - times.last), times.last = now,
        times.offset = calls_.frames.back().offset;
        if (!times.calls++ && (times.tried = NativeKeccak::state_of(image_, state_)))
            std::memcpy(times.expected, &state_.memory[times.tried], kKeccakBytes), keccak(times.expected);
        if (golden_.native.replaces(image_, state_, watcher_))
            now += golden_.native.length, arrive();
    }

    // The boundary is a function that is called about as often as the hash function: the innermost one that
    // takes half of the time, or else the one that takes the most.
    void conclude() {
        golden_.estimate = golden_.longest_gap = now, output = output_hash(image_, golden_, state_);
        std::pair<u64, u64> best = {0, now / 8};
        for (const auto &[entry, times] : functions_) {
            const auto score = 2 * times.total >= now ? std::pair(times.calls, now - times.total)
                                                      : std::pair(u64(0), times.total);
            if (2 * times.calls >= golden_.hash_calls && times.calls <= 16 * golden_.hash_calls &&
                score > best)
                best = score, golden_.boundary = entry,
                golden_.longest_gap = std::max(times.gap, now - times.last);
        }
        for (const auto &[entry, times] : functions_) {
            const bool recorded = times.longest >= shortest_record(now) || entry == golden_.native.entry;
            golden_.marks[times.offset / 2] |= recorded                    ? kRecorded | kShortcut
                                               : entry == golden_.boundary ? kShortcut
                                                                           : 0;
        }
    }

  public:
    static u64 shortest_record(u64 length) { return std::max<u64>(length / 30000, 2000); }

  private:
    Golden &golden_;
    Image image_;
    State state_;
    Stops watcher_;
    Calls calls_;
    std::map<u32, Times> functions_;
};

// The second pass, which runs every instruction. It records the long calls, and cuts the run into segments.
// A function that makes many calls is also recorded in passages, for runs that a fault has struck within it.
class Study : public CellWatcher<Study> {
  public:
    Study(const Layout &layout, Golden &golden)
        : golden_(golden), image_(layout), state_(image_, *golden.start), touched_(cell_at(layout.bytes)),
          written_(cell_at(layout.bytes)), writable_(layout.bytes / kPage), stamps_(kStamps) {
        marks = golden.marks, wanted = kEntry;
        lookout_.expect(golden.landmarks, golden.n_landmarks, golden.landmark_bytes);
        golden.segments.push_back({}), came_from_ = state_.pc;
        for (const Region *each = layout.regions; each < layout.regions + layout.n_regions; each++)
            for (u32 page = each->offset / kPage; each->writable && page * kPage < each->offset + each->bytes;
                 page++)
                writable_[page] = true;
        arrive();
    }

    u32 advance(u64 more) {
        for (const u64 stop = now + more; now < stop;) {
            const u64 edge = now < golden_.window_start  ? golden_.window_start
                             : now < golden_.window_stop ? golden_.window_stop
                                                         : stop;
            in_window_ = now >= golden_.window_start && now < golden_.window_stop && !state_.phase &&
                         (!golden_.in_function || window_depth_);
            until = calls_.until();
            const Ran ran = golden_.run(image_, state_, *this, std::min(stop, edge) - now);
            if (in_window_ && ran.count) {
                if (golden_.window.empty() || golden_.window.back().stop != now)
                    golden_.window.push_back({now, now});
                golden_.window.back().stop += ran.count;
            }
            if (now += ran.count; ran.stop == kReached)
                arrive();
            else if (ran.stop)
                return cut(), output = output_hash(image_, golden_, state_), ran.stop;
        }
        return 0;
    }

    INLINE void needs(u32 cell, u32 bits) {
        if (RARELY(touched_[cell].whole < epoch_))
            note(touched_[cell], cell, bits, &Open::reads);
    }
    INLINE void sets(u32 cell, u32 bits) {
        if (RARELY(written_[cell].whole < epoch_))
            note(written_[cell], cell, bits, &Open::writes), note(touched_[cell], cell, bits, nullptr);
    }
    INLINE void retired(u32 pc) {
        if (in_window_ && !hidden)
            golden_.executed[image_.offset_of(pc) / 2]++;
    }
    INLINE u32 stored(u32 offset, u32 bytes) {
        u32 number, from;
        const u8 *place = &state_.memory[offset];
        if (RARELY(lookout_.sees(place, number, from) ||
                   (bytes < 4 && lookout_.sees(place + bytes - 4, number, from))))
            if (u32 &landmark = golden_.segments.back().landmark; !hidden && (!landmark || number < landmark))
                landmark = number + 1;
        return 0;
    }

    INLINE u32 jumped(u32 from, u32 to, u32 offset) {
        if (hidden)
            return 0;
        const u64 way = mixed(calls_.context() + came_from_, u64(from) << 32 | to);
        if (u64 &stamp = stamps_[way >> 48]; stamp != way + golden_.segments.size())
            stamp = way + golden_.segments.size(), ways_.push_back({way, came_from_, from, 0, 0});
        came_from_ = to;
        return Stops::jumped(from, to, offset);
    }

    // Whether a run with native SHA-256 hashes the same blocks as this one did, and gives the same output.
    bool agrees_with_native_sha256() {
        const NativeSha256 &native = golden_.sha256;
        State state(image_, *golden_.start);
        Stops watcher;
        watcher.marks = marks, watcher.until = native.entry;
        u64 trail = 0, calls = 0;
        for (u64 time = 0; time < golden_.patience();) {
            const Ran ran = golden_.run(image_, state, watcher, golden_.patience() - time);
            if (time += ran.count; ran.stop != kReached)
                return ran.stop && trail == trail_ && output_hash(image_, golden_, state) == output;
            if (state.pc == native.entry && calls++)
                trail = native.mixed_into(trail, image_, state);
            time += native.replaces(image_, state, watcher) ? native.length : 0;
        }
        return false;
    }

    u64 now = 0, output = 0;

  private:
    static constexpr size_t kStamps = 1 << 16, kMostCells = 16 << 20, kCallsInPassage = 16;

    // The last recorded call to begin before a cell, or each of its bytes, was touched.
    struct Epochs {
        u32 whole, bytes[4];
    };
    struct Open {
        Cells reads, writes;
        u32 epoch, state;
        bool has_window;
        u32 calls;   // at which a replay would stop, since it began
        u32 passage; // where it began, or 0 if it is a call
        u64 began;
    };

    NOINLINE void note(Epochs &epochs, u32 cell, u32 bits, Cells Open::*list) {
        const bool counts =
            cell < kRegisters ? cell != kZero && cell != kSink : writable_[(cell - kRegisters) * 4 / kPage];
        for (auto open = open_.rbegin(); list && counts && open != open_.rend(); ++open) {
            u32 fresh = 0;
            for (u32 i = 0; i < 4; i++)
                fresh |= std::max(epochs.whole, epochs.bytes[i]) < open->epoch ? bits & 0xffu << 8 * i : 0;
            if (!fresh)
                break;
            ((*open).*list).push_back({cell, value_of(state_, cell), fresh});
        }
        for (u32 i = 0; i < 4; i++)
            epochs.bytes[i] = bits >> 8 * i & 1 ? epoch_ : epochs.bytes[i];
        epochs.whole = counts ? *std::min_element(epochs.bytes, epochs.bytes + 4) : ~0u;
    }

    void arrive() {
        const auto leave = [&](const Calls::Frame &frame) {
            window_depth_ -= bool(marks[frame.offset / 2] & kWindow);
            if (is_recorded(frame))
                close(frame);
            if (frame.entry == golden_.boundary && !frame.nested)
                cut();
        };
        if (!calls_.entered(image_, state_, marks, now, leave))
            return;
        const Calls::Frame &frame = calls_.frames.back();
        if (marks[frame.offset / 2] & kShortcut && !open_.empty() && ++open_.back().calls == kCallsInPassage)
            next_passage();
        if (frame.entry == golden_.sha256.entry)
            trail_ = golden_.sha256.mixed_into(trail_, image_, state_);
        if (is_recorded(frame))
            open_.push_back({{}, {}, ++epoch_, NativeKeccak::state_of(image_, state_), false, 0, 0, now});
        if (marks[frame.offset / 2] & kWindow) {
            window_depth_++;
            for (Open &open : open_)
                open.has_window = true;
        }
    }

    bool is_first_hash(const Calls::Frame &frame) const {
        return frame.entry == golden_.boundary && !frame.nested && golden_.segments.size() == 1;
    }

    // Of Keccak, only the first call is looked at.
    bool is_recorded(const Calls::Frame &frame) const {
        if (frame.entry == golden_.native.entry)
            return !knows_keccak_;
        return marks[frame.offset / 2] & kRecorded || is_first_hash(frame);
    }

    void next_passage() {
        if (Open &open = open_.back(); open.passage) {
            if (golden_.passages.cells < kMostCells / 2)
                golden_.passages.add(open.passage, {open.reads, final_values(open.writes), state_.pc,
                                                    now - open.began, false});
            open_.pop_back();
        }
        open_.push_back({{}, {}, ++epoch_, 0, false, 0, state_.pc, now});
    }

    void close(const Calls::Frame &frame) {
        if (open_.back().passage)
            open_.pop_back();
        Open open = std::move(open_.back());
        open_.pop_back();
        const u64 length = now - frame.began, least = Profile::shortest_record(golden_.estimate);
        if (is_first_hash(frame))
            golden_.sha256.learn(image_, state_, frame.entry, open.reads, final_values(open.writes), length);
        if (frame.entry == golden_.native.entry) {
            for (const Cell &cell : open.reads)
                if (const u32 r = cell.number; !outlives_a_call(image_, r) && r != image_.a0 &&
                                               r - cell_at(open.state) >= kKeccakBytes / 4)
                    golden_.native.others.push_back(cell);
            knows_keccak_ = true;
        } else if (frame.back == state_.pc &&
                   length >= (golden_.records.cells < kMostCells ? least : 64 * least)) {
            golden_.records.add(frame.entry,
                                {open.reads, final_values(open.writes), frame.back, length, open.has_window});
        }
    }

    // Joins the bytes of each cell.
    Cells final_values(Cells &writes) const {
        std::sort(writes.begin(), writes.end(),
                  [](const Cell &a, const Cell &b) { return a.number < b.number; });
        Cells joined;
        for (const Cell &cell : writes)
            if (!joined.empty() && joined.back().number == cell.number)
                joined.back().bits |= cell.bits;
            else
                joined.push_back({cell.number, value_of(state_, cell.number), cell.bits});
        return joined.shrink_to_fit(), joined;
    }

    void cut() {
        const auto by_hash = [](const Way &a, const Way &b) { return a.hash < b.hash; };
        std::sort(ways_.begin(), ways_.end(), by_hash);
        u64 sum = 0;
        for (size_t i = 0; i < ways_.size(); i++)
            sum += i && ways_[i].hash == ways_[i - 1].hash ? 0 : ways_[i].hash;
        const auto [kind, is_new] = kinds_.emplace(sum, kinds_.size());
        for (size_t i = 0; is_new && i < ways_.size(); i++)
            golden_.ways.push_back(ways_[i]), golden_.ways.back().kind = kind->second;
        golden_.segments.back().kind = kind->second, golden_.segments.push_back({now, 0, 0}), ways_.clear();
    }

    Golden &golden_;
    Image image_;
    State state_;
    Calls calls_;
    Lookout lookout_;
    Zeros<Epochs> touched_, written_;
    std::vector<bool> writable_;
    std::vector<Open> open_;
    std::vector<u64> stamps_;
    std::vector<Way> ways_;
    std::unordered_map<u64, u32> kinds_;
    u64 trail_ = 0; // of all that SHA-256 has taken since its first call
    u32 epoch_ = 0, came_from_ = 0, window_depth_ = 0;
    bool in_window_ = false, knows_keccak_ = false;
};
