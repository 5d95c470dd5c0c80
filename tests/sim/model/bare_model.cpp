// Runs the model on a machine without an operating system, and prints a checksum of each trace.
// The test writes case.h.
#include "model.cpp"

#include "case.h"

static char *heap = reinterpret_cast<char *>(0x200000);

void *operator new(size_t size, std::align_val_t) {
    return std::exchange(heap, heap + (size + 63) / 64 * 64);
}
void *operator new(size_t size) {
    return operator new(size, std::align_val_t(64));
}
void operator delete(void *) noexcept {}
void operator delete(void *, size_t) noexcept {}
void operator delete(void *, size_t, std::align_val_t) noexcept {}

void std::__throw_length_error(const char *) {
    __builtin_trap();
}
void std::__throw_bad_alloc() {
    __builtin_trap();
}
void std::__throw_bad_array_new_length() {
    __builtin_trap();
}

extern "C" const char *slh_host_path(int) {
    return "";
}

extern "C" void run_cases(const char *, void (*print)(char)) {
    auto *image = static_cast<uint8_t *>(operator new(4 * Ram::kWords));
    std::fill(std::copy(std::begin(kImage), std::end(kImage), image), image + 4 * Ram::kWords, 0);
    const u64 length = kPlan.total_cycles;
    auto *samples = static_cast<uint16_t *>(operator new(2 * LANES * length));
    Model *model = model_new(image, &kPlan);
    model_begin(model, kRequests, LANES);
    if (model_advance(model, 0, length, samples, length) >= 0)
        return;
    for (int trace = 0; trace < LANES; trace++) {
        u64 sum = 0;
        for (u64 i = kPlan.key_load_cycles; i < length; i++)
            sum += (i - kPlan.key_load_cycles + 1) * samples[trace * length + i];
        for (int shift = 60; shift >= 0; shift -= 4)
            print("0123456789abcdef"[sum >> shift & 15]);
        print('\n');
    }
}
