// Drives the pins of the Verilated CW305 as the SAM3U and two unrelated oscillators would. Time is in fs.
#include "machine.h"
#include "toggles.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

constexpr uint64_t kUsbHalfPeriod = 5208333; // 96 MHz
constexpr uint64_t kMicrosecond = 1000000000;
constexpr uint64_t kSettled = 8 * kMicrosecond; // after this, an idle board no longer changes

// pcb.py mirrors this.
struct Wiring {
    uint64_t half_period[2]; // PLL1 and HS2; 0 is stopped
    uint64_t usb_clock_on, switches;
    uint64_t listening;                   // record the SoC's toggles and the trigger while a script runs
    uint64_t fault_after, fault_register; // cycles after the trigger's edge, plus one; 0 for none
    uint64_t fault_bit;
    uint64_t hs1_edges, contentions, noisy_cycles; // noisy: the USB clock ran while the trigger was high
    uint64_t active, recorded;
};

struct Pcb : Machine {
    Pcb() : counter(of_the_soc()) { root.rd_ni = root.wr_ni = root.ce_ni = 1; }

    std::vector<const Register *> of_the_soc() {
        std::vector<const Register *> chosen;
        for (const Register &reg : registers)
            if (reg.name.find(".u_soc.") != std::string::npos)
                chosen.push_back(&reg);
        return chosen;
    }

    void evaluate() {
        bool core_clk = root.core_clk_o, hs1 = root.hs1_o;
        root.switches_i = wiring.switches;
        Machine::evaluate();
        wiring.hs1_edges += root.hs1_o && !hs1;
        wiring.contentions += root.contention_o;
        if (root.core_clk_o && !core_clk)
            after_core_edge();
    }

    void after_core_edge() {
        since_trigger = root.trigger_o ? since_trigger + 1 : 0;
        wiring.noisy_cycles += root.trigger_o && wiring.usb_clock_on;
        wiring.active = root.led_o >> 1 & 1;
        if (wiring.active)
            last_activity = now;
        if (wiring.fault_after && since_trigger == wiring.fault_after) {
            registers[wiring.fault_register].data[wiring.fault_bit / 8] ^= 1 << wiring.fault_bit % 8;
            wiring.fault_after = 0;
            settle();
        }
        if (wiring.listening && wiring.active) {
            record.push_back(counter.count() << 1 | root.trigger_o);
            wiring.recorded = record.size();
        }
    }

    // Lets the oscillators run until `end`.
    void run_until(uint64_t end) {
        uint8_t *pins[2] = {&root.clk_i, &root.hs2_i};
        for (int i = 0; i < 2; i++)
            if (!wiring.half_period[i] || next_edge[i] < now)
                next_edge[i] = now + wiring.half_period[i];
        for (;;) {
            int i = !wiring.half_period[0] || (wiring.half_period[1] && next_edge[1] < next_edge[0]);
            if (!wiring.half_period[i] || next_edge[i] > end)
                break;
            now = next_edge[i];
            next_edge[i] += wiring.half_period[i];
            *pins[i] ^= 1;
            evaluate();
        }
        now = end;
    }

    // Returns the data pins as the clock ends. With the clock stopped, the FPGA misses the access.
    uint8_t bus_clock(bool rd, bool wr, bool ce) {
        root.rd_ni = !rd, root.wr_ni = !wr, root.ce_ni = !ce;
        root.usb_clk_i = 0;
        evaluate();
        run_until(now + 2 * kUsbHalfPeriod);
        uint8_t data = root.data_o;
        root.usb_clk_i = wiring.usb_clock_on;
        evaluate();
        return data;
    }

    void idle_bus(int clocks) {
        root.drive_i = 0;
        while (clocks--)
            bus_clock(false, false, false);
    }

    // An idle bus changes nothing but a synchronizer, so the USB clock ticks only at the end of a wait.
    void wait(uint64_t time) {
        uint64_t end = now + time;
        last_activity = now;
        while (now < end && now < last_activity + kSettled)
            run_until(std::min(end, now + kSettled / 2));
        now = end;
        idle_bus(4);
    }

    Wiring wiring = {};
    ToggleCounter counter;
    std::vector<uint32_t> record;
    uint64_t now = 0, next_edge[2] = {}, last_activity = 0, since_trigger = 0;
};

} // namespace

EXPORT Pcb *pcb_new() {
    return new Pcb;
}
EXPORT void pcb_free(Pcb *pcb) {
    delete pcb;
}
EXPORT Wiring *pcb_wiring(Pcb *pcb) {
    return &pcb->wiring;
}
EXPORT void pcb_wait(Pcb *pcb, uint64_t time) {
    pcb->wait(time);
    if (!pcb->wiring.active)
        pcb->now = 0, pcb->next_edge[0] %= 99991, pcb->next_edge[1] %= 99991; // so that time never overflows
}

EXPORT void pcb_write(Pcb *pcb, uint32_t address, const uint8_t *bytes, uint32_t count) {
    pcb->root.drive_i = 1;
    for (uint32_t i = 0; i < count; i++) {
        pcb->root.addr_i = (address + i) & 0x1fffff;
        pcb->root.data_i = bytes[i];
        for (int clock = 0; clock < 4; clock++)
            pcb->bus_clock(false, clock < 3, clock == 1);
    }
    pcb->idle_bus(8);
}

EXPORT void pcb_read(Pcb *pcb, uint32_t address, uint8_t *bytes, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        pcb->root.addr_i = (address + i) & 0x1fffff;
        for (int clock = 0; clock < 4; clock++)
            bytes[i] = pcb->bus_clock(clock > 0, false, clock > 0);
    }
    pcb->idle_bus(8);
}

EXPORT void pcb_pulse_trigger(Pcb *pcb) {
    pcb->root.usb_trigger_i = 1;
    pcb->run_until(pcb->now + 250 * 2 * kUsbHalfPeriod);
    pcb->root.usb_trigger_i = 0;
}

EXPORT void pcb_take_record(Pcb *pcb, uint32_t *to) {
    std::copy(pcb->record.begin(), pcb->record.end(), to);
    pcb->record.clear();
    pcb->wiring.recorded = 0;
}

// Returns null after the last one.
EXPORT const char *pcb_register(Pcb *pcb, uint32_t index) {
    return index < pcb->registers.size() ? pcb->registers[index].name.c_str() : nullptr;
}

EXPORT void pcb_flip_ram(Pcb *pcb, uint32_t address, uint32_t mask) {
    pcb->ram(address) ^= mask;
}
