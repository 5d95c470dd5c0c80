/* ChipWhisperer's HAL and SimpleSerial's dispatcher, for a device's code that runs on the host.
 * A cycle is one byte that the signer hashes, and draws that byte's weight. */
#include "hal.h"
#include "keccak.h"
#include "simpleserial.h"

#include <setjmp.h>
#include <string.h>

int device_main(void);
void __real_shake_absorb(shake *state, const void *data, size_t length);

static handler *handlers[128];
static jmp_buf booted;
static int triggered;

uint8_t weights[1 << 20], answer[256];
uint32_t cycles, answer_bytes, fault_cycle = UINT32_MAX;

void platform_init(void) {}
void init_uart(void) {}
void trigger_setup(void) {}
void simpleserial_init(void) {}

void trigger_high(void) {
    triggered = 1;
}

void trigger_low(void) {
    triggered = 0;
}

int simpleserial_addcmd(char command, unsigned length, handler *function) {
    handlers[(int)command] = function;
    return length > 249;
}

void simpleserial_get(void) {
    longjmp(booted, 1);
}

void simpleserial_put(char command, uint8_t size, uint8_t *data) {
    answer[0] = (uint8_t)command;
    memcpy(answer + 1, data, size);
    answer_bytes = 1u + size;
}

void __wrap_shake_absorb(shake *state, const void *data, size_t length) {
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = ((const uint8_t *)data)[i] ^ (triggered && cycles == fault_cycle);
        if (triggered && cycles < sizeof weights)
            weights[cycles++] = (uint8_t)__builtin_popcount(byte);
        __real_shake_absorb(state, &byte, 1);
    }
}

void boot(void) {
    if (!setjmp(booted))
        device_main();
}

int handle(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    cycles = answer_bytes = 0;
    return handlers[command] ? handlers[command](command, option, length, data) : 1;
}
