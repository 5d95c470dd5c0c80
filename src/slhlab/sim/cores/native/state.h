// The registers and memory of one run.
#pragma once

#include "image.h"

template <class Word> struct Registers {
    Word r[kRegisters] = {};
    u32 pc = 0;
    u32 it = 0;      // Arm's state of an IT block
    u32 address = 0; // that a crash is about
    u32 phase = 0;   // 1 within the second of two calls
};

// Why every lane of lanes.h must have the same value.
enum class Decision : u32 { Branch, Address, Operand };

// It notes which blocks of memory it changes, so that going back to a state costs as little as was done
// since.
class State : public Registers<u32> {
  public:
    using Word = u32;
    static constexpr u32 kBlock = 64;

    explicit State(const Image &image) : State(image.bytes, image.initial) {}
    State(const Image &image, const State &other) : State(image.bytes, other.memory.get()) {
        static_cast<Registers &>(*this) = other;
    }

    INLINE u32 load(u32 offset, u32 bytes) const {
        const u32 word = word_at(&memory[offset]);
        return bytes == 4 ? word : word & ((1 << 8 * bytes) - 1);
    }

    INLINE void store(u32 offset, u32 bytes, u32 value) {
        if (RARELY(!(is_changed_[offset / kBlock] & is_changed_[(offset + bytes - 1) / kBlock])))
            touch(offset, bytes);
        if (bytes == 4)
            std::memcpy(&memory[offset], &value, 4);
        else
            memory[offset + bytes - 1] = u8(value >> 8), memory[offset] = u8(value);
    }

    void write(u32 offset, const u8 *data, u32 bytes) {
        touch(offset, bytes);
        std::memcpy(&memory[offset], data, bytes);
    }

    INLINE static u32 agreed(u32 value, Decision, u32) { return value; }
    INLINE static bool varies(u32) { return false; }

    // Both must have been equal when they last settled.
    void become(const State &other) {
        for (const u32 block : changed)
            if (!other.is_changed_[block])
                copy(block, other), is_changed_[block] = 0;
        for (const u32 block : other.changed)
            copy(block, other), is_changed_[block] = 1;
        changed = other.changed;
        static_cast<Registers &>(*this) = other;
    }

    // Goes back to `other`, which it was when it last settled, but still counts the blocks as changed.
    void copy_changed(const State &other) {
        for (const u32 block : changed)
            copy(block, other);
        static_cast<Registers &>(*this) = other;
    }

    // Becomes `other` and settles. That one has never settled since both were equal.
    void adopt(const State &other) {
        copy_changed(other), settle();
        for (const u32 block : other.changed)
            copy(block, other);
    }

    void settle() {
        for (const u32 block : changed)
            is_changed_[block] = 0;
        changed.clear();
    }

    bool has_changed(u32 block) const { return is_changed_[block]; }

    Zeros<u8> memory;
    std::vector<u32> changed; // blocks

  private:
    State(u32 bytes, const u8 *initial) : memory(bytes), is_changed_(bytes / kBlock) {
        for (u32 at = 0; at < bytes; at += kPage)
            if (std::any_of(initial + at, initial + at + kPage, [](u8 byte) { return byte; }))
                std::memcpy(&memory[at], initial + at, kPage);
    }

    void copy(u32 block, const State &other) {
        std::memcpy(&memory[block * kBlock], &other.memory[block * kBlock], kBlock);
    }

    NOINLINE void touch(u32 offset, u32 bytes) {
        for (u32 block = offset / kBlock; block * kBlock < offset + bytes; block++)
            if (!is_changed_[block])
                is_changed_[block] = 1, changed.push_back(block);
    }

    Zeros<u8> is_changed_;
};

// The arithmetic that execute.h needs beyond operators. lanes.h has the same for many runs at once.
INLINE u32 shifted_signed(u32 x, u32 right) {
    return u32(i32(x) >> right);
}

template <class Function> INLINE void each_lane(u32, Function function) {
    function([](auto &word) -> auto & { return word; });
}
