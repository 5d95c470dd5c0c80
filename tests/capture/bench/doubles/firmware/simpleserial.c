/* SimpleSerial 2.1. Like NewAE's, it answers with an error as soon as it sees one, and so takes the rest of a
 * damaged packet for the next. */
#include "simpleserial.h"

#include "hal.h"

#include <string.h>

enum { UNKNOWN_COMMAND = 1, BAD_CRC, BAD_LENGTH = 4, EARLY_ZERO };
enum { STUFFING, COMMAND, OPTION, LENGTH, DATA };

static handler *handlers[256];

static uint8_t crc(const uint8_t *data, unsigned length) {
    unsigned value = 0;
    for (unsigned bit = 0; bit < 8 * length; bit++) {
        value ^= bit % 8 ? 0 : data[bit / 8];
        value = value << 1 ^ (value & 0x80 ? 0x14d : 0);
    }
    return value;
}

/* Reads up to `stop`. `zero` is the place of the next byte that stands for a zero. */
static int take(uint8_t *packet, unsigned at, unsigned stop, unsigned *zero) {
    for (; at < stop; at++) {
        if (!(packet[at] = getch()))
            return 0;
        if (at == *zero)
            *zero += packet[at], packet[at] = 0;
    }
    return 1;
}

static uint8_t serve(void) {
    uint8_t packet[DATA + 256];
    unsigned zero = 0;
    if (!take(packet, 0, DATA, &zero))
        return EARLY_ZERO;
    if (!handlers[packet[COMMAND]])
        return UNKNOWN_COMMAND;
    unsigned end = DATA + packet[LENGTH] + 1;
    if (zero > end)
        return BAD_LENGTH;
    if (!take(packet, DATA, end, &zero))
        return EARLY_ZERO;
    if (getch())
        return BAD_LENGTH;
    if (crc(packet + COMMAND, end - COMMAND))
        return BAD_CRC;
    return handlers[packet[COMMAND]](packet[COMMAND], packet[OPTION], packet[LENGTH], packet + DATA);
}

void simpleserial_init(void) {}

int simpleserial_addcmd(char command, unsigned length, handler *function) {
    if (length < 256)
        handlers[(uint8_t)command] = function;
    return length >= 256;
}

void simpleserial_get(void) {
    uint8_t status = serve();
    simpleserial_put('e', 1, &status);
}

void simpleserial_put(char command, uint8_t size, uint8_t *data) {
    uint8_t packet[256] = {0, command, size};
    memcpy(packet + 3, data, size);
    packet[3 + size] = crc(packet + 1, 2 + size);
    for (int at = 3 + size, zero = 4 + size; at >= 0; at--)
        if (!packet[at])
            packet[at] = zero - at, zero = at;
    for (int at = 0; at < 5 + size; at++)
        putch(packet[at]);
}
