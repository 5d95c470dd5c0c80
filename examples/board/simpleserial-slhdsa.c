/* The device's side of simpleserial.py. The makefile builds it with the signer beside it.
 *
 *   k  takes the key                      s  signs, and answers with the length of the signature
 *   m  takes opt_rand and the message     r  answers with the CHUNK bytes of the signature at an offset
 *   c  answers with the CRC-32 of the key, the message and the signature, as far as it has them
 */
#include "hal.h"
#include "simpleserial.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if SS_VER != SS_VER_2_1
#error "simpleserial.py speaks SimpleSerial 2.1: build with SS_VER=SS_VER_2_1"
#endif

/* Your signer defines these two. The second is slh_sign_internal of FIPS 205, and returns the length of the
 * signature, or 0 to withhold it. */
void slhlab_load_key(const uint8_t *sk, size_t n);
size_t slhlab_sign(uint8_t *sig, const uint8_t *message, size_t length, const uint8_t *opt_rand);

/* Your signer calls this just before its first PRF call touches SK.seed. Later calls change nothing. */
void slhlab_trigger(void) {
    trigger_high();
}

#ifndef SIGNATURE_BYTES
#define SIGNATURE_BYTES 17088 /* of the 128f sets */
#endif
#define CHUNK 96
#define BAD_REQUEST 0x10

static uint8_t signature[SIGNATURE_BYTES + CHUNK], request[128];
static size_t n, request_bytes;
static uint32_t checksum;

/* A packet's own CRC has 8 bits, so one damaged packet in 256 could pass for a faulty signature. */
static void add_to_checksum(const uint8_t *data, size_t length) {
    uint32_t crc = ~checksum;
    for (size_t i = 0; i < length; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (-(crc & 1) & 0xedb88320);
    }
    checksum = ~crc;
}

static void put_word(uint32_t word) {
    uint8_t bytes[4] = {(uint8_t)word, (uint8_t)(word >> 8), (uint8_t)(word >> 16), (uint8_t)(word >> 24)};
    simpleserial_put('r', sizeof bytes, bytes);
}

static uint8_t load_key(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option;
    if (length != 64 && length != 96 && length != 128)
        return BAD_REQUEST;
    n = length / 4;
    checksum = 0;
    add_to_checksum(data, length);
    slhlab_load_key(data, n);
    return 0;
}

static uint8_t load_message(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option;
    if (!n || length < n || length > sizeof request)
        return BAD_REQUEST;
    add_to_checksum(data, length);
    memcpy(request, data, length);
    request_bytes = length;
    return 0;
}

static uint8_t sign(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option, (void)length, (void)data;
    if (!request_bytes)
        return BAD_REQUEST;
    size_t size = slhlab_sign(signature, request + n, request_bytes - n, request);
    trigger_low();
    if (size > SIGNATURE_BYTES)
        size = SIGNATURE_BYTES;
    add_to_checksum(signature, size);
    put_word(size);
    return 0;
}

static uint8_t read_signature(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option;
    if (length != 4)
        return BAD_REQUEST;
    uint32_t at = data[0] | (uint32_t)data[1] << 8;
    if (at >= SIGNATURE_BYTES)
        return BAD_REQUEST;
    simpleserial_put('r', CHUNK, signature + at);
    return 0;
}

static uint8_t read_checksum(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option, (void)length, (void)data;
    put_word(checksum);
    return 0;
}

int main(void) {
    platform_init();
    init_uart();
    trigger_setup();
    simpleserial_init();
    simpleserial_addcmd('k', 128, load_key);
    simpleserial_addcmd('m', 128, load_message);
    simpleserial_addcmd('s', 0, sign);
    simpleserial_addcmd('r', 4, read_signature);
    simpleserial_addcmd('c', 0, read_checksum);
    for (;;)
        simpleserial_get();
}
