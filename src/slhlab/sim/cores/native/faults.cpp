// Faults in single instructions. sim/cores/faults.py loads it.
#include "pairs.h"
#include "sweeper.h"

namespace {

struct Learner {
    Learner(const Layout &given, const Trial &trial) : layout(given), golden(given, trial) {}

    Layout layout;
    Golden golden;
    std::unique_ptr<Profile> profile = std::make_unique<Profile>(layout, golden);
    std::unique_ptr<Study> study;
};

struct Worker {
    Worker(const Learner &learner, const Plan &plan)
        : singles(learner.layout, learner.golden, plan), pairs(learner.layout, learner.golden, plan) {}

    Sweeper singles;
    Pairs pairs;
    std::vector<Row> rows;
};

} // namespace

// The caller keeps all that `layout` and `trial` point to alive, and its state settled.
EXPORT Learner *faults_new(const Layout *layout, const Trial *trial) {
    return new Learner(*layout, *trial);
}
EXPORT void faults_free(Learner *learner) {
    delete learner;
}

// Each of these goes on for about `more` instructions, and returns a Stop once the run has ended.
EXPORT u32 faults_profile(Learner *learner, u64 more, u64 *now) {
    const u32 stop = learner->profile->advance(more);
    return *now = learner->profile->now, stop;
}
EXPORT u32 faults_study(Learner *learner, u64 more, u64 *now) {
    if (!learner->study)
        learner->study = std::make_unique<Study>(learner->layout, learner->golden);
    const u32 stop = learner->study->advance(more);
    *now = learner->study->now;
    if (stop && learner->study->output != learner->profile->output)
        learner->golden.native = {}; // it does more than it seemed to
    if (stop && learner->golden.sha256.length && !learner->study->agrees_with_native_sha256())
        learner->golden.sha256 = {};
    if (stop)
        learner->study.reset();
    return stop;
}
EXPORT u32 faults_hashes_natively(Learner *learner) {
    return learner->golden.hashes_natively();
}

// The golden run's segments, window, ways or counts of execution. Returns how many there are.
EXPORT u64 faults_table(Learner *learner, u32 which, const void **data) {
    const Golden &golden = learner->golden;
    const void *tables[] = {golden.segments.data(), golden.window.data(), golden.ways.data(),
                            golden.executed.get()};
    const u64 sizes[] = {golden.segments.size(), golden.window.size(), golden.ways.size(),
                         learner->layout.bytes / 2};
    return *data = tables[which], sizes[which];
}

// Runs the faults, which are in the order of their times, in `state` and without any shortcut. Returns how
// the run ends. `blamed` gets the instruction that the last fault is put down to, and stays 0 if it is not
// reached.
EXPORT u32 faults_inject(Learner *learner, State *state, const Fault *faults, u32 count, u32 *blamed) {
    Runner runner(learner->layout, learner->golden);
    u64 now = 0;
    for (const Fault *fault = faults; fault < faults + count; fault++) {
        Stops watcher;
        u32 stop = runner.proceed(*state, Pace::Plain, now, std::max<u64>(fault->time, 1 << 22) - (1 << 22)),
            user = 0;
        for (watcher.marks = learner->golden.marks; !stop;
             stop = runner.proceed(*state, Pace::Plain, now, now + 1)) {
            user = user && watcher.marks[runner.image.offset_of(state->pc) / 2] & kLibrary ? user : state->pc;
            if (now >= fault->time)
                break;
        }
        *blamed = stop ? 0 : user;
        if (stop || (stop = runner.inject(*state, *fault->effect, watcher)))
            return stop;
        now += fault->effect->steps();
    }
    return runner.proceed(*state, Pace::Plain, now);
}

// The learner must have finished its study.
EXPORT Worker *faults_worker(const Learner *learner, const Plan *plan) {
    return new Worker(*learner, *plan);
}
EXPORT void faults_dismiss(Worker *worker) {
    delete worker;
}
EXPORT u32 faults_effects(Worker *worker, u32 pc) {
    return worker->singles.effects_at(pc).count;
}
EXPORT u32 faults_pc(Worker *worker, u64 time) {
    return worker->singles.pc_at(time);
}
EXPORT void faults_sweep(Worker *worker, u32 segment, u64 start, u64 stop, const Span *code, u32 n_code,
                         u32 place, u32 role, u32 fewest) {
    worker->singles.sweep(segment, {start, stop}, {code, code + n_code}, place, role, fewest);
}
EXPORT u32 faults_replay(Worker *worker, const Fault *fault, u32 *blamed) {
    return worker->singles.replay(*fault, *blamed);
}
EXPORT void faults_survey(Worker *worker, const Fault *first, Pairs::Survey *found) {
    *found = worker->pairs.survey(*first);
}
EXPORT void faults_pairs(Worker *worker, const Fault *first, u64 start, u64 stop, u32 place) {
    worker->pairs.sweep(*first, {start, stop}, place);
}

// What has been swept since the last call. The rows are valid until the next.
EXPORT u64 faults_rows(Worker *worker, const Row **rows) {
    worker->singles.conclude(), worker->rows = worker->singles.take_rows();
    for (const Row &row : worker->pairs.take_rows())
        worker->rows.push_back(row);
    return *rows = worker->rows.data(), worker->rows.size();
}
