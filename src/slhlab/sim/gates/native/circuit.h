// The netlist of netlist.py, arranged for simulation.
#pragma once

#include "lanes.h"

#include <array>
#include <unordered_map>
#include <utility>

// Every kind of gate is s ? b : a, with inverters before a and b.
struct Gate {
    u32 a, b, s;
    int16_t flip_a, flip_b; // 0 or -1

    static Gate of(const u32 *row) {
        const u32 a = row[1], b = row[2];
        const Gate kinds[] = {{1, 0, a, 0, 0},  {0, b, a, 0, 0},  {b, 1, a, 0, 0},
                              {b, b, a, 0, -1}, {b, b, a, -1, 0}, {a, b, row[3], 0, 0}};
        return kinds[row[0]];
    }

    Bits operator()(const Bits &at_a, const Bits &at_b, const Bits &at_s) const {
        return choose(at_s, at_b ^ u64(int64_t(flip_b)), at_a ^ u64(int64_t(flip_a)));
    }
};

struct Storage {
    u32 clock, d, load, value, initial;
};

using Nets = std::vector<u32>;

struct Memory {
    struct Read {
        Nets address, data;
        bool is_clocked; // its data goes straight into flip-flops, as that of a RAM macro does
    };
    struct Write {
        Nets clock, address, data, enable;
    };
    u32 width, size, offset;
    Nets columns;                       // they stand for all cells of a column, where transitions are counted
    std::unordered_map<u32, u32> cells; // the first net of each word that has nets
    std::vector<u8> initial;            // a byte for each bit
    std::vector<Read> reads;
    std::vector<Write> writes;
};

// What a source did in the two phases of a cycle. The clock is first high, and then low.
enum Phase : u8 { kOpenHigh = 1, kOpenLow = 2, kMovedLow = 4 };

// Work is skipped in pieces whose inputs have not changed. A piece is up to 64 gates, or storage bits.
constexpr u32 kPiece = 64;
constexpr u32 kAhead = 24; // so many gates are fetched early, and lie unused behind the last

struct Circuit {
    struct Bank {
        u32 first, count, clock, load;
    };

    u32 n_sources, n_nets;
    std::vector<Gate> gates;
    std::vector<Storage> storage; // of the nets from 2 on
    std::vector<Memory> memories;
    std::vector<Bank> banks; // storage with one clock and one load
    Nets clocks;             // all that clock anything
    Nets latches;            // the storage that can let another net through
    std::vector<u8> hidden;  // for each net, whether it is out of scope
    u32 n_pieces;            // of gates. Banks are numbered after them
    std::vector<Nets> readers;

    Circuit(u32 sources, const u32 *gate_rows, u32 n_gates, const Storage *stored, u32 n_stored)
        : n_sources(sources), n_nets(sources + n_gates), storage(stored, stored + n_stored), hidden(n_nets),
          n_pieces((n_gates + kPiece - 1) / kPiece), readers(n_sources + n_pieces) {
        auto reads = [&](u32 net, u32 piece) {
            Nets &list = readers[group(net)];
            if (net > 1 && group(net) != n_sources + piece && (list.empty() || list.back() != piece))
                list.push_back(piece);
        };
        for (u32 i = 0; i < n_gates; i++) {
            gates.push_back(Gate::of(gate_rows + 4 * i));
            for (u32 net : {gates[i].a, gates[i].b, gates[i].s})
                reads(net, i / kPiece);
        }
        gates.resize(n_gates + kAhead);
        for (u32 i = 0; i < n_stored; i++) {
            const Storage &bit = storage[i];
            if (banks.empty() || banks.back().count == kPiece || banks.back().clock != bit.clock ||
                banks.back().load != bit.load)
                banks.push_back({i, 0, bit.clock, bit.load});
            banks.back().count++;
            for (u32 net : {bit.d, 2 + i})
                reads(net, n_pieces + banks.size() - 1);
            add_clock(bit.clock);
            if (bit.load && bit.value > 1)
                latches.push_back(2 + i);
        }
    }

    // The index into `readers`: a source has its own, and a gate that of its piece.
    u32 group(u32 net) const { return net < n_sources ? net : n_sources + (net - n_sources) / kPiece; }

    void add_clock(u32 net) {
        if (net > 1 && std::find(clocks.begin(), clocks.end(), net) == clocks.end())
            clocks.push_back(net);
    }
};
