// Any Verilated design, in many copies. There is one model; each copy's state is a row of bytes that Python
// holds, and that is put into the model while that copy runs.
#include "Vsoc.h"
#include "Vsoc__Syms.h"
#include "toggles.h"
#include "verilated.h"
#include "verilated_syms.h"

#include <cstdarg>
#include <memory>
#include <sstream>
#include <stdexcept>

#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

struct Place {
    uint32_t offset, bits;
    uint32_t bytes() const { return (bits + 7) / 8; }
};

// As in verilator_engine.py. `first` and `span` are the samples of the window that this run stands for.
struct Run {
    uint8_t *states;
    int64_t n_copies, *cycles;
    const Place *clocks;
    int64_t n_clocks;
    const Place *random;
    int64_t n_random;
    uint64_t *streams;
    const Place *until;
    const uint8_t *mask, *value;
    int64_t first, span, n_samples;
    uint16_t *toggles;
    const Place *watched;
    int64_t n_watched;
    const int64_t *rows; // for the moment before each sample and after the last: where it goes, or -1
    uint8_t *values;
    int64_t n_rows, row_bytes;
};

struct Design {
    VerilatedContext context;
    std::unique_ptr<Vsoc> model;
    std::unique_ptr<ToggleCounter> counter;
    uint8_t *state = nullptr;
    size_t state_bytes = 0;
    std::string folders, opened, printed, answer;
#if VM_TRACE
    std::unique_ptr<VerilatedVcdC> waveform;
    uint64_t half_cycles = 0;
#endif

    // Verilator unregisters a model from the thread's latest context, which may be another design's.
    ~Design() { Verilated::threadContextp(&context); }

    void edge(const Run &run, uint8_t level, [[maybe_unused]] bool shown) {
        for (int64_t i = 0; i < run.n_clocks; i++)
            state[run.clocks[i].offset] = level;
        model->eval();
#if VM_TRACE
        if (waveform && shown)
            waveform->dump(half_cycles++);
#endif
    }

    void randomize(Place place, uint64_t &stream) {
        uint8_t *at = state + place.offset;
        for (int64_t left = place.bits; left > 0; left -= 64, at += 8) {
            uint64_t z = stream ? stream += 0x9e3779b97f4a7c15 : 0;
            z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
            z = (z ^ z >> 27) * 0x94d049bb133111eb;
            z ^= z >> 31;
            if (left >= 64) {
                std::memcpy(at, &z, 8);
            } else {
                z &= (uint64_t(1) << left) - 1;
                std::memcpy(at, &z, (left + 7) / 8);
            }
        }
    }

    bool met(const Run &run, int64_t copy) const {
        const uint32_t bytes = run.until->bytes();
        for (uint32_t i = 0; i < bytes; i++)
            if ((state[run.until->offset + i] & run.mask[i]) != run.value[copy * bytes + i])
                return false;
        return true;
    }

    void watch(const Run &run, int64_t copy, int64_t moment) const {
        if (!run.values || moment < 0 || moment > run.n_samples || run.rows[moment] < 0)
            return;
        uint8_t *to = run.values + (copy * run.n_rows + run.rows[moment]) * run.row_bytes;
        for (const Place *place = run.watched; place < run.watched + run.n_watched; to += place++->bytes())
            std::memcpy(to, state + place->offset, place->bytes());
    }

    int64_t play(const Run &run, int64_t copy) {
        int64_t done = 0;
        if (run.span)
            watch(run, copy, run.first);
        bool counting = false;
        while (done < run.cycles[copy]) {
            const int64_t sample = run.first + done;
            const bool shown = done < run.span && sample >= 0 && sample < run.n_samples;
            if (shown && run.toggles && !std::exchange(counting, true))
                counter->count();
            for (int64_t i = 0; i < run.n_random; i++)
                randomize(run.random[i], run.streams[copy]);
            edge(run, 0, shown);
            edge(run, 1, shown);
            if (shown && run.toggles) {
                const uint32_t count = counter->count();
                if (count > UINT16_MAX)
                    throw std::runtime_error("more than 65,535 flip-flops toggle in one cycle");
                run.toggles[copy * run.n_samples + sample] = count;
            }
            if (++done <= run.span)
                watch(run, copy, sample + 1);
            if (run.until && met(run, copy))
                break;
        }
        for (int64_t rest = done + 1; run.values && rest <= run.span; rest++)
            watch(run, copy, run.first + rest);
        return done;
    }
};

thread_local Design *current;

// Returns nothing, or why the design stopped.
template <class Work> const char *guarded(Design *design, Work work) {
    current = design;
    Verilated::threadContextp(&design->context);
    try {
        work();
        return nullptr;
    } catch (const std::exception &error) {
        return (design->answer = error.what()).c_str();
    }
}

[[noreturn]] void stop(const char *file, int line, const std::string &cause) {
    throw std::runtime_error(std::string(file) + (line ? ":" + std::to_string(line) : "") + ": " + cause);
}

