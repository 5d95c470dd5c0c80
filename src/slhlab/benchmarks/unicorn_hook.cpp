// A hook for Unicorn that makes a sample as its users do: the Hamming distance of all registers.
#include <cstdint>

struct Hook {
    int (*read)(void *engine, const int *registers, void **values, int count);
    int registers[15];
    uint64_t instructions, toggles;
    uint32_t before[15];
};

extern "C" void sample(void *engine, uint64_t, uint32_t, Hook *hook) {
    uint32_t now[15];
    void *places[15];
    for (int i = 0; i < 15; i++)
        places[i] = now + i;
    hook->read(engine, hook->registers, places, 15);
    for (int i = 0; i < 15; i++)
        hook->toggles += __builtin_popcount(now[i] ^ hook->before[i]), hook->before[i] = now[i];
    hook->instructions++;
}
