/* Firmware for test_units.py: carries out a list of register accesses, or hashes the message as a stream. */
#include "unit.h"

#define READ 0x100

static void play(const uint32_t *script, uint32_t steps, uint32_t *out) {
    for (; steps--; script += 2)
        if (script[0] & READ)
            *out++ = IO[script[0] - READ];
        else
            IO[script[0]] = script[1];
}

static void stream_hash(slh_hash hash, const uint8_t *data, uint32_t bytes, uint32_t *out) {
    slh_ctx ctx = {.params.n = 16};
    slh_stream stream;
    target_select(&ctx);
    slh_stream_open(&stream, &ctx, hash);
    slh_stream_absorb(&stream, data, bytes / 3);
    slh_stream_absorb(&stream, data + bytes / 3, bytes - bytes / 3);
    slh_stream_finish(&stream, out, hash == SLH_SHAKE256 ? 32 : 8 * hash);
}

int main(void) {
    for (;;) {
        soc_wait();
        uint32_t command = *MAILBOX(COMMAND), bytes = *MAILBOX(MESSAGE_BYTES);
        if (command > SLH_SHA512)
            play(MAILBOX(MESSAGE), bytes / 8, MAILBOX(SIGNATURE));
        else
            stream_hash(command, (const uint8_t *)MAILBOX(MESSAGE), bytes, MAILBOX(SIGNATURE));
        soc_answer(STATUS_OK);
    }
}