// Verilator renamed this accessor after 5.006.
template <class Var> auto entry_bits(const Var &v, int) -> decltype(uint32_t(v.entBits())) {
    return v.entBits();
}
template <class Var> uint32_t entry_bits(const Var &v, long) {
    return v.packed().elements();
}

} // namespace

void vl_finish(const char *file, int line, const char *) {
    stop(file, line, "$finish");
}
void vl_stop(const char *file, int line, const char *) {
    stop(file, line, "$stop " + current->printed);
}
void vl_fatal(const char *file, int line, const char *, const char *cause) {
    stop(file, line, cause);
}
void vl_warn(const char *file, int line, const char *, const char *cause) {
    if (std::strstr(cause, "not found")) // the memory would silently be zero
        stop(file, line, cause);
}

int design_vprintf(const char *format, va_list arguments) {
    char text[300];
    const int length = std::vsnprintf(text, sizeof text, format, arguments);
    if (current)
        current->printed = text;
    return length;
}

int design_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = design_vprintf(format, arguments);
    va_end(arguments);
    return length;
}

// Verilator 5.006 drops a memory's last word unless white space follows it.
static FILE *with_a_last_newline(FILE *file) {
    FILE *copy = std::tmpfile();
    if (!copy)
        return file;
    char piece[1 << 16];
    while (const size_t count = std::fread(piece, 1, sizeof piece, file))
        std::fwrite(piece, 1, count, copy);
    std::fputc('\n', copy);
    std::fclose(file);
    std::rewind(copy);
    return copy;
}

// A design reads from its own folders, and what it writes is dropped.
FILE *design_fopen(const char *name, const char *mode) {
    if (std::strpbrk(mode, "wa+"))
        return std::fopen("/dev/null", mode);
    std::istringstream folders(current->folders);
    for (std::string folder; std::getline(folders, folder);) {
        const std::string path = *name == '/' ? name : folder + "/" + name;
        if (FILE *file = std::fopen(path.c_str(), mode)) {
            current->opened += path + "\n";
            return with_a_last_newline(file);
        }
    }
    return nullptr;
}

EXPORT Design *design_new(const char *folders) {
    auto *design = new Design;
    design->folders = folders;
    design->context.threads(1);
    design->context.traceEverOn(VM_TRACE);
    design->model.reset(new Vsoc(&design->context, "TOP"));
    // The modules' variables lie together in the symbol table, before the names of its scopes.
    auto *table = design->model->rootp->vlSymsp;
    design->state = reinterpret_cast<uint8_t *>(&table->TOP);
    design->state_bytes = reinterpret_cast<uint8_t *>(table + 1) - design->state;
    for (const auto &scope : *design->context.scopeNameMap())
        design->state_bytes =
            std::min(design->state_bytes, uintptr_t(scope.second) - uintptr_t(design->state));
    return design;
}

EXPORT void design_free(Design *design) {
    delete design;
}

EXPORT uint8_t *design_state(Design *design, uint64_t *bytes) {
    *bytes = design->state_bytes;
    return design->state;
}

// A line for each public variable: its offset, entries, bytes and bits of an entry, and name.
EXPORT const char *design_variables(Design *design) {
    std::ostringstream lines;
    for (const auto &scope : *design->context.scopeNameMap())
        if (scope.second->varsp())
            for (const auto &[name, v] : *scope.second->varsp())
                if (v.entSize() && v.vltype() >= VLVT_UINT8 && v.vltype() <= VLVT_WDATA)
                    lines << static_cast<uint8_t *>(v.datap()) - design->state << ' '
                          << v.totalSize() / v.entSize() << ' ' << v.entSize() << ' ' << entry_bits(v, 0)
                          << ' ' << scope.first << '.' << name << '\n';
    return (design->answer = lines.str()).c_str();
}

EXPORT const char *design_opened(Design *design) {
    return design->opened.c_str();
}

EXPORT void design_count(Design *design, const Place *places, int64_t n_places) {
    std::vector<Register> registers;
    std::vector<const Register *> pointers;
    for (int64_t i = 0; i < n_places; i++)
        registers.push_back({"", design->state + places[i].offset, 1, places[i].bytes(), places[i].bits});
    for (const Register &each : registers)
        pointers.push_back(&each);
    design->counter.reset(new ToggleCounter(pointers));
}

// Without `cycles`, the logic only settles.
EXPORT const char *design_run(Design *design, const Run *run) {
    return guarded(design, [&] {
        for (int64_t copy = 0; copy < run->n_copies; copy++) {
            uint8_t *own = run->states + copy * design->state_bytes;
            std::memcpy(design->state, own, design->state_bytes);
            if (run->cycles)
                run->cycles[copy] = design->play(*run, copy);
            else
                design->edge(*run, 1, false);
            std::memcpy(own, design->state, design->state_bytes);
        }
    });
}

#if VM_TRACE
EXPORT const char *design_dump(Design *design, const char *path) {
    return guarded(design, [&] {
        design->waveform.reset(path ? new VerilatedVcdC : nullptr);
        if (path) {
            design->model->trace(design->waveform.get(), 99);
            design->waveform->open(path);
        }
    });
}
#endif
