// The example Keccak under Verilator, with a test bench in C++ and nothing of the lab around it.
#include "Vsoc.h"
#include "verilated.h"

extern "C" __attribute__((visibility("default"))) uint64_t bare_traces(uint64_t n_traces) {
    VerilatedContext context;
    context.threads(1);
    Vsoc dut(&context);
    uint64_t state = 1, cycles = 0;
    auto draw = [&] { return (state = state * 6364136223846793005u + 1) >> 32; };
    auto tick = [&] {
        for (int word = 0; word < 50; word++)
            dut.rand_i[word] = draw();
        for (int level = 0; level < 2; level++) {
            dut.clk = level;
            dut.eval();
        }
        cycles++;
    };
    for (uint64_t trace = 0; trace < n_traces; trace++) {
        dut.rst_ni = 0;
        tick(), tick();
        for (int word = 0; word < 4; word++)
            dut.key0_i[word] = draw(), dut.key1_i[word] = draw();
        dut.rst_ni = dut.start_i = 1;
        do
            tick(), dut.start_i = 0;
        while (!dut.done_o);
    }
    return cycles;
}
