// The Verilated SoC, with its flip-flops and RAM laid open.
#pragma once

#include "Vsoc.h"
#include "Vsoc___024root.h"
#include "toggles.h"
#include "verilated.h"
#include "verilated_syms.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

// Verilator's own entry points. Older releases have the first two, and calling the first directly skips the
// bookkeeping of eval(). Newer ones, such as 5.052, have only one step of the settling loop.
__attribute__((weak)) void Vsoc___024root___eval(Vsoc___024root *);
__attribute__((weak)) void Vsoc___024root___eval_settle(Vsoc___024root *);
__attribute__((weak)) bool Vsoc___024root___eval_stl(Vsoc___024root *, CData first_iteration);

class Machine {
  public:
    Machine() : model_(new Vsoc(&context_, "TOP")), root(*model_->rootp) {
        for (const auto &scope : *context_.scopeNameMap())
            if (scope.second->varsp())
                for (const auto &variable : *scope.second->varsp())
                    add(std::string(scope.first) + "." + variable.first, variable.second);
        model_->eval();
    }

    // Verilator unregisters a model from the thread's latest context, which may be another machine's.
    ~Machine() { Verilated::threadContextp(&context_); }

    void tick() {
        root.clk_i = 0;
        evaluate();
        root.clk_i = 1;
        evaluate();
    }

    // Brings the combinational logic up to date after a flip-flop was changed from outside.
    void settle() {
        if (Vsoc___024root___eval_settle)
            return Vsoc___024root___eval_settle(&root);
        for (bool first = true; Vsoc___024root___eval_stl(&root, first);)
            first = false;
    }

    // Each instance of the SoC has a RAM: there are two in dual_top.
    uint8_t &ram(uint32_t address, size_t instance = 0) {
        return banks_[address >> 1 & 1][instance][(address >> 2 << 1) | (address & 1)];
    }
    size_t instances() const { return std::min(banks_[0].size(), banks_[1].size()); }
    uint32_t ram_bytes() const { return instances() ? 2 * bank_bytes_ : 0; }

    // Reads words as the host sees them. With one instance that takes no time. With two they have to pass the
    // comparator: `clock(sample)` makes each cycle, calls `sample` just before its edge, and returns false to
    // give up.
    template <class Clock>
    bool host_read(const uint32_t *addresses, uint32_t *words, size_t count, Clock clock) {
        for (size_t i = 0; i < count && instances() == 1; i++) {
            std::memcpy(reinterpret_cast<uint8_t *>(words + i), &ram(addresses[i]), 2);
            std::memcpy(reinterpret_cast<uint8_t *>(words + i) + 2, &ram(addresses[i] + 2), 2);
        }
        return instances() == 1 || read_port(root, addresses, words, count, clock);
    }

    // Whether every flip-flop and all RAM are as in a copy of `root`.
    bool matches(const uint8_t *snapshot) const {
        auto same = [&](const uint8_t *data, size_t bytes) {
            return !std::memcmp(data, snapshot + (data - reinterpret_cast<const uint8_t *>(&root)), bytes);
        };
        auto same_banks = [&](const std::vector<uint8_t *> &banks) {
            return std::all_of(banks.begin(), banks.end(),
                               [&](auto *bank) { return same(bank, bank_bytes_); });
        };
        return std::all_of(registers.begin(), registers.end(),
                           [&](auto &r) { return same(r.data, r.bytes()); }) &&
               same_banks(banks_[0]) && same_banks(banks_[1]);
    }

#if VM_TRACE
    bool dump_to(const char *path) {
        waveform_.reset();
        if (!path)
            return true;
        context_.traceEverOn(true);
        waveform_.reset(new VerilatedVcdC);
        model_->trace(waveform_.get(), 99);
        waveform_->open(path);
        return waveform_->isOpen();
    }
#endif

  private:
    // A template, since a top other than the SoC's may have no such port.
    template <class Root, class Clock>
    static bool read_port(Root &top, const uint32_t *addresses, uint32_t *words, size_t count, Clock clock) {
        top.host_we_i = 0;
        for (size_t i = 0; i < count + 2; i++) {
            top.host_req_i = i < count;
            top.host_addr_i = i < count ? addresses[i] >> 2 : 0;
            if (!clock([&] {
                    if (i >= 2)
                        words[i - 2] = top.host_rdata_o;
                }))
                return false;
        }
        return true;
    }

  protected:
    void evaluate() {
#if VM_TRACE
        model_->eval();
        if (waveform_)
            waveform_->dump(half_cycles_++);
#else
        if (Vsoc___024root___eval)
            Vsoc___024root___eval(&root);
        else
            model_->eval();
#endif
    }

  private:
    // Verilator renamed this accessor after 5.006.
    template <class Var> static auto entry_bits(const Var &v, int) -> decltype(uint32_t(v.entBits())) {
        return v.entBits();
    }
    template <class Var> static uint32_t entry_bits(const Var &v, long) { return v.packed().elements(); }

    // The build makes exactly the clocked variables public.
    void add(const std::string &name, const VerilatedVar &variable) {
        auto *data = static_cast<uint8_t *>(variable.datap());
        bool even = name.find("u_ram.even_bank") != std::string::npos;
        if (even || name.find("u_ram.odd_bank") != std::string::npos) {
            banks_[even ? 0 : 1].push_back(data);
            bank_bytes_ = variable.totalSize();
        } else {
            uint32_t entry_bytes = variable.entSize();
            registers.push_back({name, data, uint32_t(variable.totalSize() / entry_bytes), entry_bytes,
                                 entry_bits(variable, 0)});
        }
    }

    VerilatedContext context_;
    std::unique_ptr<Vsoc> model_;
    std::vector<uint8_t *> banks_[2];
    uint32_t bank_bytes_ = 0;
#if VM_TRACE
    std::unique_ptr<VerilatedVcdC> waveform_;
    uint64_t half_cycles_ = 0;
#endif

  public:
    Vsoc___024root &root; // the whole state, since the design is flattened
    std::vector<Register> registers;
};
